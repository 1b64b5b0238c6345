-- Steps labelled right up to the first error, to train a process reward model on.
--
-- A Q-value is evidence, not truth. So a step counts as the first error only if the steps before it
-- led to a correct answer, it led to none, and it differs in substance from the siblings that did.
-- Where the tree shows none, the first error is the one that `stepmine label` found. One that came with
-- an imported solution goes before both.
--
-- $min_wrong_leaves: int = 2  The fewest wrong answers that an error must have led to, unless no code follows it.
-- $without_flags: flags = ["disputed", "fluke", "raised", "unused_step"]  Leave out trajectories with any of these flags.
-- $prefer_corroborated: bool = true  Of a tree with corroborated trajectories, take no other correct ones.
-- $reviews: review_rule = "veto"  `veto` drops what a review contradicts, `agree` also what none confirms; or `ignore`.
-- $reviewers: texts = []  Heed only these reviewers, or runs of `review`. Empty: all.
-- $use_given_errors: bool = true  Heed the first errors that came with imported solutions.
-- $max_chars: int = null  Leave out longer trajectories.
-- $min_pass_rate: float = 0.5  Leave out synthetic problems that are solved less often.
-- $label_sources: label_sources = ["gold"]  What verdicts may rest on.
-- $min_confidence: float = 0.5  The least share of the votes behind a consensus.

WITH on_sound_paths AS (
    SELECT DISTINCT round, run, problem_id, tree, unnest(node_ids) AS chosen_id
    FROM trajectories WHERE verdict = 'correct' AND NOT list_has_any(flags, $without_flags)
), errors AS (  -- A lucky answer shows neither that a prefix is right, nor that a sibling is wrong.
    SELECT round, run, problem_id, tree, rejected_id AS error_id,
        min(rejected_wrong_leaves) AS evidence
    FROM pairs
    LEFT JOIN (SELECT *, true AS is_sound FROM on_sound_paths)
        USING (round, run, problem_id, tree, chosen_id)
    WHERE kind = 'step' AND rejected_correct_leaves = 0
    GROUP BY ALL
    HAVING bool_and(contrast = 'substance') AND bool_or(is_sound)
), located AS (  -- No correct answer lies below an error, so a path holds at most one.
    SELECT round, run, problem_id, tree, leaf_id, list_position(node_ids, error_id) AS in_tree,
        evidence >= $min_wrong_leaves OR in_tree >= len(node_ids) - (action = 'answer')::INTEGER
            AS is_evident
    FROM trajectories JOIN errors USING (round, run, problem_id, tree)
    JOIN (SELECT round, run, problem_id, tree, node_id AS leaf_id, action FROM nodes WHERE terminal)
        USING (round, run, problem_id, tree, leaf_id)
    WHERE list_contains(node_ids, error_id)
), bisected AS (
    SELECT round, run, problem_id, tree, leaf_id, first_error + 1 AS by_label
    FROM first_errors WHERE first_error >= 0
), backed AS (
    SELECT DISTINCT round, run, problem_id, tree, true AS has_corroborated
    FROM trajectories
    WHERE $prefer_corroborated AND verdict = 'correct'
        AND NOT list_has_any(flags, list_append($without_flags, 'uncorroborated'))
), screened AS (
    SELECT round, run, problem_id, tree, leaf_id,
        CASE  -- From 1.
            WHEN given_error IS NOT NULL THEN nullif(given_error + 1, 0)
            WHEN verdict = 'wrong' THEN coalesce(by_label, in_tree)
        END AS first_error,
        hash(steps[:coalesce(first_error, len(steps))]) AS text_hash,
        coalesce(wrong_at < coalesce(first_error, len(steps) + 1), false) AS finds_error,
        coalesce(right_until >= first_error, false) AS finds_none,
        coalesce(by_review = coalesce(first_error - 1, -1), false) AS is_confirmed,
        coalesce(s.drop_reason, CASE
            WHEN NOT list_contains($label_sources, label_source)
                THEN 'label_source'  -- The verdict rests on none of `label_sources`.
            WHEN length(text) > $max_chars
                THEN 'too_long'  -- Over `max_chars`.
            WHEN given_error >= 0 THEN NULL
            WHEN coalesce(verdict, '') NOT IN ('correct', 'wrong')
                THEN 'not_graded'  -- The answer is missing, or could not be graded.
            WHEN list_has_any(flags, $without_flags)
                THEN 'flag_' || list_min(list_intersect(flags, $without_flags))  -- In `without_flags`.
            WHEN has_corroborated AND list_contains(flags, 'uncorroborated')
                THEN 'uncorroborated'  -- Its tree has corroborated solutions, and it is not one.
            WHEN verdict = 'wrong' AND given_error = -1
                THEN 'given_right'  -- Its file finds no error, yet its answer is wrong.
            WHEN verdict = 'wrong' AND first_error IS NULL
                THEN 'error_not_located'  -- Neither the tree nor `stepmine label` shows which step.
            WHEN NOT is_evident AND by_label IS NULL
                THEN 'little_evidence'  -- Under `min_wrong_leaves`; a later step may be at fault.
            WHEN is_evident AND in_tree <> by_label
                THEN 'rollouts_differ'  -- The tree shows one first error, and `stepmine label` another.
        END) AS fault
    FROM trajectories
    JOIN searched($min_pass_rate, $label_sources, $min_confidence) s USING (round, run, problem_id)
    LEFT JOIN located USING (round, run, problem_id, tree, leaf_id)
    LEFT JOIN bisected USING (round, run, problem_id, tree, leaf_id)
    LEFT JOIN (
        SELECT * RENAME (first_error AS by_review) FROM reviewed_by($reviewers)
        WHERE $reviews <> 'ignore'
    ) USING (round, run, problem_id, tree, leaf_id)
    LEFT JOIN (FROM given_errors() WHERE $use_given_errors)
        USING (round, run, problem_id, tree, leaf_id)
    LEFT JOIN backed USING (round, run, problem_id, tree)
)
SELECT round, run, problem_id, tree, leaf_id, first_error,
    coalesce(fault, CASE
        WHEN row_number() OVER copies > 1
            THEN 'repeated'  -- Another trajectory has the same steps, as far as they are labelled.
        WHEN finds_error
            THEN 'review_finds_error'  -- A review calls wrong a step labelled right. See `reviews`.
        WHEN finds_none
            THEN 'review_finds_none'  -- A review calls the first error right. See `reviews`.
        WHEN $reviews = 'agree' AND NOT is_confirmed
            THEN 'not_reviewed'  -- No review confirms every label, as `reviews` asks.
    END) AS drop_reason
FROM screened
WINDOW copies AS (  -- A reviewed copy goes first, so that a review of one holds for all.
    PARTITION BY problem_id, text_hash, fault IS NULL
    ORDER BY (finds_error OR finds_none) DESC, is_confirmed DESC, round DESC, tree, leaf_id);

SELECT round, run, problem_id, tree, leaf_id, question,
    t.steps[:coalesce(first_error, len(t.steps))] AS steps,
    [i IS DISTINCT FROM first_error
        FOR i IN generate_series(1, coalesce(first_error, len(t.steps)))] AS labels
FROM trajectories t
JOIN kept USING (round, run, problem_id, tree, leaf_id)
JOIN problems USING (problem_id);
