"""Training a policy or a reward model on a workspace's examples."""

import fcntl
import json
import logging
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from stepmine import __version__
from stepmine.concurrency import wait_for
from stepmine.curation.staging import MANIFEST, require_unused, sha256
from stepmine.jobs.export import export
from stepmine.jobs.job_file import Overrides, validated
from stepmine.models.hub import check_model, fingerprint
from stepmine.problems.contamination import Matcher, held_out_matcher
from stepmine.problems.sources import Source, find_sources
from stepmine.schemas.errors import StorageError, UsageError
from stepmine.schemas.identity import Identity, changed, identity
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.schemas.model_specs import PolicySpec
from stepmine.schemas.train_specs import ProberTrainSpec, RewardTrainSpec, TrainSpec
from stepmine.store.attempts import read_attempts
from stepmine.store.manifests import holds_data
from stepmine.store.models import OWN_NAME, RECORD, model_folder, model_name, own_folder
from stepmine.store.problem_store import verified_snapshot
from stepmine.store.workspace import Workspace
from stepmine.training import prm800k, process
from stepmine.training.request import TrainRequest
from stepmine.training.train_prober import train_prober

log = logging.getLogger(__name__)

_SPECS = {"policy": TrainSpec, "reward": RewardTrainSpec}


@dataclass(frozen=True)
class Trained:
    folder: str
    record: Mapping[str, Any]
    """As in the folder's `stepmine_model.json`: settings, data and validation figures."""


def train(
    kind: str,
    *,
    workspace: Location = DEFAULT_WORKSPACE,
    round: int | None = None,
    model: str | None = None,
    data: Location | None = None,
    out: Location | None = None,
    overrides: Overrides = (),
) -> Trained:
    """Train a `policy` or a `reward` model on the best examples up to a round, by default the last.

    `model` is where training starts; a reward model starts from the round's policy by default.
    `data` is a `trl` export to take instead, or for a reward model files in PRM800K's layout. A
    `prober` takes neither, and learns from a round's drafts. The folder appears when it is whole.
    The same call again resumes from the last checkpoint, or returns the finished model.
    """
    if kind == "prober":
        if model or data:
            raise UsageError(
                "A prober learns from the workspace's drafts, and takes no model or data."
            )
        settings = validated(ProberTrainSpec, {}, overrides, "The training")
        return Trained(*train_prober(Workspace.open(workspace), settings, round, out))
    if kind not in _SPECS:
        raise UsageError(f"There is no {kind} to train. Name policy, reward or prober.")
    spec = validated(_SPECS[kind], {"model": model}, overrides, "The training")
    require_trainer(spec)
    store = None if data and out and spec.model else Workspace.open(workspace)
    round = round or (_last_round(store) if store else None)
    if round is None and data is None:
        raise UsageError("The workspace has no examples. Make some with `stepmine generate`.")
    name = spec.objective if isinstance(spec, RewardTrainSpec) else kind
    folder = own_folder(store, model_name(name, round or 1), out)
    rated = _rated_files(spec, data)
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
    if not (folder / RECORD).is_file():
        with _work_folder(folder) as work:
            if data is None:
                assert store is not None
                data = work / "data"
                export_examples(spec, store, round, data)
            record["data"] = _describe(Path(data), rated)
            if rated and isinstance(spec, RewardTrainSpec):
                data = work / "data"
                wait_for(prm800k.convert(rated, spec, _held_out(workspace), data))
            _forget_other_checkpoints(work, record)
            order = TrainRequest(kind, spec, base, Path(data).absolute(), work, record)
            process.call("stepmine.training.fit:fit", order, launcher=_launcher(spec))
            order.model.rename(folder)
    elif data is not None:
        record["data"] = _describe(Path(data), rated)
    saved = json.loads((folder / RECORD).read_bytes())
    if keys := _changes(saved, record):
        raise UsageError(
            f"{folder} holds a model that was trained with another {' and '.join(keys)}. "
            "Delete it, or name a new folder with --out."
        )
    return Trained(str(folder), saved)


def require_trainer(spec: TrainSpec) -> None:
    for package in ("torch", "trl", *(["peft"] if spec.lora_rank else [])):
        if find_spec(package) is None:
            raise UsageError(f"Training needs {package}. Run `pip install 'stepmine[train]'`.")


def export_examples(spec: TrainSpec, store: Workspace, round: int | None, out: Location) -> None:
    export(
        spec.recipe,
        format="trl",
        out=out,
        workspace=store.uri(),
        up_to_round=round,
        parameters=spec.parameters,
        validation=spec.validation,
        overwrite=True,
    )


