-- The wrong solutions that a reward model scores highest: the ones most worth labelling.
--
-- $keep: int = 2  Solutions per problem.
-- $aggregation: aggregation = null  product, min, last or mean. By default an evaluation's own, else min.
-- $min_score: float = 0  The least score, from 0 to 1.
-- $run: text = null  Only this run. Scores of different reward models do not compare.

WITH walked AS (
    SELECT round, run, problem_id, tree, leaf_id, label_source, flags, hash(text) AS text_hash,
        coalesce($aggregation, nullif(split_part(selector, ':', 2), ''), 'min') AS aggregation,
        unnest(node_ids) AS node_id
    FROM trajectories LEFT JOIN evaluations USING (round, run)
    WHERE verdict = 'wrong' AND run = coalesce($run, run)
), scored AS (
    SELECT round, run, problem_id, tree, leaf_id, label_source, flags, text_hash,
        CASE WHEN arg_max_null(prior, depth) IS NOT NULL THEN CASE aggregation
            WHEN 'product' THEN product((1 + prior) / 2 ORDER BY depth)
            WHEN 'min' THEN (1 + min(prior)) / 2
            WHEN 'last' THEN (1 + arg_max(prior, depth)) / 2
            WHEN 'mean' THEN (1 + avg(prior ORDER BY depth)) / 2
        END END AS score
    FROM walked JOIN nodes USING (round, run, problem_id, tree, node_id)
    GROUP BY round, run, problem_id, tree, leaf_id, label_source, flags, text_hash, aggregation
), screened AS (
    SELECT round, run, problem_id, tree, leaf_id, text_hash, score,
        CASE
            WHEN score IS NULL
                THEN 'not_scored'  -- No reward model has read it.
            WHEN role <> 'train' OR coalesce(eval_match, gold_conflict, misread) IS NOT NULL
                THEN 'not_trainable'
            WHEN label_source <> 'gold'
                THEN 'no_gold'  -- Only a consensus calls it wrong.
            WHEN list_sort(graded_against) <> list_sort(coalesce(answers, []))
                THEN 'stale_labels'
            WHEN list_contains(flags, 'disputed')
                THEN 'flag_disputed'  -- Its code printed the right answer.
            WHEN score < $min_score
                THEN 'low_score'  -- Under `min_score`.
        END AS fault
    FROM scored
    JOIN outcomes USING (round, run, problem_id)
    JOIN problems USING (problem_id)
), distinct_texts AS (
    SELECT * REPLACE (coalesce(fault, CASE
        WHEN row_number() OVER copies > 1
            THEN 'repeated'  -- The same text, from another run or tree, stands for it.
    END) AS fault)
    FROM screened
    WINDOW copies AS (
        PARTITION BY problem_id, text_hash, fault IS NULL ORDER BY score DESC, round, run, tree, leaf_id)
)
SELECT round, run, problem_id, tree, leaf_id, score,
    row_number() OVER (
        PARTITION BY problem_id, fault IS NULL ORDER BY score DESC, round, run, tree, leaf_id) AS rank,
    coalesce(fault, CASE
        WHEN rank > $keep
            THEN 'outranked'  -- Not among the problem's `keep` highest.
    END) AS drop_reason
FROM distinct_texts;

SELECT round, run, problem_id, tree, leaf_id, question, text, steps, false AS label, t.answer,
    p.answer AS gold, score, rank
FROM trajectories t
JOIN kept USING (round, run, problem_id, tree, leaf_id)
JOIN problems p USING (problem_id);
