"""How many of a sample's rows are sound, by the answers that have come back."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stepmine.curation.parameters import literal
from stepmine.curation.views import Connection, quote
from stepmine.reviewing.accuracy import Share
from stepmine.reviewing.file_review import FILE
from stepmine.reviewing.samples import Sample, SampledRow
from stepmine.reviewing.steps import first_error
from stepmine.schemas.records import Row

SOUND = "sound"
WRONG_CALLED_RIGHT = "wrong_called_right"
RIGHT_CALLED_WRONG = "right_called_wrong"

_SCORES = """
SELECT problem_id, tree, node_id, min(score) FROM reviews
WHERE run = {run} AND list_contains({problems}, problem_id) AND {whose} GROUP BY ALL
"""


@dataclass(frozen=True)
class Soundness:
    name: str
    recipe: str
    parameters: Mapping[str, Any]
    """Those that differ from the recipe's defaults."""
    seed: int
    population: int
    """How many rows the sample was drawn from."""
    rows: Sequence[Row]
    """Each sampled row's keys, and its `verdict`: `sound`, `wrong_called_right`,
    `right_called_wrong`, or None while any of its solutions has no answer."""

    def count(self, verdict: str | None) -> int:
        return sum(row["verdict"] == verdict for row in self.rows)

    @property
    def sound(self) -> Share | None:
        """Of the rows that have an answer."""
        return Share.of(self.count(SOUND), len(self.rows) - self.count(None))


def soundness(connection: Connection, sample: Sample, reviewers: Sequence[str]) -> Soundness:
    """By the named reviewers, or else by all files: a model may have seen only some of the rows."""
    problems = sorted({row.keys["problem_id"] for row in sample.rows})
    whose = f"list_has_any({literal(list(reviewers))}, [reviewer, review_run])"
    query = _SCORES.format(
        run=quote(sample.run),
        problems=literal(problems),
        whose=whose if reviewers else f"kind = {quote(FILE)}",
    )
    scores: dict[tuple[str, int], dict[int, float]] = defaultdict(dict)
    for problem_id, tree, node_id, score in connection.sql(query).fetchall():
        scores[problem_id, tree][node_id] = score
    rows = [
        row.keys | {"verdict": _verdict(row, scores[row.keys["problem_id"], row.keys["tree"]])}
        for row in sample.rows
    ]
    drawn = sample.name, sample.recipe, sample.parameters, sample.seed, sample.population
    return Soundness(*drawn, rows)


def _verdict(row: SampledRow, scores: Mapping[int, float]) -> str | None:
    errors = ((claim, first_error(claim.steps, scores)) for claim in row.claims)
    found = [(claim, error) for claim, error in errors if error is not None]
    if len(found) < len(row.claims):
        return None
    if any(claim.calls_wrong_right(error) for claim, error in found):
        return WRONG_CALLED_RIGHT
    return RIGHT_CALLED_WRONG if any(c.calls_right_wrong(e) for c, e in found) else SOUND
