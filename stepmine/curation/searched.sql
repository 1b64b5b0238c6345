-- One row per problem that a round's own run finished, with golds or by consensus, or that was
-- imported. Named runs, pilots and evaluations are left out. With the variable `only_run`, that run
-- alone is read.
-- A `drop_reason` says that none of these rows may be trained on.
CREATE MACRO searched(min_pass_rate, label_sources := ['gold'], min_confidence := 0.5) AS TABLE
SELECT o.round, o.run, problem_id, difficulty, pass_rate, correct_leaves, wrong_leaves, rollouts,
    CASE
        WHEN NOT coalesce($trainable, false)
            THEN 'not_trainable'  -- An evaluation problem, a match of one, or golds in conflict.
        WHEN list_sort(coalesce(graded_against, [])) <> list_sort(coalesce(answers, []))
            THEN 'stale_labels'  -- The gold has changed since grading. Run `stepmine regrade`.
        WHEN quoting.run IS NOT NULL
            THEN 'passage_not_trainable'  -- A passage solves a problem that is `not_trainable`.
        WHEN c.run IS NOT NULL AND NOT list_contains(label_sources, 'consensus')
            THEN 'consensus_not_asked'  -- It has no gold, and `label_sources` lacks consensus.
        WHEN NOT c.agreed
            THEN 'consensus_unconfirmed'  -- The discriminator reached none of the answers.
        WHEN c.confidence < min_confidence
            THEN 'consensus_weak'  -- The answer has under `min_confidence` of the votes.
        WHEN synthetic AND min_pass_rate > coalesce(
                pass_rate, correct_leaves / greatest(correct_leaves + wrong_leaves, 1))
            THEN 'synthetic_low_pass_rate'  -- A synthetic problem, solved under `min_pass_rate`.
    END AS drop_reason
FROM outcomes o
LEFT JOIN problems USING (problem_id)
LEFT JOIN (
    FROM consensus SEMI JOIN (FROM problems WHERE answer IS NULL) USING (problem_id)
) c USING (round, run, problem_id)
LEFT JOIN (
    SELECT DISTINCT round, run, problem_id
    FROM (SELECT round, run, problem_id, unnest(passage_ids) AS quoted FROM retrievals)
    WHERE quoted IN (SELECT problem_id FROM problems WHERE NOT ($trainable))
) quoting USING (round, run, problem_id)
LEFT JOIN (SELECT round, run, kind FROM internal.runs) USING (round, run)
WHERE status = 'done' AND coalesce(
    o.run = getvariable('only_run')::VARCHAR,
    o.run IN ('round-' || o.round, 'consensus-' || o.round) OR kind = 'import')
