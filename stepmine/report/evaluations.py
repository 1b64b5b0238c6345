"""The metrics of evaluation and consensus runs."""

from stepmine.curation.views import Connection
from stepmine.report.figures import MAX_SOURCES
from stepmine.report.records import Record, records

MAX_RUNS = 60

_FIGURES = "accuracy, low, high, generated_tokens AS tokens"
_RUNS = f"""
SELECT round, run, method, left(policy, 200) AS policy, left(reward, 200) AS reward,
    left(discriminator, 200) AS discriminator, retrieval, retrievals,
    selector, n, problems, seeds, seed_sd, {_FIGURES},
    (SELECT count(*) FROM outcomes o WHERE (o.round, o.run, status) = (e.round, e.run, 'failed'))
        AS failed,
    (SELECT count(*) FROM outcomes o JOIN problems p USING (problem_id)
        WHERE (o.round, o.run, status) = (e.round, e.run, 'done') AND p.role = 'train') AS training,
    (SELECT count(*) FROM outcomes o JOIN problems p USING (problem_id)
        WHERE (o.round, o.run, status) = (e.round, e.run, 'done')
            AND list_sort(graded_against) <> list_sort(p.answers)) AS stale,
    count(*) OVER () AS runs
FROM evaluations e WHERE round = coalesce($round, round)
ORDER BY round DESC, policy, tokens, run LIMIT {MAX_RUNS}
"""
_CURVES = f"SELECT round, run, selector, n, {_FIGURES} FROM accuracy ORDER BY selector, n"
_SETS = f"""
SELECT round, run, left(problem_set, 100) AS name, s.problems, s.accuracy, s.low, s.high
FROM accuracy_by_set s SEMI JOIN evaluations USING (round, run, selector, n)
QUALIFY row_number() OVER (PARTITION BY round, run ORDER BY s.problems DESC, name) <= {MAX_SOURCES}
ORDER BY s.problems DESC, name
"""
_CONSENSUS = """
SELECT round, count(*) AS problems, count(answer) AS answered, count_if(agreed) AS agreed,
    count_if(agreed AND confidence >= 0.5) AS confident
FROM consensus WHERE round = coalesce($round, round) AND run = 'consensus-' || round
GROUP BY round ORDER BY round
"""


def evaluations(connection: Connection, only: int | None) -> list[Record]:
    """The evaluation runs, latest round first, each with its accuracy by selector and by set."""
    runs: dict[tuple[int, str], Record] = {
        (run["round"], run["run"]): run | {"curves": [], "sets": []}
        for run in records(connection, _RUNS, round=only)
    }
    for name, query in (("curves", _CURVES), ("sets", _SETS)):
        for row in records(connection, query):
            if run := runs.get((row.pop("round"), row.pop("run"))):
                run[name].append(row)
    return list(runs.values())


def consensus_counts(connection: Connection, only: int | None) -> list[Record]:
    return records(connection, _CONSENSUS, round=only)
