"""What `label` stores, and the view on it."""

import pyarrow as pa

from stepmine.schemas.columns import column, table
from stepmine.schemas.keys import LEAF, PROBLEM, ROUND, RUN, TREE

_COUNTS = pa.list_(pa.int32())
_FOUND = (
    column("first_error", pa.int32(), "The first wrong step, from 0; -1 for none; null: unknown."),
    column("generated_tokens", pa.int64(), "Its share of the tokens that the completer wrote."),
    column("prompt_tokens", pa.int64(), "Its share of the prompt tokens sent."),
    column("completions", pa.float64(), "Its share of the completions."),
    column("reason", pa.string(), "`correct`, `found`, or why it is unknown."),
    column("suspect", pa.int32(), "The likeliest first error, even if that is too unsure."),
    column("confidence", pa.float64(), "The chance that `suspect` is the first error."),
    column("successes", _COUNTS, "For each step, the right completions of the steps before it."),
    column("failures", _COUNTS, "Likewise the wrong ones."),
    column("unusable", _COUNTS, "Likewise those that were cut off, or could not be graded."),
)

BISECTIONS = table(
    "One row per trajectory that a `label` run looked at.",
    RUN,
    PROBLEM,
    column("source_run", pa.string(), "The run that holds the trajectory."),
    TREE,
    LEAF,
    *_FOUND,
    column("text_md5", pa.string(), "The hash of the trajectory's text at that time."),
    column("verdict", pa.string(), "Its verdict at that time."),
    column("graded_against", pa.list_(pa.string()), "The golds at that time."),
    column("settings", pa.string(), "The job's `label` section at that time, as JSON."),
)

FIRST_ERRORS = table(
    "One row per trajectory with a current label, under the run that holds the trajectory.",
    ROUND,
    RUN,
    PROBLEM,
    TREE,
    LEAF,
    *_FOUND,
    column("label_run", pa.string(), "The newest `label` run that knows, or else the newest."),
)
