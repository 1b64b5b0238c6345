-- Problems whose gold may be wrong, since many trajectories agree on one other answer.
-- No validation split.
--
-- $min_votes: int = 4  The fewest trajectories that must give the other answer.
-- $min_share: float = 0.6  Their least share of the problem's graded trajectories.
-- $min_openings: int = 2  The fewest different first steps among them; one early slip is one vote.
-- $min_pass_rate: float = 0  At 0.5, as in training recipes, most synthetic suspects are left out.

WITH graded AS (
    SELECT problem_id, verdict, answer, hash(steps[1]) AS opening,
        -- Answers agree if they are the same number, or the same text but for white space.
        coalesce(TRY_CAST(answer AS DOUBLE)::VARCHAR, regexp_replace(answer, '\s', '', 'g')) AS form
    FROM trajectories JOIN searched($min_pass_rate) s USING (round, run, problem_id)
    WHERE s.drop_reason IS NULL AND label_source = 'gold' AND verdict IN ('correct', 'wrong')
), tallied AS (
    SELECT problem_id, verdict, form, min(answer) AS suggested_answer, count(*) AS votes,
        count(DISTINCT opening) AS openings,
        votes / sum(count(*)) OVER (PARTITION BY problem_id) AS share
    FROM graded
    GROUP BY problem_id, verdict, form
), rivals AS (
    FROM tallied WHERE verdict = 'wrong'
    QUALIFY row_number() OVER (PARTITION BY problem_id ORDER BY votes DESC, form) = 1
), tried AS (
    SELECT problem_id, arg_max_null(drop_reason, round) AS fault
    FROM searched($min_pass_rate)
    GROUP BY problem_id
)
SELECT problem_id, question, answer, suggested_answer, votes, share, openings, source, "row",
    coalesce(fault, CASE
        WHEN votes IS NULL
            THEN 'no_other_answer'  -- No trajectory is wrong.
        WHEN votes < $min_votes
            THEN 'few_votes'  -- Under `min_votes`.
        WHEN share < $min_share
            THEN 'small_share'  -- Under `min_share`.
        WHEN openings < $min_openings
            THEN 'few_openings'  -- Under `min_openings`.
    END) AS drop_reason
FROM tried JOIN problems USING (problem_id) LEFT JOIN rivals USING (problem_id);
