"""Training a prober on a run of drafts."""

import json
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np
import pyarrow as pa

from stepmine import __version__
from stepmine.curation.staging import require_unused, staged_export
from stepmine.curation.views import named_errors, open_tables
from stepmine.schemas.errors import UsageError
from stepmine.schemas.locations import Location
from stepmine.schemas.problem_tables import TRAINABLE
from stepmine.schemas.train_specs import ProberTrainSpec
from stepmine.store.manifests import read_manifests
from stepmine.store.models import RECORD, model_name, own_folder, read_record
from stepmine.store.workspace import Workspace

_FEWEST = 10
"""Correct drafts, and others."""

_DRAFTS = f"""
WITH usable AS (
    SELECT problem_id, family_id FROM outcomes JOIN problems USING (problem_id)
    ANTI JOIN (FROM trajectories WHERE run = $run AND verdict IN ('timeout', 'bad_gold'))
        USING (problem_id)
    WHERE run = $run AND {TRAINABLE} AND list_sort(graded_against) = list_sort(answers)
    ORDER BY problem_id LIMIT $most
)
SELECT family_id, states, coalesce(verdict = 'correct', false) AS correct
FROM states JOIN usable USING (problem_id) LEFT JOIN trajectories USING (run, problem_id, tree)
WHERE run = $run ORDER BY problem_id, tree
"""


def train_prober(
    store: Workspace, spec: ProberTrainSpec, round: int | None, out: Location | None
) -> tuple[str, Mapping[str, Any]]:
    """Returns its folder and its record. A prober of the same drafts and settings is kept."""
    if find_spec("torch") is None:
        raise UsageError("Training a prober needs torch. Run `pip install 'stepmine[torch]'`.")
    manifest = _drafts_run(store, spec.run, round)
    folder = own_folder(store, model_name("prober", manifest["round"]), out)
    read = ("problems", "outcomes", "trajectories", "states")
    with open_tables(store, manifest["round"], verify=read) as connection, named_errors():
        values = {"run": manifest["run"], "most": spec.max_problems}
        rows = connection.sql(_DRAFTS, params=values).to_arrow_table()
    correct = np.array(rows["correct"].to_pylist(), dtype=bool).reshape(-1, 2)
    record = {
        "kind": "prober",
        "round": manifest["round"],
        "tap": manifest["tap"],
        "settings": spec.model_dump(mode="json") | {"run": manifest["run"]},
        "examples": {"drafts": correct.size, "correct": int(correct.sum())},
    }
    if (saved := read_record(folder)) | record == saved:
        return str(folder), saved
    require_unused(folder)
    _check_enough(rows, correct, spec)

    from stepmine.training.prober import Drafts, fit

    shape = len(correct), 2, len(manifest["tap"]["layers"]), -1
    states = np.concatenate([chunk.flatten().to_numpy() for chunk in rows["states"].chunks])
    drafts = Drafts(rows["family_id"].to_pylist()[::2], states.reshape(shape), correct)
    with staged_export(folder, overwrite=False) as staged:
        record |= fit(drafts, spec, staged) | {"stepmine_version": __version__}
        (staged / RECORD).write_text(json.dumps(record, indent=1) + "\n")
    return str(folder), record


def _drafts_run(store: Workspace, name: str | None, round: int | None) -> dict[str, Any]:
    """The run of that name, or else the newest."""
    runs = [each for each in read_manifests(store) if each["kind"] == "drafts"]
    wanted = [
        each
        for each in runs
        if round in (None, each["round"])
        and name in (None, each["run"], each["run"].removeprefix("drafts-"))
    ]
    if not wanted:
        known = ", ".join(f"{each['run']} (round {each['round']})" for each in runs)
        raise UsageError(
            f"There are no such drafts. The workspace has {known}."
            if runs
            else "The workspace has no drafts. Make some with `stepmine draft JOB`."
        )
    return max(wanted, key=lambda each: (each["round"], each["created"]))


def _check_enough(rows: pa.Table, correct: np.ndarray, spec: ProberTrainSpec) -> None:
    families = len(rows["family_id"].unique())
    if min(correct.sum(), (~correct).sum()) < _FEWEST or families < spec.folds:
        raise UsageError(
            f"A prober needs {_FEWEST} correct drafts and {_FEWEST} others, from {spec.folds} "
            f"problems or more. There are {correct.sum()} and {(~correct).sum()}, from {families}. "
            "Draft more problems, or if golds have changed run `stepmine regrade`."
        )
