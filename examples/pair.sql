-- The preference pair with the widest gap in Q; a step pair if there is one.
SELECT question, prefix, chosen, round(chosen_q, 2) AS chosen_q,
       rejected, round(rejected_q, 2) AS rejected_q
FROM ppm
ORDER BY kind = 'step' DESC, chosen_q - rejected_q DESC, problem_id, chosen_id, rejected_id
LIMIT 1
