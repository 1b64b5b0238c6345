-- A label holds while the trajectory, its verdict and the problem's golds are as they were.
CREATE VIEW internal.current_bisections AS
SELECT b.*
FROM bisections b
JOIN problems p USING (problem_id)
JOIN trajectories t ON t.round = b.round AND t.run = b.source_run
    AND t.problem_id = b.problem_id AND t.tree = b.tree AND t.leaf_id = b.leaf_id
WHERE md5(t.text) = b.text_md5 AND t.verdict = b.verdict
    AND list_sort(b.graded_against) = list_sort(coalesce(p.answers, b.graded_against));

CREATE VIEW first_errors AS
SELECT round, source_run AS run, problem_id, tree, leaf_id, first_error, generated_tokens,
    prompt_tokens, completions, reason, suspect, confidence, successes, failures, unusable,
    b.run AS label_run
FROM internal.current_bisections b LEFT JOIN internal.runs USING (round, run)
WHERE NOT starts_with(b.run, 'pilot-')
QUALIFY 1 = row_number() OVER (
    PARTITION BY round, source_run, problem_id, tree, leaf_id
    ORDER BY first_error IS NULL, created DESC NULLS LAST, b.run
);
