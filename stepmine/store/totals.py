"""The counts in a commit record, which let progress be reported with no table read."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc


def totals(tables: Mapping[str, pa.Table]) -> dict[str, int]:
    outcomes = tables["outcomes"]
    sums = {
        "solved": pc.greater(outcomes["correct_leaves"], 0),
        "prompt_tokens": outcomes["prompt_tokens"],
        "generated_tokens": outcomes["generated_tokens"],
    }
    return {name: pc.sum(values).as_py() or 0 for name, values in sums.items()} | {
        name: len(tables.get(name, ())) for name in ("trajectories", "pairs")
    }
