"""What a user can do about each way in which a reviewer fails."""

from stepmine.schemas.records import Row
from stepmine.schemas.review_tables import Failure

_SAMPLE_CHARS = 200
_STRONGER = "Use a model that follows instructions better, or tell it more in reviewer.prompt_file."
REMEDIES = {
    Failure.NO_VERDICT: f"The reply did not end in a verdict. {_STRONGER}",
    Failure.OUT_OF_RANGE: f"It named a step that it was not asked about. {_STRONGER}",
    Failure.CUT_OFF: "The reply was cut off. Raise reviewer.max_tokens or the model's context; "
    "if it repeats itself, raise reviewer.temperature.",
    Failure.TOO_LONG: "The solution does not fit the model's context. Serve it with a longer one.",
    Failure.SERVER_ERROR: "The server refused the request, or kept failing on it. See its log.",
    Failure.HOLDS_VERDICT: "The solution spells a verdict of its own, and was not sent. Read it.",
}


def explain(opinion: Row) -> str:
    """A failure's cause and remedy, with the end of what was written."""
    text = opinion["reason"] or ""
    sample = f"\nIt ends: {'...' * (len(text) > _SAMPLE_CHARS)}{text[-_SAMPLE_CHARS:]!r}"
    return f"{opinion['failure']}: {REMEDIES[opinion['failure']]}{sample * bool(text)}"
