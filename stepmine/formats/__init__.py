"""Solution formats: the text that a model sees and writes. Nothing else knows a marker."""

from stepmine.formats.protocol import Format, MalformedStep, Written, fault
from stepmine.plugins import Seam

__all__ = ["FORMATS", "LINES", "RSTAR", "Format", "MalformedStep", "Written"]

RSTAR = "rstar"
LINES = "lines"
"""The format of mutual reasoning, and of `evaluate.style: prose`."""

FORMATS = Seam[Format](
    "policy.format",
    Format,
    {
        RSTAR: "stepmine.formats.rstar:Rstar",
        "fenced": "stepmine.formats.fenced:Fenced",
        "tool_calls": "stepmine.formats.tool_calls:ToolCalls",
        "prose": "stepmine.formats.prose:Prose",
        LINES: "stepmine.formats.lines:Lines",
    },
    fault,
)
