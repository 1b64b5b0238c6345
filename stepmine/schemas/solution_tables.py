"""What `import-solutions` stores beside its trees, and the view on it."""

import pyarrow as pa

from stepmine.schemas.columns import column, table
from stepmine.schemas.keys import LEAF, PROBLEM, ROUND, RUN, TREE

RECORDINGS = table(
    "One row per imported solution: what its file said. `solutions` adds what became of it.",
    RUN,
    PROBLEM,
    TREE,
    LEAF,
    column("source", pa.string(), "The file."),
    column("row", pa.int64(), "Its row there."),
    column("replays", pa.bool_(), "Whether its code printed what was recorded."),
    column("given_first_error", pa.int32(), "The file's first wrong step, from 0; -1 for none."),
)

SOLUTIONS = table(
    "One row per imported solution.",
    ROUND,
    *RECORDINGS,
    column("verdict", pa.string(), "How its answer compares with the gold."),
    column("first_error", pa.int32(), "As in `first_errors`. Null if unknown."),
)
