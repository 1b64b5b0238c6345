"""What `import-solutions` stores beside its trees, and the view on it."""

import pyarrow as pa

from stepmine.schemas.columns import column, table
from stepmine.schemas.keys import PROBLEM, ROUND, RUN, TREE

RECORDINGS = table(
    "One row per imported solution: what its file said. `solutions` adds what became of it.",
    RUN,
    PROBLEM,
    TREE,
    column("leaf_id", pa.int32(), "The node where it ends. Null if it has a `fault`."),
    column("source", pa.string(), "The file."),
    column("row", pa.int64(), "Its row there."),
    column("position", pa.int32(), "Its place among that row's solutions, from 0."),
    column(
        "replays",
        pa.bool_(),
        "Whether its code printed what was recorded; if not, it is no trajectory. Null if it has "
        "code and no recorded output.",
    ),
    column("cells", pa.int32(), "How many of its steps have a recorded output."),
    column("cells_replayed", pa.int32(), "How many of those printed it again."),
    column("changed_step", pa.int32(), "The first step that did not, from 0."),
    column("recorded_output", pa.string(), "What the file says that step printed."),
    column("new_output", pa.string(), "What it printed now, or why it was dropped."),
    column("fault", pa.string(), "The status of a step of it that was dropped, such as `timeout`."),
    column("given_first_error", pa.int32(), "The file's first wrong step, from 0; -1 for none."),
    column("digest", pa.string(), "A hash of its steps, by which a later import knows it."),
    column("file_digest", pa.string(), "A hash of the file, by which a moved copy is known."),
)

SOLUTIONS = table(
    "One row per imported solution.",
    ROUND,
    *RECORDINGS,
    column("verdict", pa.string(), "How its answer compares with the gold."),
    column("first_error", pa.int32(), "As in `first_errors`. Null if unknown."),
)
