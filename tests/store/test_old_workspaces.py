"""A workspace of each released format opens whole. The fixtures are never written again.

The simulated policy made their trees, with the job below.
"""

import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import stepmine
from stepmine.schemas.columns import FORMAT_VERSION
from testbed.rig import all_rows
from tests.support.simulated import import_simulated, simulated_job

FIXTURES = Path(__file__).parents[1] / "fixtures"
ROWS = {
    "problems": 6, "rejects": 1, "outcomes": 5, "nodes": 129, "trajectories": 20, "pairs": 14,
    "sft": 6, "ppm": 10,
}  # fmt: skip


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def workspace(request, tmp_path):
    return shutil.copytree(FIXTURES / f"format-{request.param}", tmp_path / "workspace")


def test_every_row_is_there_and_can_be_used(workspace, tmp_path):
    assert {view: len(stepmine.sql(f"FROM {view}", workspace=workspace)) for view in ROWS} == ROWS
    assert stepmine.repair(workspace=workspace).damaged == ()
    exported = stepmine.export("ppm", format="trl", out=tmp_path / "pairs", workspace=workspace)
    assert sum(exported.rows.values()) == ROWS["ppm"]
    stepmine.write_report(workspace=workspace, out=tmp_path / "report.html")
    assert "Puzzle 0-" in (tmp_path / "report.html").read_text()
    regraded = stepmine.regrade(workspace=workspace)
    assert (regraded.trajectories, regraded.changed_verdicts) == (ROWS["trajectories"], {})


def test_its_solutions_are_uncorroborated_until_a_regrade_compares_them(workspace):
    query = "FROM trajectories WHERE verdict = 'correct' AND 'uncorroborated' NOT IN flags"
    assert len(stepmine.sql(query, workspace=workspace)) == 0
    stepmine.regrade(workspace=workspace)
    assert len(stepmine.sql(query, workspace=workspace)) > 0


def test_its_round_resumes(workspace, simulated_server):
    import_simulated(workspace.parent, 6)  # Four of these are there already.
    summary = stepmine.generate(simulated_job(simulated_server), workspace=workspace)
    assert (summary.this_call.done, summary.done, summary.failed) == (2, 6, 1)


def test_runs_that_chose_their_answers_open_whole(tmp_path):
    """An evaluation and a consensus run, both with passages, by the simulated talker."""
    workspace = shutil.copytree(FIXTURES / "format-1-chosen", tmp_path / "workspace")
    counts = {
        "ballots": 11, "choices": 21, "curves": 60, "retrievals": 3, "accuracy": 30,
        "evaluations": 1, "consensus": 1,
    }  # fmt: skip
    before = all_rows(workspace)
    assert {
        view: len(stepmine.sql(f"FROM {view}", workspace=workspace)) for view in counts
    } == counts
    stepmine.regrade(workspace=workspace)
    assert all_rows(workspace) == before
    asked = {"label_sources": "consensus"}
    stepmine.export(
        "sft", format="trl", out=tmp_path / "sft", workspace=workspace, parameters=asked
    )
    assert pq.read_table(tmp_path / "sft/train.parquet")["prompt"][0].as_py().count("Passage:") == 1
    assert stepmine.write_report(workspace=workspace, out=tmp_path / "report.html").evaluations == 1
