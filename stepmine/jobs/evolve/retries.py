"""Training a round's PPM again when it has not beaten chance."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stepmine.schemas.errors import StorageError
from stepmine.schemas.train_specs import TrainSpec
from stepmine.store.models import model_folder, model_name, read_record
from stepmine.store.workspace import Workspace
from stepmine.training.metrics import PairAccuracy, wilson

log = logging.getLogger(__name__)

Record = dict[str, Any]

_SLOWER = 3


@dataclass(frozen=True)
class Try:
    """One training of a round's PPM."""

    start: str
    """The model that it started from."""
    learning_rate: float
    steps: int
    pairs: PairAccuracy | None

    def __str__(self) -> str:
        return f"from {self.start} at a rate of {self.learning_rate:.2g}, to step {self.steps:,}"


def train_ppm(
    store: Workspace,
    spec: TrainSpec,
    round: int,
    retries: int,
    train: Callable[[TrainSpec], Record],
) -> Record:
    """Call `train`, which writes `ppm-N`, until that beats chance or the retries are used up.

    Returns its last record, with every try under `tries`. A failed model moves to `ppm-N.try-K`,
    and those folders are all the state that a later call needs to resume.
    """
    folder = Path(model_folder(store, model_name("reward", round)))
    tries: list[Record] = []
    for number, settings in enumerate(_settings(spec, _last_good(store, spec, round)), start=1):
        aside = folder.with_name(f"{folder.name}.try-{number}")
        if not aside.exists():
            made = train(settings)
            if number > retries or not _worth_retrying(made["validation"]):
                break
            try:
                folder.rename(aside)
            except OSError as error:
                raise StorageError(f"Cannot write {aside}: {error.strerror}") from error
        tries.append(_summary(aside))
        log.warning(
            "%s got %.1f%% of held-out pairs right, which does not beat chance. Starting try %d.",
            *(aside.name, 100 * tries[-1]["validation"]["accuracy"], number + 1),
        )
    return made | {"tries": [*tries, _summary(folder)]}


def read_tries(record: Record) -> tuple[Try, ...]:
    """There are none for a PPM that another team or an earlier release trained."""
    return tuple(
        Try(each["start"], each["learning_rate"], each["steps"], read_pairs(each))
        for each in record.get("tries", ())
    )


def read_pairs(record: Record) -> PairAccuracy | None:
    return PairAccuracy(**record["validation"]) if record["validation"] else None


def _settings(spec: TrainSpec, last_good: str | None) -> Iterator[TrainSpec]:
    yield spec
    if last_good:
        yield (spec := spec.model_copy(update={"model": last_good}))
    while True:
        yield (spec := _slower(spec))


def _slower(spec: TrainSpec) -> TrainSpec:
    """A lower rate for twice as long. `trainer_args` may override either, so it changes too."""
    factors = {"learning_rate": 1 / _SLOWER, "epochs": 2, "num_train_epochs": 2, "max_steps": 2}

    def scaled(settings: Record) -> Record:
        return {key: settings[key] * factors[key] for key in settings.keys() & factors}

    arguments = spec.trainer_args | scaled(spec.trainer_args)
    return spec.model_copy(update=scaled(dict(spec)) | {"trainer_args": arguments})


def _last_good(store: Workspace, spec: TrainSpec, round: int) -> str | None:
    """The newest earlier PPM that beat chance, and held out every problem that this one does."""
    for earlier in range(round - 1, 0, -1):
        record = read_record(folder := model_folder(store, model_name("reward", earlier)))
        pairs = read_pairs(record) if record else None
        if pairs and pairs.beats_chance and record["settings"]["validation"] >= spec.validation:
            return folder
    return None


def _worth_retrying(validation: Record) -> bool:
    """Not if it beat chance, or if so few problems are held out that no model could."""
    if not validation or PairAccuracy(**validation).beats_chance:
        return False
    return wilson(1, validation["problems"])[0] > 0.5


def _summary(folder: Path) -> Record:
    if not (record := read_record(folder)):
        raise StorageError(f"{folder} has lost its record. Delete the folder to train it again.")
    settings = record["settings"] | record["settings"]["trainer_args"]
    start = record["base"]["model"]
    return {
        "start": Path(start).name if Path(start).parent == folder.parent else start,
        "learning_rate": settings["learning_rate"],
        "steps": record["steps"],
        "validation": record["validation"],
    }
