"""The counts in a commit record, which let progress be reported with no table read."""

from collections import Counter
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from stepmine.schemas.records import USABLE, drop_cause
from stepmine.store.upgrades import UNCORROBORATED

DROPPED = "dropped:"
"""The start of the key that counts the steps dropped for one cause."""


def totals(tables: Mapping[str, pa.Table]) -> dict[str, int]:
    outcomes = tables["outcomes"]
    is_failed = pc.equal(outcomes["status"], "failed")
    sums = {
        "solved": pc.greater(outcomes["correct_leaves"], 0),
        "unusable": pc.and_(is_failed, pc.is_valid(outcomes["generated_tokens"])),
        "prompt_tokens": outcomes["prompt_tokens"],
        "generated_tokens": outcomes["generated_tokens"],
    }
    counts = {name: pc.sum(values).as_py() or 0 for name, values in sums.items()}
    counts |= {name: len(tables.get(name, ())) for name in ("trajectories", "pairs")}
    if "trajectories" in tables:
        flags = pc.list_flatten(tables["trajectories"]["flags"])
        counts[UNCORROBORATED] = pc.sum(pc.equal(flags, UNCORROBORATED)).as_py() or 0
    return counts | (_step_counts(tables["nodes"]) if "nodes" in tables else {})


def _step_counts(nodes: pa.Table) -> dict[str, int]:
    is_usable = pc.is_in(nodes["status"], pa.array(USABLE))
    dropped = nodes.select(["status", "error"]).filter(pc.invert(is_usable)).to_pylist()
    causes = Counter(DROPPED + drop_cause(**step) for step in dropped)
    return {"steps": len(nodes) - nodes["parent_id"].null_count, **causes}
