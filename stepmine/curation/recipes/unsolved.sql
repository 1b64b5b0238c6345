-- Problems that were searched and never solved, to give more rollouts or a stronger model.
-- No validation split.
--
-- $min_pass_rate: float = 0  At 0.5, as in training recipes, every synthetic problem is left out.

WITH tried AS (
    SELECT problem_id, max(round) AS round, sum(rollouts)::BIGINT AS rollouts,
        bool_or(correct_leaves > 0) FILTER (drop_reason IS DISTINCT FROM 'stale_labels') AS solved,
        arg_max_null(drop_reason, round) AS fault
    FROM searched($min_pass_rate)
    GROUP BY problem_id
)
SELECT problem_id, question, answer, answers, problem_set, source, round, rollouts,
    coalesce(fault, CASE
        WHEN solved
            THEN 'solved'  -- Some round found a correct answer.
    END) AS drop_reason
FROM tried JOIN problems USING (problem_id);
