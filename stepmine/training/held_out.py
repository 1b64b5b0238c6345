"""Measuring a reward model that was trained elsewhere on held-out pairs, through its back end."""

import asyncio
import logging
from pathlib import Path

import pyarrow.parquet as pq

from stepmine.models import check_reward, open_reward
from stepmine.schemas.errors import PromptTooLong
from stepmine.schemas.model_specs import RewardSpec
from stepmine.schemas.records import ScoreRequest
from stepmine.training.metrics import PairAccuracy, pair_accuracy

log = logging.getLogger(__name__)

_MOST_PAIRS = 20_000


def measure(spec: RewardSpec, data: Path) -> PairAccuracy | None:
    """Its accuracy on the validation split of a `trl` export of pairs, if there is one."""
    if not (file := data / "validation.parquet").is_file():
        return None
    pairs = pq.read_table(file)[:_MOST_PAIRS].to_pylist()
    margins = asyncio.run(_margins(spec, pairs))
    if unscored := margins.count(None):
        log.warning(
            "%d held-out pairs are too long for %s, and count as ties.", unscored, spec.model
        )
    gaps = [len(pair["chosen"]) - len(pair["rejected"]) for pair in pairs]
    return pair_accuracy([pair["problem_id"] for pair in pairs], [m or 0 for m in margins], gaps)


async def _margins(spec: RewardSpec, pairs: list[dict[str, str]]) -> list[float | None]:
    room = asyncio.Semaphore(spec.batch_size)
    async with open_reward(spec, await check_reward(spec)) as model:

        async def margin(pair: dict[str, str]) -> float | None:
            texts = (pair["prompt"] + pair["chosen"], pair["prompt"] + pair["rejected"])
            try:
                async with room:
                    chosen, rejected = await model.score(ScoreRequest(texts, pair["problem_id"]))
            except PromptTooLong:
                return None
            return chosen - rejected

        return await asyncio.gather(*map(margin, pairs))
