"""From a request to a model's folder: its examples, its checkpoints and its trainer's process."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stepmine import __version__
from stepmine.concurrency import wait_for
from stepmine.curation.staging import require_unused
from stepmine.models.hub import check_model, fingerprint
from stepmine.problems.contamination import Matcher, held_out_matcher
from stepmine.problems.sources import find_sources
from stepmine.schemas.errors import StorageError, UsageError
from stepmine.schemas.locations import Location
from stepmine.schemas.model_specs import PolicySpec
from stepmine.schemas.train_specs import RewardTrainSpec, TrainSpec
from stepmine.store.index import read_entries
from stepmine.store.locks import locked
from stepmine.store.manifests import holds_data, imported_runs
from stepmine.store.models import OWN_NAME, model_folder, model_name, own_folder, read_record
from stepmine.store.problem_store import verified_snapshot
from stepmine.store.workspace import Workspace
from stepmine.training import prm800k, process
from stepmine.training.hardware import check_hardware, process_count
from stepmine.training.lineage import changes, describe_data
from stepmine.training.request import TrainRequest


def fine_tune(
    kind: str,
    spec: TrainSpec,
    workspace: Location,
    round: int | None,
    data: Location | None,
    out: Location | None,
    export: Callable[[TrainSpec, Workspace, int | None, Location], None],
) -> tuple[str, dict[str, Any]]:
    """Returns the model's folder and its record. With no `data`, `export` writes the examples."""
    process.require_trainer(spec)
    store = None if data and out and spec.model else Workspace.open(workspace)
    if store and not round:
        round = _last_round(store)
    if round is None and data is None:
        raise UsageError("The workspace has no examples. Make some with `stepmine generate`.")
    name = spec.objective if isinstance(spec, RewardTrainSpec) else kind
    folder = own_folder(store, model_name(name, round or 1), out)
    # A reward model's data that is no export must be in PRM800K's layout.
    rated = find_sources([data]) if data and kind == "reward" and not os.path.isdir(data) else []
    base = PolicySpec(model=_base(kind, spec, store, round))
    record = {
        "stepmine_version": __version__,
        "kind": kind,
        "round": round,
        "base": {
            "model": base.model,
            "revision": check_model(base).revision,
            "weights": fingerprint(base.model),
        },
        "settings": spec.model_dump(mode="json"),
    }
    if data is not None:
        record["data"] = describe_data(Path(data), rated)
    if saved := read_record(folder):
        if differing := changes(saved, record):
            raise UsageError(
                f"{folder} holds a model that was trained with another {differing}. "
                "Delete it, or name a new folder with --out."
            )
        return str(folder), saved
    check_hardware(spec, base)
    with _work_folder(folder) as work:
        examples = work / "data" if data is None or rated else Path(data).absolute()
        if store and data is None:
            export(spec, store, round, examples)
            record["data"] = describe_data(examples, [])
        elif rated and isinstance(spec, RewardTrainSpec):
            wait_for(prm800k.convert(rated, spec, _held_out(workspace), examples))
        _refuse_other_checkpoints(work, record)
        request = TrainRequest(kind, spec, base, examples, work, record)
        if (processes := process_count(spec)) > 1:  # Or the others would time out waiting for one.
            process.call("stepmine.training.examples:tokenize", request)
        process.call("stepmine.training.fit:fit", request, processes=processes)
        request.model.rename(folder)
    return str(folder), read_record(folder)


def _last_round(store: Workspace) -> int | None:
    """The last that has trees for recipes to read, searched or imported."""
    runs, imported = {(each.round, each.run) for each in read_entries(store)}, imported_runs(store)
    return max((run[0] for run in runs if holds_data(*run) or run in imported), default=None)


def _base(kind: str, spec: TrainSpec, store: Workspace | None, round: int | None) -> str:
    if spec.model is None and kind == "policy":
        raise UsageError("Name the base model to fine-tune, as in --model Qwen/Qwen2.5-Math-7B.")
    name = spec.model or model_name("policy", round or 1)
    if not (store and OWN_NAME.fullmatch(name)) or os.path.isdir(name):
        return name
    if not os.path.isdir(folder := model_folder(store, name)):
        raise UsageError(
            f"Training starts from {name}, but {folder} does not exist.\n"
            "Train it with `stepmine train policy`, or name another with --model."
        )
    return folder


@contextmanager
def _work_folder(folder: Path) -> Iterator[Path]:
    """A folder for checkpoints, kept until the model is whole, and for one trainer at a time."""
    require_unused(folder)
    work = folder.with_name(f"{folder.name}.unfinished")
    try:
        with locked(work / "lock", if_busy=f"Another process is training {folder}."):
            yield work
            shutil.rmtree(work)
    except OSError as error:
        raise StorageError(f"Cannot write {error.filename or work}: {error.strerror}") from error


def _held_out(workspace: Location) -> Matcher:
    """The evaluation questions of the workspace, if there is one."""
    try:
        store = Workspace.open(workspace)
    except UsageError:
        return Matcher(())
    verified_snapshot(store, ["held_out"])
    return held_out_matcher(store)


def _refuse_other_checkpoints(work: Path, record: dict[str, Any]) -> None:
    started = read_record(work, "started.json")
    if started and any(work.glob("checkpoint-*")) and (differing := changes(started, record)):
        raise UsageError(
            f"{work} holds checkpoints made with another {differing}. "
            "Restore that to resume, or delete the folder to start anew."
        )
    (work / "started.json").write_text(json.dumps(record))
