-- One row per round and problem that the round's own run finished. Pilots and evaluations are other
-- runs. A `drop_reason` says that none of the problem's rows from that round may be trained on.
CREATE MACRO searched(min_pass_rate) AS TABLE
SELECT o.round, o.run, problem_id, difficulty, pass_rate, correct_leaves, wrong_leaves, rollouts,
    CASE
        WHEN NOT coalesce($trainable, false)
            THEN 'not_trainable'  -- An evaluation problem, a match of one, or golds in conflict.
        WHEN list_sort(coalesce(graded_against, [])) <> list_sort(coalesce(answers, []))
            THEN 'stale_labels'  -- The gold has changed since grading. Run `stepmine regrade`.
        WHEN synthetic AND min_pass_rate > coalesce(
                pass_rate, correct_leaves / greatest(correct_leaves + wrong_leaves, 1))
            THEN 'synthetic_low_pass_rate'  -- A synthetic problem, solved under `min_pass_rate`.
    END AS drop_reason
FROM outcomes o LEFT JOIN problems USING (problem_id)
WHERE o.run = 'round-' || o.round AND status = 'done'
