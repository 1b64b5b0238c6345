"""A process reward model as a reviewer."""

from collections.abc import Sequence
from dataclasses import dataclass

from more_itertools import takewhile_inclusive

from stepmine.formats import Format
from stepmine.models import Calibration
from stepmine.reviewing.steps import Review
from stepmine.schemas.errors import UsageError
from stepmine.schemas.model_specs import RewardSpec
from stepmine.schemas.protocols import RewardModel
from stepmine.schemas.review_tables import RIGHT, Failure
from stepmine.search.scoring import set_priors
from stepmine.search.tree import Node, Tree

_NO_CHANCES = {
    "ppm": "a preference model, whose score only ranks a step among its siblings",
    "orm": "an outcome model, which scores whole solutions",
    "q": "a value model, whose score is low for a right step of a hard problem",
}


@dataclass(frozen=True)
class StepScorer:
    model: RewardModel
    format: Format
    affinity: str

    async def review(self, tree: Tree, steps: Sequence[Node], start: int, seed: int) -> Review:
        asked = steps[start:]
        for node in asked:
            node.prior = None  # A guided search left its own there.
        await set_priors(tree, asked, self.model, self.format, self.affinity)
        chances = (None if node.prior is None else (1 + node.prior) / 2 for node in asked)
        scores = list(takewhile_inclusive(lambda each: (each or 0) >= RIGHT, chances))
        if None in scores:
            return Review(failure=Failure.TOO_LONG)
        return Review([score for score in scores if score is not None])


def require_chances(spec: RewardSpec, calibration: Calibration) -> None:
    """Refuse a reward model whose score is not a step's chance of being right."""
    if what := _NO_CHANCES.get(calibration.objective):
        raise UsageError(
            f"{spec.model} is taken for {what}. No threshold on it tells right steps from wrong. "
            "Name a process reward model, as `stepmine train reward --objective prm` makes; if "
            "this is one, set reviewer.objective to prm."
        )
    if calibration.beats_chance is False and not spec.even_if_poor:
        raise UsageError(
            f"{spec.model} was not shown to beat chance on held-out examples, and its reviews "
            "would veto sound rows. To use it all the same, set reviewer.even_if_poor."
        )
