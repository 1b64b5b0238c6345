"""What `label` stores, and the view on it."""

import pyarrow as pa

from stepmine.schemas.columns import column, table
from stepmine.schemas.keys import LEAF, PROBLEM, ROUND, RUN, TREE

_FOUND = (
    column("first_error", pa.int32(), "The first wrong step, from 0; -1 for none; null: unknown."),
    column("generated_tokens", pa.int64(), "Its share of the tokens that the completer wrote."),
    column("prompt_tokens", pa.int64(), "Its share of the prompt tokens sent."),
)

BISECTIONS = table(
    "One row per trajectory that a `label` run looked at.",
    RUN,
    PROBLEM,
    column("source_run", pa.string(), "The run that holds the trajectory."),
    TREE,
    LEAF,
    *_FOUND,
)

FIRST_ERRORS = table(
    "One row per trajectory that `label` looked at, under the run that holds the trajectory.",
    ROUND,
    RUN,
    PROBLEM,
    TREE,
    LEAF,
    *_FOUND,
)
