"""The counts behind a round's charts. Each is exact, and each result has a bounded size."""

from stepmine.curation.scope import narrow
from stepmine.curation.views import Connection
from stepmine.report.records import Record, records
from stepmine.schemas.problem_tables import TRAINABLE

MAX_SOURCES = 20
Q_BINS = 20

# Mixed sets such as NuminaMath name each problem's source in a column. In other sets that column
# holds a different URL in every row, so their problems are grouped by set alone.
_ORIGINS = f"""
CREATE TEMP TABLE origins AS
WITH named AS MATERIALIZED (
    SELECT problem_id, left(problem_set, 100) AS problem_set,
        {TRAINABLE} AND answer IS NOT NULL AS searchable,
        CASE WHEN contains(metadata, '"source"') THEN left(metadata ->> 'source', 100) END AS part
    FROM problems
), sets AS (
    SELECT problem_set, count(DISTINCT part) <= {MAX_SOURCES} AS is_mixed FROM named GROUP BY ALL
)
SELECT problem_id, searchable,
    concat_ws(' / ', problem_set, CASE WHEN is_mixed THEN part END) AS source
FROM named JOIN sets USING (problem_set)
"""
_RESULTS = """
CREATE TEMP TABLE results AS
SELECT round, run, problem_id, status, difficulty, left(error, 300) AS error, rollouts,
    prompt_tokens, generated_tokens, coalesce(correct_leaves > 0, false) AS solved,
    run = 'round-' || round AS is_round, coalesce(kind = 'import', false) AS is_import,
    status = 'done' AND list_sort(coalesce(graded_against, [])) <> list_sort(coalesce(answers, []))
        AS is_stale
FROM outcomes LEFT JOIN (SELECT round, run, kind FROM internal.runs) USING (round, run)
LEFT JOIN (SELECT problem_id, answers FROM problems) USING (problem_id)
WHERE is_round OR is_import OR kind = 'generate' AND NOT starts_with(run, 'pilot-')
"""
_COUNTS = """
    count(*) FILTER (difficulty = 'easy') AS easy,
    count(*) FILTER (difficulty = 'medium') AS medium,
    count(*) FILTER (difficulty = 'hard') AS hard,
    count(*) FILTER (status = 'failed') AS failed,
    count(*) FILTER (status = 'done') AS done,
    count(*) FILTER (solved) AS solved,
    count(*) FILTER (status IS NULL) AS unsearched
"""
_COVERED = """
    origins LEFT JOIN (FROM results WHERE (round, run) = ($round, $run)) USING (problem_id)
    WHERE (searchable AND $run = 'round-' || $round OR status IS NOT NULL)
"""
_TOTALS = f"""
WITH so_far AS (FROM results WHERE is_round AND round <= $round)
SELECT {_COUNTS}, coalesce(sum(rollouts), 0) AS rollouts,
    count(*) FILTER (is_stale) AS stale,
    coalesce(sum(prompt_tokens), 0) AS prompt_tokens,
    coalesce(sum(generated_tokens), 0) AS generated_tokens,
    coalesce(sum(generated_tokens) FILTER (NOT solved), 0) AS unsolved_tokens,
    (SELECT count(DISTINCT problem_id) FROM so_far WHERE solved) AS ever_solved,
    (SELECT count(DISTINCT problem_id) FROM so_far WHERE status = 'done') AS ever_done
FROM {_COVERED}
"""
_SOURCES = f"""
WITH counted AS (SELECT source, count(*) AS problems, {_COUNTS} FROM {_COVERED} GROUP BY source),
ranked AS (FROM counted SELECT *, row_number() OVER (ORDER BY problems DESC, source) AS rank)
SELECT CASE WHEN count(*) = 1 THEN min(source) ELSE count(*) || ' other sources' END AS source,
    sum(COLUMNS(* EXCLUDE (source, rank))) AS '\\0'
FROM ranked GROUP BY least(rank, {MAX_SOURCES}) ORDER BY least(rank, {MAX_SOURCES})
"""
_FAILURES = """
SELECT error, count(*) AS problems FROM results
WHERE (round, run) = ($round, $run) AND status = 'failed'
GROUP BY error ORDER BY problems DESC, error LIMIT 5
"""
_CHANGE = """
SELECT before.difficulty AS was, after.difficulty AS now, count(*) AS problems
FROM results before JOIN results after USING (problem_id, status, is_round)
WHERE before.round = $before AND after.round = $round AND status = 'done' AND is_round
GROUP BY ALL ORDER BY ALL
"""
# `nodes` is by far the largest table, so one pass over it serves three charts.
_STEPS = f"""
CREATE OR REPLACE TEMP TABLE step_counts AS
SELECT status, count(*) AS steps, coalesce(sum(generated_tokens), 0) AS tokens,
    CASE WHEN status = 'exception' THEN left(split_part(error, ':', 1), 60) END AS exception,
    CASE WHEN visits > 0
        THEN least(floor((reward_sum + visits) * {Q_BINS} / (2 * visits)), {Q_BINS - 1})::INT
    END AS bin
FROM nodes WHERE depth > 0 GROUP BY ALL
"""
_STATUSES = """
SELECT status, sum(steps) AS steps, sum(tokens) AS tokens FROM step_counts
GROUP BY status ORDER BY steps DESC, status
"""
_EXCEPTIONS = """
SELECT exception, sum(steps) AS steps FROM step_counts WHERE exception IS NOT NULL
GROUP BY exception ORDER BY steps DESC, exception LIMIT 4
"""
_Q = "SELECT bin, sum(steps) FROM step_counts WHERE bin IS NOT NULL GROUP BY bin"
_VERDICTS = """
SELECT verdict, count(*) AS trajectories FROM trajectories
GROUP BY verdict ORDER BY trajectories DESC, verdict
"""
_SOLUTIONS = """
SELECT count(*) AS total, count(*) FILTER (replays AND cells > 0) AS replayed,
    count(*) FILTER (replays AND cells = 0) AS codeless,
    count(*) FILTER (replays IS NULL) AS unrecorded,
    count(*) FILTER (NOT replays AND fault IS NULL) AS changed, count(fault) AS dropped,
    sum(cells) AS cells, sum(cells_replayed) AS cells_replayed,
    count(given_first_error) AS with_first_error
FROM recordings
"""


