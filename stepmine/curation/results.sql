-- The first release did not record a run's size, so its runs are `unknown` until they are called again.
CREATE VIEW runs AS
SELECT round, run, kind, policy AS model, format, task,
    CASE WHEN is_live THEN 'running'
        WHEN planned IS NULL THEN 'unknown'
        WHEN coalesce(ended, 0) < planned THEN 'unfinished'
        ELSE 'finished' END AS state,
    greatest(planned, coalesce(ended, 0)) AS problems,
    coalesce(done, 0) AS done, coalesce(ended - done, 0) AS failed
FROM internal.runs FULL JOIN (
    SELECT round, run, count(*) AS ended, count(*) FILTER (status = 'done') AS done
    FROM outcomes GROUP BY ALL
) USING (round, run);

-- Accuracy over the problems, as the mean over seeds, with Wilson's 95% interval.
CREATE MACRO internal.accuracy(by_set) AS TABLE
WITH seeds AS (
    SELECT round, run, CASE WHEN by_set THEN problem_set END AS problem_set, selector, n, tree,
        count(*) AS problems, avg(accuracy) AS accuracy, avg(generated_tokens) AS generated_tokens
    FROM curves LEFT JOIN problems USING (problem_id)
    GROUP BY ALL
), means AS (
    SELECT round, run, problem_set, selector, n, max(problems) AS problems, count(*) AS seeds,
        -- Rounded, because a parallel sum's last digits change from query to query.
        round(avg(accuracy), 10) AS accuracy, round(stddev_samp(accuracy), 10) AS seed_sd,
        round(avg(generated_tokens), 4) AS generated_tokens
    FROM seeds
    GROUP BY ALL
), spread AS (
    SELECT *, 1.959963984540054 ** 2 / problems AS weight,
        (accuracy + weight / 2) / (1 + weight) AS centre,
        sqrt(greatest(weight * accuracy * (1 - accuracy), 0) + weight ** 2 / 4) / (1 + weight)
            AS margin
    FROM means
)
SELECT round, run, problem_set, selector, n, problems, seeds, accuracy,
    greatest(centre - margin, 0) AS low, least(centre + margin, 1) AS high, seed_sd,
    generated_tokens
FROM spread;

CREATE VIEW accuracy AS SELECT * EXCLUDE (problem_set) FROM internal.accuracy(false);
CREATE VIEW accuracy_by_set AS FROM internal.accuracy(true);

CREATE VIEW evaluations AS
SELECT round, run, method, policy, reward, discriminator, retrieval,
    accuracy.* EXCLUDE (round, run), coalesce(calls, 0) / problems AS retrievals
FROM internal.runs
JOIN accuracy USING (round, run, selector, n)
LEFT JOIN (SELECT round, run, count_if(retrieved) AS calls FROM retrievals GROUP BY ALL)
    USING (round, run)
WHERE kind IN ('evaluate', 'rescore');

CREATE VIEW consensus AS
SELECT round, run, problem_id, leaf_id, answer, confidence, coalesce(agreed, false) AS agreed
FROM choices LEFT JOIN (SELECT round, run, kind FROM internal.runs) USING (round, run)
WHERE selector = 'mutual'
    AND (run = 'consensus-' || round OR kind = 'consensus' AND NOT starts_with(run, 'pilot-'));
