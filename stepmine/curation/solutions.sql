-- The verdict is the node's, because a solution that does not replay is no trajectory.
CREATE VIEW solutions AS
SELECT r.*, verdict, first_error
FROM recordings r
LEFT JOIN (SELECT round, run, problem_id, tree, node_id AS leaf_id, verdict FROM nodes WHERE terminal)
    USING (round, run, problem_id, tree, leaf_id)
LEFT JOIN first_errors USING (round, run, problem_id, tree, leaf_id);

-- Copies of a solution share a leaf. If their files differ, the earliest error counts.
CREATE MACRO given_errors() AS TABLE
SELECT round, run, problem_id, tree, leaf_id,
    coalesce(min(given_first_error) FILTER (given_first_error >= 0), -1) AS given_error
FROM recordings WHERE given_first_error IS NOT NULL
GROUP BY ALL;
