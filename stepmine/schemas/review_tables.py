"""What `review` stores, and the views on it."""

from enum import StrEnum

import pyarrow as pa

from stepmine.schemas.columns import column, table
from stepmine.schemas.keys import LEAF, PROBLEM, ROUND, RUN, TREE

RIGHT = 0.5
"""The least score of a step that counts as right. `reviews.sql` has it too."""


class Failure(StrEnum):
    """Why a reviewer gave no verdict on a solution."""

    NO_VERDICT = "no_verdict"  # The reply does not end in one.
    CUT_OFF = "cut_off"
    OUT_OF_RANGE = "out_of_range"  # It names a step that it was not asked about.
    TOO_LONG = "too_long"
    SERVER_ERROR = "server_error"
    HOLDS_VERDICT = "holds_verdict"  # The solution has a verdict's form in it, and was not sent.


_REVIEWER = column("reviewer", pa.string(), "The model, or the name given with a file.")
_REVIEW_RUN = column("review_run", pa.string(), "The run that stored the opinion.")
_OPINION = (
    TREE,
    column("node_id", pa.int32(), "The step."),
    column("step", pa.int32(), "Its place in the solution, from 1. Thinking is not counted."),
    _REVIEWER,
    column("kind", pa.string(), "`critic`, `reward` or `file`."),
    column("score", pa.float64(), "From 0, surely wrong, to 1, surely right. Under 0.5 is wrong."),
    column("reason", pa.string(), "The reviewer's words, at the last step that they speak of."),
)

OPINIONS = table(
    "One row per opinion of a `review` run, and one with no score for each solution it failed on.",
    RUN,
    PROBLEM,
    column("source_run", pa.string(), "The run that holds the step."),
    *_OPINION,
    column("path_md5", pa.string(), "A hash of the steps so far. If they change, the row is void."),
    column("asked_id", pa.int32(), "The last step of the solution that the reviewer was shown."),
    column("failure", pa.string(), f"Why there is no score: `{'`, `'.join(Failure)}`."),
    column("prompt_tokens", pa.int64(), "Those of a critic's request, in the row with `reason`."),
    column("generated_tokens", pa.int64(), "Likewise."),
)

REVIEWS = table(
    "One row per opinion on a step, under the run that holds the step.",
    ROUND,
    RUN,
    PROBLEM,
    *_OPINION,
    _REVIEW_RUN,
)

REVIEWED = table(
    "One row per trajectory and `review` run that has an opinion on any of its steps.",
    ROUND,
    RUN,
    PROBLEM,
    TREE,
    LEAF,
    _REVIEW_RUN,
    _REVIEWER,
    column("first_error", pa.int32(), "The first wrong step, from 0; -1 for none; null: unknown."),
)
