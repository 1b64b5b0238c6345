-- The best correct trajectory of a problem that was also answered wrongly, step by step.
WITH best AS (
    SELECT question, steps, q_values
    FROM sft JOIN outcomes USING (round, run, problem_id)
    ORDER BY difficulty = 'medium' DESC, len(list_distinct(q_values)) DESC, mean_q DESC, problem_id
    LIMIT 1
)
SELECT unnest(list_prepend(question, steps)) AS text,
       round(unnest(list_prepend(NULL, q_values)), 2) AS q
FROM best
