-- What `reviews.sql` defines, for a workspace with no opinions. DuckDB sees at once that these are
-- empty, so its recipes pay nothing for them.
CREATE VIEW internal.current_opinions AS FROM opinions;

CREATE VIEW reviews AS
SELECT round, run, problem_id, tree, node_id, step, reviewer, kind, score, reason, run AS review_run
FROM opinions;

CREATE VIEW reviewed AS
SELECT round, run, problem_id, tree, node_id AS leaf_id, run AS review_run, reviewer,
    step AS first_error
FROM opinions;

CREATE MACRO reviewed_by(reviewers, apart := false) AS TABLE
SELECT *, 0 AS right_until, 0 AS wrong_at FROM reviewed;
