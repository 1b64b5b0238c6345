"""What `review` stores, and the view on it."""

import pyarrow as pa

from stepmine.schemas.columns import column, table
from stepmine.schemas.keys import PROBLEM, ROUND, RUN, TREE

_OPINION = (
    TREE,
    column("node_id", pa.int32(), "The step."),
    column("reviewer", pa.string(), "The model, or the name given in a file."),
    column("score", pa.float64(), "From 0, surely wrong, to 1, surely right."),
    column("reason", pa.string(), "Why, in the reviewer's words."),
)

OPINIONS = table(
    "One row per step that a `review` run looked at.",
    RUN,
    PROBLEM,
    column("source_run", pa.string(), "The run that holds the step."),
    *_OPINION,
)

REVIEWS = table(
    "One row per opinion on a step, under the run that holds the step.",
    ROUND,
    RUN,
    PROBLEM,
    *_OPINION,
)
