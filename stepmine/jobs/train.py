"""Training a policy or a reward model on a workspace's examples."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stepmine.jobs.export import export
from stepmine.jobs.job_file import Overrides, validated
from stepmine.schemas.errors import UsageError
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.schemas.train_specs import ProberTrainSpec, TrainSpec
from stepmine.store.workspace import Workspace
from stepmine.training.fine_tune import fine_tune
from stepmine.training.lineage import SPECS
from stepmine.training.train_prober import train_prober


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
    if kind not in SPECS:
        raise UsageError(f"There is no {kind} to train. Name policy, reward or prober.")
    spec = validated(SPECS[kind], {"model": model}, overrides, "The training")
    return Trained(*fine_tune(kind, spec, workspace, round, data, out, export_examples))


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
