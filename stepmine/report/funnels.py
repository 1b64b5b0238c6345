"""How many of a run's rows the recipes keep when they read it alone, and why not the rest."""

from dataclasses import asdict

from stepmine.curation.recipe import load_recipe
from stepmine.curation.scope import narrow, read_run
from stepmine.curation.selection import select
from stepmine.curation.views import Connection, quote
from stepmine.report.records import Record, records

SAMPLE_PROBLEMS = 50_000

# An id is a hash, so the first ids are a fair sample. `generate` works in id order, so they also
# lie in few files.
_SAMPLE = """
SELECT count(*) AS problems, max(problem_id) AS last FROM (
    SELECT problem_id FROM results WHERE (round, run) = ($round, $run) AND status = 'done'
    ORDER BY problem_id LIMIT $most
)
"""


def round_funnels(connection: Connection, round: int, run: str) -> Record:
    """Each recipe's funnel, and how many problems they count: at most SAMPLE_PROBLEMS.

    A recipe ranks and hashes every text that it sees, which is too slow for a whole large round.
    """
    (sample,) = records(connection, _SAMPLE, round=round, run=run, most=SAMPLE_PROBLEMS)
    narrow(connection, round, run, f"problem_id <= {quote(sample['last'] or '')}")
    read_run(connection, run)
    funnels = {name: select(connection, load_recipe(name))[1] for name in ("sft", "ppm")}
    return {"problems": sample["problems"]} | {
        name: asdict(funnel) | {"kept": funnel.kept} for name, funnel in funnels.items()
    }
