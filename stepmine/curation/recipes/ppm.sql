-- The preference pairs whose label is well supported, to train the reward model on.
--
-- $kinds: pair_kinds = ["step", "final"]  The kinds of pair to take.
-- $min_gap: float = 0.5  The least `chosen_q - rejected_q`.
-- $min_wrong_leaves: int = 1  The fewest wrong answers that a rejected step must have led to.
-- $without_flags: flags = ["fluke", "unused_step"]  The chosen side must lead to a correct trajectory with none of these.
-- $prefer_corroborated: bool = true  And to a corroborated one, if its tree has any.
-- $reviews: review_rule = "veto"  `veto` drops what a review contradicts, `agree` also what none confirms; or `ignore`.
-- $reviewers: texts = []  Heed only these reviewers, or runs of `review`. Empty: all.
-- $use_given_errors: bool = true  Heed the first errors that came with imported solutions.
-- $use_found_errors: bool = true  Heed the first errors that `stepmine label` found.
-- $max_chars: int = null  Leave out pairs whose prefix and longer side exceed this.
-- $min_pass_rate: float = 0.5  Leave out synthetic problems that are solved less often.
-- $label_sources: label_sources = ["gold"]  What verdicts may rest on.
-- $min_confidence: float = 0.5  The least share of the votes behind a consensus.
-- $per_round: bool = false  Keep a pair once for each round that found it.

