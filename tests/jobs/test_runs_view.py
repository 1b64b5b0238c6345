"""The `runs` view."""

import shutil
from pathlib import Path

import pytest

import stepmine
from tests.support.simulated import import_simulated, simulated_job

FIXTURES = Path(__file__).parents[1] / "fixtures"


def runs(workspace, columns):
    with stepmine.connect(workspace=workspace) as connection:
        return connection.sql(f"SELECT {columns} FROM runs ORDER BY ALL").fetchall()


def test_a_run_is_running_then_unfinished_then_finished(simulated_server, tmp_path):
    workspace, job = import_simulated(tmp_path, 6), simulated_job(simulated_server)
    seen, columns = [], "round, run, kind, model, state, problems"
    stepmine.generate(
        job,
        workspace=workspace,
        overrides={"run.tasks": 2},
        on_progress=lambda _: seen.extend(runs(workspace, "state")),
    )
    assert set(seen) == {("running",)}
    assert runs(workspace, columns) == [(1, "round-1", "generate", "simulated", "unfinished", 6)]
    stepmine.generate(job, workspace=workspace)
    stepmine.evaluate(job, workspace=workspace, overrides=["evaluate={role: train, name: x}"])
    assert runs(workspace, "run, kind, state, done") == [
        ("evaluate-x", "evaluate", "finished", 6),
        ("round-1", "generate", "finished", 6),
    ]


@pytest.mark.parametrize(
    ("fixture", "expected"),
    [
        ("format-1", [("generate", "rstar", "math", "unknown", 5)]),
        (
            "format-1-chosen",
            [
                ("consensus", "lines", "math", "unknown", 1),
                ("evaluate", "lines", "math", "unknown", 2),
            ],
        ),
    ],
)
def test_runs_of_the_first_release_have_their_kinds(fixture, expected, tmp_path):
    workspace = shutil.copytree(FIXTURES / fixture, tmp_path / "workspace")
    assert runs(workspace, "kind, format, task, state, problems") == expected
