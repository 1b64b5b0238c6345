"""Grade a JSON Lines file of golds and predictions."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TextIO

from stepmine.concurrency import outside_event_loop
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.tasks.math.predictions import grade_predictions


@dataclass(frozen=True)
class GradeResult:
    rows: int
    verdicts: Mapping[str, int]
    """How many rows got each verdict, the most common first."""


def grade(
    file: Location, *, out: TextIO | None = None, workspace: Location = DEFAULT_WORKSPACE
) -> GradeResult:
    """Write each row of `file` to `out` (standard output by default), in order, plus `verdict`.

    `file` is JSON Lines with `gold` and `predicted`: a path, a URI, or "-" for standard input. A
    list of golds means any one of them. Rows are written as they are graded, so the ones before a
    malformed line are out when UsageError is raised. `workspace` is not used.
    """
    counts = outside_event_loop(lambda: grade_predictions(os.fspath(file), out or sys.stdout))
    return GradeResult(counts.total(), dict(counts.most_common()))