def prepare(connection: Connection) -> dict[tuple[int, str], str]:
    """Make the tables `origins` and `results`. Returns the section of each run that has a page."""
    connection.execute(_ORIGINS)
    connection.execute(_RESULTS)
    query = """
        SELECT DISTINCT round, run,
            CASE WHEN is_round THEN 'rounds' WHEN is_import THEN 'imports' ELSE 'named' END
        FROM results ORDER BY NOT is_round, round, run
    """
    return {(round, run): section for round, run, section in connection.sql(query).fetchall()}


def problem_counts(connection: Connection) -> Record:
    query = "SELECT count(*) AS total, count(*) FILTER (searchable) AS searchable FROM origins"
    return records(connection, query)[0]


def round_figures(connection: Connection, round: int, run: str, before: int | None) -> Record:
    """`before` is the round to compare this one with."""
    narrow(connection, round, run)
    connection.execute(_STEPS)
    q_counts = dict(connection.sql(_Q).fetchall())
    return records(connection, _TOTALS, round=round, run=run)[0] | {
        "round": round,
        "run": run,
        "solutions": records(connection, _SOLUTIONS)[0],
        "before": before,
        "sources": records(connection, _SOURCES, round=round, run=run),
        "failures": records(connection, _FAILURES, round=round, run=run),
        "change": records(connection, _CHANGE, round=round, before=before),
        "statuses": records(connection, _STATUSES),
        "exceptions": records(connection, _EXCEPTIONS),
        "q": [q_counts.get(index, 0) for index in range(Q_BINS)],
        "verdicts": records(connection, _VERDICTS),
    }
