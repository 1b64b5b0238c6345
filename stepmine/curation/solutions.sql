CREATE VIEW solutions AS
SELECT r.*, verdict, first_error
FROM recordings r
LEFT JOIN trajectories USING (round, run, problem_id, tree, leaf_id)
LEFT JOIN first_errors USING (round, run, problem_id, tree, leaf_id);
