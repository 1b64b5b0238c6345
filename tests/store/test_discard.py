"""Throwing a run away, and bringing it back."""

import json
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest

import stepmine
from stepmine import StepmineError, UsageError
from stepmine.store.discarded import discard
from stepmine.store.launches import Launch
from stepmine.store.workspace import Workspace
from tests.support.commands import cli
from tests.support.simulated import simulated_job

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-1"


def files(workspace, *, without=("readers", "commit_index", "import-trees.lock")):
    return {
        str(path.relative_to(workspace)): path.read_bytes()
        for path in workspace.rglob("*")
        if path.is_file() and path.relative_to(workspace).parts[0] not in without
    }


def counts(workspace):
    query = "SELECT run, count(*) AS n FROM nodes GROUP BY run"
    return {row["run"]: row["n"] for row in stepmine.sql(query, workspace=workspace).to_pylist()}


@pytest.fixture
def search(simulated_server):
    def generate(workspace, name=None, **changes):
        overrides = {"run.limit": 3, "search.rollouts": 2} | changes
        job = simulated_job(simulated_server)
        return stepmine.generate(job, workspace=workspace, overrides=overrides, name=name)

    return generate


def test_a_run_goes_with_its_reviews_and_comes_back_byte_for_byte(mined_copy, search, tmp_path):
    search(mined_copy, "other")
    query = "SELECT run, problem_id, tree, leaf_id, -1 AS first_error FROM sft LIMIT 1"
    (row,) = stepmine.sql(query, workspace=mined_copy).to_pylist()
    (file := tmp_path / "opinions.jsonl").write_text(json.dumps(row))
    stepmine.review(file=file, workspace=mined_copy)
    stepmine.audit(run="round-1", workspace=mined_copy, size=2, out=tmp_path / "sheet.csv")
    before = files(mined_copy)

    gone = cli("runs", "discard", "round-1", "-w", mined_copy).stdout
    assert "Moved round-1 (with review-round-1-file)" in gone
    listed = stepmine.list_runs(workspace=mined_copy)
    assert [each.run for each in listed.runs] == ["round-1-other"]
    assert [each.run for each in listed.discarded] == ["round-1"]
    assert not list(mined_copy.glob("audits/*/*/*"))
    assert stepmine.repair(workspace=mined_copy).damaged == ()
    assert list(counts(mined_copy)) == ["round-1-other"]

    assert "Restored round-1" in cli("runs", "restore", "round-1", "-w", mined_copy).stdout
    assert files(mined_copy) == before


def test_the_name_is_free_again_and_two_runs_are_never_mixed(mined_copy, search):
    old = counts(mined_copy)
    stepmine.discard_run("round-1", workspace=mined_copy)
    assert search(mined_copy, seed=5).done == 3
    with pytest.raises(UsageError, match="has a new run round-1"):
        stepmine.restore_run("round-1", workspace=mined_copy)
    assert stepmine.discard_run("round-1", workspace=mined_copy).copy == 2
    with pytest.raises(UsageError, match="no copy 3"):
        stepmine.restore_run("round-1", workspace=mined_copy, copy=3)
    stepmine.restore_run("round-1", workspace=mined_copy, copy=1)
    assert counts(mined_copy) == old


@pytest.mark.parametrize("moved", [0, 1, 3, 6])
def test_a_kill_never_shows_part_of_a_run(mined_copy, caplog, moved):
    whole, before, move = counts(mined_copy), files(mined_copy), Workspace.move

    def killed(command):
        calls = iter(range(moved))

        def move_or_die(*arguments):
            if next(calls, None) is None:
                raise KeyboardInterrupt
            move(*arguments)

        with patch.object(Workspace, "move", move_or_die), pytest.raises(KeyboardInterrupt):
            command("round-1", workspace=mined_copy)

    killed(stepmine.discard_run)
    assert counts(mined_copy) == {}
    assert len(stepmine.list_runs(workspace=mined_copy).runs) == (moved == 0)
    assert stepmine.discard_run("round-1", workspace=mined_copy).copy == 1
    killed(stepmine.restore_run)
    assert counts(mined_copy) == {}
    if moved % 2:
        stepmine.repair(workspace=mined_copy)
    else:
        stepmine.restore_run("round-1", workspace=mined_copy)
    assert (counts(mined_copy), files(mined_copy)) == (whole, before)
    assert not caplog.records


def test_a_mover_that_stalls_does_not_take_away_a_run_that_is_back(mined_copy):
    before, move, stalls = files(mined_copy), Workspace.move, iter([True])

    def move_and_stall(*arguments):
        move(*arguments)
        if next(stalls, False):
            stepmine.restore_run("round-1", workspace=mined_copy)

    with patch.object(Workspace, "move", move_and_stall):
        discard(Workspace.open(mined_copy), 1, "round-1")
    assert files(mined_copy) == before


def test_damaged_and_uncommitted_files_go_too(mined_copy, search):
    next(mined_copy.glob("pairs/*/*")).write_bytes(b"broken")
    next(mined_copy.glob("commits/round=1/*")).unlink()
    stepmine.discard_run("round-1", workspace=mined_copy)
    assert not list(mined_copy.glob("*/round=1/*.parquet"))
    assert search(mined_copy).done == 3


def test_a_running_run_and_a_thinned_trash_are_refused(mined_copy):
    launch = Launch.create(Workspace.open(mined_copy), 1, "round-1", 24)
    with pytest.raises(UsageError, match="round-1 is running"):
        stepmine.discard_run("round-1", workspace=mined_copy)
    launch.delete()
    gone = stepmine.discard_run("round-1", workspace=mined_copy)
    next(Path(gone.folder).glob("nodes/*/*")).unlink()
    with pytest.raises(StepmineError, match="cannot be restored whole"):
        stepmine.restore_run("round-1", workspace=mined_copy)
    assert counts(mined_copy) == {}


def test_a_released_workspaces_run_goes_and_returns(tmp_path):
    workspace = shutil.copytree(FIXTURE, tmp_path / "old")
    before = counts(workspace)
    stepmine.discard_run("round-1", workspace=workspace)
    assert counts(workspace) == {run: n for run, n in before.items() if run != "round-1"}
    stepmine.restore_run("round-1", workspace=workspace)
    assert counts(workspace) == before