def _last_round(store: Workspace) -> int | None:
    rounds = [each.round for each in read_attempts(store) if holds_data(each.round, each.run)]
    return max(rounds, default=None)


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
        work.mkdir(parents=True, exist_ok=True)
        with (work / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(f"Another process is training {folder}.") from None
            except OSError:
                log.debug("%s is on a file system with no locks.", work)
            yield work
            shutil.rmtree(work)
    except OSError as error:
        raise StorageError(f"Cannot write {error.filename or work}: {error.strerror}") from error


def _rated_files(spec: TrainSpec, data: Location | None) -> list[Source]:
    """The files, if `data` is no export and so must be in PRM800K's layout."""
    if data is None or not isinstance(spec, RewardTrainSpec) or os.path.isdir(data):
        return []
    return find_sources([data])


def _held_out(workspace: Location) -> Matcher:
    """The evaluation questions of the workspace, if there is one."""
    try:
        store = Workspace.open(workspace)
    except UsageError:
        return Matcher(())
    verified_snapshot(store, ["held_out"])
    return held_out_matcher(store)


def _describe(data: Path, rated: Sequence[Source]) -> dict[str, Any]:
    """The checksums of the files, and all that an export's manifest knows of their origin."""
    checksums = {path.name: sha256(path) for path in sorted(data.glob("*.parquet"))}
    for source in rated:
        with source.fetched() as path:
            checksums[os.path.basename(source.name)] = sha256(path)
    if not checksums:
        raise UsageError(f"{data} holds no export. Make one with `stepmine export --format trl`.")
    return {"sha256": checksums, "manifest": _checked_manifest(data, checksums)}


def _checked_manifest(data: Path, checksums: Mapping[str, str]) -> dict[str, Any] | None:
    """An export's manifest, if it has one. Raises unless the data files are as it lists them."""
    if not (path := data / MANIFEST).is_file():
        return None
    remedy = f"Export it again; or, if you changed the data on purpose, delete {path}."
    try:
        manifest = dict(json.loads(path.read_bytes()))
        listed = {name: file["sha256"] for name, file in manifest.get("files", {}).items()}
    except (AttributeError, KeyError, OSError, TypeError, ValueError):
        raise StorageError(f"{path} is damaged. {remedy}") from None
    for name, expected in listed.items():
        if name.endswith(".parquet") and checksums.get(name) != expected:
            fault = "is damaged: it fails its checksum" if name in checksums else "is missing"
            raise StorageError(f"{data / name} {fault}. {remedy}")
    return manifest


def _forget_other_checkpoints(work: Path, record: dict[str, Any]) -> None:
    note, keys = work / "started.json", []
    with suppress(OSError, ValueError):
        keys = _changes(json.loads(note.read_bytes()), record)
    if keys and any(work.glob("checkpoint-*")):
        raise UsageError(
            f"{work} holds checkpoints made with another {' and '.join(keys)}. "
            "Restore that to resume, or delete the folder to start anew."
        )
    note.write_text(json.dumps(record))


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    def facts(record: Mapping[str, Any]) -> Identity:
        own = identity(_SPECS[record["kind"]], record["settings"], resuming=True)
        data = {"data set": record["data"]["sha256"]} if "data" in record else {}
        return own | data | {"kind": record["kind"]}

    return changed(facts(old), facts(new)) + ["base model"] * (
        not _same_base(old["base"], new["base"])
    )


def _same_base(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """A Hub model is known by its name and commit; a folder by its weights, wherever it lies."""
    if old["revision"] or new["revision"]:
        return bool((old["model"], old["revision"]) == (new["model"], new["revision"]))
    # The first release recorded only the folder. If that has moved, its name is all there is.
    if weights := old.get("weights") or fingerprint(old["model"]):
        return bool(weights == new["weights"])
    return Path(old["model"]).name == Path(new["model"]).name


def _launcher(spec: TrainSpec) -> list[str]:
    """accelerate, for several processes. Its own config file chooses among DDP, FSDP and others."""
    import torch

    gpus = torch.cuda.device_count()  # This takes no GPU memory.
    processes = spec.processes or gpus
    if processes <= 1 and gpus <= 1:
        return []
    if not gpus:  # accelerate starts processes on CPUs only through MPI.
        local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        return ["torch.distributed.run", f"--nproc-per-node={processes}", *local]
    only_one = ["--gpu_ids=0"] if processes == 1 else []
    return ["accelerate.commands.launch", f"--num_processes={processes}", *only_one]
