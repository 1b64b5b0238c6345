-- Trees that were lost and made again may have another step under the same id.
CREATE VIEW internal.current_opinions AS
SELECT o.* FROM opinions o ANTI JOIN (
    SELECT round, run, problem_id, tree, unnest(node_ids) AS node_id,
        unnest([md5(array_to_string(hashes[:i], '')) FOR i IN range(1, len(hashes) + 1)]) AS path_md5
    FROM (
        SELECT *, [md5(step) FOR step IN steps] AS hashes
        FROM trajectories SEMI JOIN opinions USING (round, problem_id)
    )
) t ON t.round = o.round AND t.run = o.source_run AND t.problem_id = o.problem_id
    AND t.tree = o.tree AND t.node_id = o.node_id AND t.path_md5 <> o.path_md5
WHERE NOT starts_with(o.run, 'pilot-');

-- A file may speak of a step in several solutions. The lowest score counts.
CREATE VIEW reviews AS
SELECT round, source_run AS run, problem_id, tree, node_id, step, reviewer, kind,
    min(score) AS score, arg_min(reason, (score, asked_id)) AS reason, o.run AS review_run
FROM internal.current_opinions o WHERE score IS NOT NULL
GROUP BY ALL;

-- What some reviewers, or with an empty list all, say of each trajectory. Where they differ, the
-- lowest score counts, unless they are kept `apart`. Places are those of `node_ids`, from 1:
--   `right_until`  every step up to this place is called right; 0 if the first is not;
--   `wrong_at`     the first step that is called wrong, if any;
--   `first_error`  from 0, if no step before it lacks an opinion; -1 if all are called right.
CREATE MACRO reviewed_by(reviewers, apart := false) AS TABLE
WITH judged AS (
    SELECT round, run, problem_id, tree, node_id, step, min(score) >= 0.5 AS is_right,
        CASE WHEN apart THEN review_run END AS review_run,
        CASE WHEN apart THEN reviewer END AS reviewer
    FROM reviews
    WHERE len(reviewers) = 0 OR list_has_any(reviewers, [reviewer, reviews.review_run])
    GROUP BY ALL
), placed AS (
    -- A step is due if all before it are called right. `step` counts no thinking, which has no opinion.
    SELECT *, step - 1 = sum(is_right::INTEGER) OVER so_far - is_right::INTEGER AS is_due
    FROM (
        SELECT round, run, problem_id, tree, leaf_id, len(node_ids) AS places,
            unnest(node_ids) AS node_id, generate_subscripts(node_ids, 1) AS place
        FROM trajectories SEMI JOIN judged USING (round, run, problem_id, tree)
    ) JOIN judged USING (round, run, problem_id, tree, node_id)
    WINDOW so_far AS (
        PARTITION BY round, run, problem_id, tree, leaf_id, review_run, reviewer ORDER BY place)
)
SELECT round, run, problem_id, tree, leaf_id, review_run, reviewer,
    coalesce(max(place) FILTER (is_due AND is_right), 0) AS right_until,
    min(place) FILTER (NOT is_right) AS wrong_at,
    (CASE WHEN right_until = places THEN -1
        ELSE min(place) FILTER (is_due AND NOT is_right) - 1 END)::INTEGER AS first_error
FROM placed
GROUP BY round, run, problem_id, tree, leaf_id, review_run, reviewer, places;

CREATE VIEW reviewed AS
SELECT * EXCLUDE (right_until, wrong_at) FROM reviewed_by([]::VARCHAR[], apart := true);
