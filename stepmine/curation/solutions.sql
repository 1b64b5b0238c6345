-- The verdict is the node's, because a solution that does not replay is no trajectory.
CREATE VIEW solutions AS
SELECT r.*, verdict, first_error
FROM recordings r
LEFT JOIN (SELECT round, run, problem_id, tree, node_id AS leaf_id, verdict FROM nodes WHERE terminal)
    USING (round, run, problem_id, tree, leaf_id)
LEFT JOIN first_errors USING (round, run, problem_id, tree, leaf_id);
