-- Each problem's best correct trajectories, to fine-tune the policy on.
--
-- $keep: int = 2  Trajectories per problem.
-- $without_flags: flags = ["disputed", "fluke", "unused_step"]  Leave out trajectories with any of these flags.
-- $prefer_corroborated: bool = true  Rank corroborated trajectories first, and only then by mean Q.
-- $reviews: review_rule = "veto"  `veto` drops what a review contradicts, `agree` also what none confirms; or `ignore`.
-- $reviewers: texts = []  Heed only these reviewers, or runs of `review`. Empty: all.
-- $use_given_errors: bool = true  Heed the first errors that came with imported solutions.
-- $max_chars: int = null  Leave out longer trajectories.
-- $min_pass_rate: float = 0.5  Leave out synthetic problems that are solved less often.
-- $label_sources: label_sources = ["gold"]  What verdicts may rest on.
-- $min_confidence: float = 0.5  The least share of the votes behind a consensus.
-- $per_round: bool = false  Choose within each round, and not the best of all rounds.

WITH screened AS (
    SELECT round, run, problem_id, tree, leaf_id, mean_q, len(flags) AS flag_count,
        $prefer_corroborated AND list_contains(flags, 'uncorroborated') AS is_second_choice,
        CASE WHEN $per_round THEN round END AS scope,
        CASE WHEN verdict = 'correct' THEN hash(text) END AS text_hash,
        wrong_at IS NOT NULL AS is_vetoed, coalesce(first_error = -1, false) AS is_confirmed,
        coalesce(s.drop_reason, CASE
            WHEN NOT list_contains($label_sources, label_source)
                THEN 'label_source'  -- The verdict rests on none of `label_sources`.
            WHEN verdict IS DISTINCT FROM 'correct'
                THEN 'not_correct'  -- The answer is wrong, missing or could not be graded.
            WHEN $use_given_errors AND given_error >= 0
                THEN 'given_error'  -- The file that it came from calls one of its steps wrong.
            WHEN list_has_any(flags, $without_flags)
                THEN 'flag_' || list_min(list_intersect(flags, $without_flags))  -- In `without_flags`.
            WHEN length(text) > $max_chars
                THEN 'too_long'  -- Over `max_chars`.
        END) AS fault
    FROM trajectories
    JOIN searched($min_pass_rate, $label_sources, $min_confidence) s USING (round, run, problem_id)
    LEFT JOIN (FROM reviewed_by($reviewers) WHERE $reviews <> 'ignore')
        USING (round, run, problem_id, tree, leaf_id)
    LEFT JOIN given_errors() USING (round, run, problem_id, tree, leaf_id)
), deduplicated AS (
    SELECT * EXCLUDE (text_hash) REPLACE (coalesce(fault, CASE
        WHEN row_number() OVER copies > 1
            THEN 'repeated'  -- The same text, from another round or tree, stands for it.
        WHEN is_vetoed
            THEN 'review_finds_error'  -- A review calls one of its steps wrong. See `reviews`.
        WHEN $reviews = 'agree' AND NOT is_confirmed
            THEN 'not_reviewed'  -- No review calls all of its steps right, as `reviews` asks.
    END) AS fault)
    FROM screened
    WINDOW copies AS (  -- A reviewed copy goes first, so that a review of one holds for all.
        PARTITION BY problem_id, scope, text_hash, fault IS NULL
        ORDER BY is_vetoed DESC, is_confirmed DESC,
            is_second_choice, mean_q DESC, flag_count, round DESC, tree, leaf_id)
)
SELECT round, run, problem_id, tree, leaf_id, row_number() OVER best AS rank,
    coalesce(fault, CASE
        WHEN rank > $keep
            THEN 'outranked'  -- Not among the problem's best `keep`.
    END) AS drop_reason
FROM deduplicated
WINDOW best AS (
    PARTITION BY problem_id, scope, fault IS NULL
    ORDER BY is_second_choice, mean_q DESC, flag_count, round DESC, tree, leaf_id);

-- Texts are fetched only now, so that they are not dragged through the sorts above.
SELECT t.*, question, rank
FROM trajectories t
JOIN kept USING (round, run, problem_id, tree, leaf_id)
JOIN problems USING (problem_id);
