CREATE VIEW reviews AS
SELECT round, source_run AS run, problem_id, tree, node_id, reviewer, score, reason FROM opinions;