WITH trusted AS (
    SELECT DISTINCT round, run, problem_id, tree, true AS is_trusted
    FROM trajectories WHERE list_contains($label_sources, label_source)
), sound AS (
    SELECT round, run, problem_id, tree, node_ids,
        $prefer_corroborated AND list_contains(flags, 'uncorroborated') AS is_second_choice,
        is_second_choice > min(is_second_choice) OVER (PARTITION BY round, run, problem_id, tree)
            AS is_passed_over
    FROM trajectories  -- A disputed answer backs no pair, so it cannot speak for one either.
    WHERE verdict = 'correct' AND NOT list_has_any(flags, list_append($without_flags, 'disputed'))
), unflagged AS (
    SELECT round, run, problem_id, tree, chosen_id, bool_and(is_passed_over) AS is_passed_over
    FROM (SELECT *, unnest(node_ids) AS chosen_id FROM sound)
    GROUP BY ALL
), reviewed_steps AS (  -- Whether a step and all before it are right, or one of them is wrong.
    SELECT round, run, problem_id, tree, node_id, bool_or(place <= right_until) AS is_right,
        coalesce(bool_or(place >= wrong_at), false) AS is_wrong
    FROM (
        SELECT *, unnest(node_ids) AS node_id, generate_subscripts(node_ids, 1) AS place
        FROM reviewed_by($reviewers) JOIN trajectories USING (round, run, problem_id, tree, leaf_id)
        WHERE $reviews <> 'ignore'
    ) GROUP BY ALL
), given_steps AS (  -- The same, by the files of imported solutions.
    SELECT round, run, problem_id, tree, node_id,
        bool_or(given_error = -1 OR place <= given_error) AS is_right,
        bool_or(given_error >= 0 AND place > given_error) AS is_wrong
    FROM (
        SELECT *, unnest(node_ids) AS node_id, generate_subscripts(node_ids, 1) AS place
        FROM given_errors() JOIN trajectories USING (round, run, problem_id, tree, leaf_id)
        WHERE $use_given_errors
    ) GROUP BY ALL
), cleared_steps AS (  -- Steps after which `label` places every first error that it found.
    SELECT round, run, problem_id, tree, rejected_id, bool_and(place <= first_error) AS is_cleared
    FROM (
        SELECT round, run, problem_id, tree, first_error,
            unnest(node_ids) AS rejected_id, generate_subscripts(node_ids, 1) AS place
        FROM first_errors JOIN trajectories USING (round, run, problem_id, tree, leaf_id)
        WHERE $use_found_errors AND first_error >= 0
    ) GROUP BY ALL
), screened AS (
    SELECT round, run, problem_id, tree, kind, chosen_id, rejected_id,
        CASE WHEN $per_round THEN round END AS scope,
        hash(prefix, chosen, rejected) AS text_hash,
        -- No one reviews thinking, and a wrong final answer needs no second opinion.
        coalesce(contrast <> 'thinking' AND chosen_wrong, false) AS is_chosen_vetoed,
        coalesce(contrast <> 'thinking' AND kind = 'step' AND rejected_right, false)
            AS is_rejected_vetoed,
        coalesce(chosen_right AND (kind = 'final' OR rejected_wrong) AND contrast <> 'thinking', false)
            AS is_confirmed,
        coalesce(s.drop_reason, CASE
            WHEN is_trusted IS NULL
                THEN 'label_source'  -- The verdicts rest on none of `label_sources`.
            WHEN NOT list_contains($kinds, kind)
                THEN 'other_kind'  -- Not in `kinds`.
            WHEN given_chosen.is_wrong
                THEN 'given_error'  -- An imported file calls the chosen side or its prefix wrong.
            WHEN kind = 'step' AND given_rejected.is_right
                THEN 'given_right'  -- An imported file calls the rejected step right.
            WHEN kind = 'step' AND is_cleared AND given_rejected.is_wrong IS NOT true
                THEN 'error_comes_later'  -- `stepmine label` found the error after the rejected step.
            WHEN rejected_correct_leaves > 0
                THEN 'rejected_can_succeed'  -- The rejected step also led to a correct answer.
            WHEN contrast = 'wording'
                THEN 'contrast_wording'  -- The two steps differ only in wording.
            WHEN contrast = 'same_effect'
                THEN 'contrast_same_effect'  -- The two steps made the same values and output.
            WHEN contrast = 'also_correct'
                THEN 'contrast_also_correct'  -- The rejected step retraces a correct trajectory.
            WHEN contrast = 'fluke'
                THEN 'contrast_fluke'  -- The chosen side may be correct by errors that cancel.
            WHEN contrast = 'no_output'
                THEN 'contrast_no_output'  -- The rejected side's code printed nothing.
            WHEN contrast NOT IN ('substance', 'thinking')
                THEN 'contrast_' || contrast  -- The two sides may be equally good.
            WHEN round(chosen_q - rejected_q, 9) < $min_gap
                THEN 'small_gap'  -- The Q-values are less than `min_gap` apart.
            WHEN kind = 'step' AND rejected_wrong_leaves < $min_wrong_leaves
                THEN 'little_evidence'  -- Under `min_wrong_leaves`.
            WHEN is_passed_over IS NULL
                THEN 'flagged'  -- Each correct way on from the chosen side is in `without_flags`.
            WHEN is_passed_over
                THEN 'uncorroborated'  -- The tree's corroborated solutions do not take the chosen side.
            WHEN length(prefix) + greatest(length(chosen), length(rejected)) > $max_chars
                THEN 'too_long'  -- Over `max_chars`.
        END) AS fault
    FROM pairs
    JOIN searched($min_pass_rate, $label_sources, $min_confidence) s USING (round, run, problem_id)
    LEFT JOIN trusted USING (round, run, problem_id, tree)
    LEFT JOIN unflagged USING (round, run, problem_id, tree, chosen_id)
    LEFT JOIN cleared_steps USING (round, run, problem_id, tree, rejected_id)
    LEFT JOIN reviewed_steps c(round, run, problem_id, tree, chosen_id, chosen_right, chosen_wrong)
        USING (round, run, problem_id, tree, chosen_id)
    LEFT JOIN reviewed_steps r(round, run, problem_id, tree, rejected_id, rejected_right, rejected_wrong)
        USING (round, run, problem_id, tree, rejected_id)
    LEFT JOIN given_steps given_chosen(round, run, problem_id, tree, chosen_id)
        USING (round, run, problem_id, tree, chosen_id)
    LEFT JOIN given_steps given_rejected(round, run, problem_id, tree, rejected_id)
        USING (round, run, problem_id, tree, rejected_id)
)
SELECT round, run, problem_id, tree, kind, chosen_id, rejected_id,
    coalesce(fault, CASE
        WHEN row_number() OVER copies > 1
            THEN 'repeated'  -- The same pair of texts is already taken.
        WHEN is_chosen_vetoed
            THEN 'review_finds_error'  -- A review calls the chosen side wrong. See `reviews`.
        WHEN is_rejected_vetoed
            THEN 'review_finds_none'  -- A review calls the rejected step right. See `reviews`.
        WHEN $reviews = 'agree' AND NOT is_confirmed
            THEN 'not_reviewed'  -- No review confirms both sides, as `reviews` asks.
    END) AS drop_reason
FROM screened
WINDOW copies AS (  -- A reviewed copy goes first, so that a review of one holds for all.
    PARTITION BY problem_id, scope, text_hash, fault IS NULL
    ORDER BY (is_chosen_vetoed OR is_rejected_vetoed) DESC, is_confirmed DESC,
        round DESC, tree, kind DESC, chosen_id, rejected_id);

SELECT p.*, question
FROM pairs p
JOIN kept USING (round, run, problem_id, tree, kind, chosen_id, rejected_id)
JOIN problems USING (problem_id);
