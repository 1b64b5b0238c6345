CREATE VIEW first_errors AS
SELECT round, source_run AS run, problem_id, tree, leaf_id, first_error, generated_tokens,
    prompt_tokens
FROM bisections;
