"""Which trees the page holds, and their text made ready for it."""

from collections.abc import Collection, Sequence

from stepmine.curation.views import Connection
from stepmine.report.page import to_json
from stepmine.report.records import Record, records
from stepmine.report.typeset import typeset, typeset_answer

# Pairs come from medium problems alone, so those get half of the sample.
_SAMPLE = """
SELECT problem_id FROM results WHERE (round, run) = ($round, $run) AND status = 'done'
ORDER BY list_position($preferred::VARCHAR[], problem_id) NULLS LAST,
    row_number() OVER (PARTITION BY difficulty ORDER BY problem_id)
        / CASE difficulty WHEN 'medium' THEN 2 ELSE 1 END,
    difficulty DESC
LIMIT $count
"""


def sample_problems(
    connection: Connection, runs: Sequence[tuple[int, str]], count: int
) -> dict[tuple[int, str], list[str]]:
    """For each run, `count` problems. Those that an earlier one of `runs` has come first."""
    samples, taken = {}, dict[str, None]()
    for round, run in runs:
        rows = records(connection, _SAMPLE, round=round, run=run, count=count, preferred=[*taken])
        samples[round, run] = [row["problem_id"] for row in rows]
        taken |= dict.fromkeys(samples[round, run])
    return samples


def page_trees(trees: Sequence[Record], named: Collection[str], max_bytes: int) -> list[Record]:
    """The named problems' trees, and those others that fit in `max_bytes`."""
    kept = []
    for tree in map(_typeset, trees):
        if tree["problem_id"] in named:
            kept.append(tree)
        elif (size := len(to_json(tree))) <= max_bytes:
            max_bytes -= size
            kept.append(tree)
    return kept


def _typeset(tree: Record) -> Record:
    for node in tree["nodes"]:
        node |= {key: typeset(node[key]) for key in ("reasoning", "thinking") if key in node}
        node |= {"answer": typeset_answer(node["answer"])} if "answer" in node else {}
    golds = {key: tree[key] and [*map(typeset_answer, tree[key])] for key in ("golds", "new_golds")}
    return tree | golds | {"question": typeset(tree["question"])}
