"""The whole job: Beam, a policy over HTTP or a real model, the sandbox, the grader and Parquet."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pyarrow.parquet as pq
import pytest

import stepmine
from stepmine.pipelines.graph import SearchShard
from stepmine.runs.kinds.generate import Generate
from stepmine.schemas.errors import SandboxUnavailable
from stepmine.schemas.result_tables import TREE_TABLES
from testbed.replay import replay
from testbed.rig import all_rows
from testbed.simulation.engine import Costs
from testbed.simulation.server import serving
from tests.support.simulated import import_simulated, simulated_job


def rows(workspace, query):
    with stepmine.connect(workspace=workspace) as connection:
        return connection.sql(query).fetchall()


def add_problems(workspace, questions, **options):
    file = workspace.parent / "more.jsonl"
    file.write_text("".join(json.dumps({"question": q, "answer": "1"}) + "\n" for q in questions))
    stepmine.import_problems(file, workspace=workspace, **options)


def test_every_problem_has_one_outcome_and_the_round_yields_examples(mined):
    assert rows(mined, "SELECT problem_id, 'done', 1, 'round-1' FROM problems ORDER BY 1") == rows(
        mined, "SELECT problem_id, status, round, run FROM outcomes ORDER BY 1"
    )
    assert rows(mined, "SELECT DISTINCT verdict FROM sft") == [("correct",)]
    assert rows(mined, "SELECT DISTINCT kind FROM ppm ORDER BY 1") == [("final",), ("step",)]
    assert rows(mined, "SELECT DISTINCT pass_samples FROM outcomes") == [(3,)]
    assert not rows(
        mined,
        "FROM trajectories t JOIN problems p USING (problem_id) "
        "WHERE (t.answer = p.answer) <> (verdict = 'correct')",
    )


async def test_every_trajectory_prints_its_stored_output(mined):
    count, different = await replay(mined)
    assert count > 50
    assert different == []


def test_files_read_the_same_without_stepmine(mined):
    viewed = all_rows(mined)
    for table in TREE_TABLES:
        expected = viewed[table]
        query = f"SELECT round, * EXCLUDE (round) FROM '{mined}/{table}/*/*.parquet' ORDER BY ALL"
        assert duckdb.connect().sql(query).fetchall() == expected
        assert len(pq.read_table(mined / table)) == len(expected)


def test_rows_do_not_depend_on_how_the_work_is_divided(mined, simulated_server, tmp_path):
    workspace = import_simulated(tmp_path, 24)
    for task, run in enumerate(
        [{"shard_size": 1, "concurrency": 2}, {"processes": 2, "shard_size": 3}]
    ):
        job = simulated_job(simulated_server, run=run | {"task": task, "tasks": 2})
        assert 0 < stepmine.generate(job, workspace=workspace).this_call.done < 24
    assert all_rows(workspace) == all_rows(mined)


def test_dofns_run_off_the_main_thread(simulated_server, tmp_path, monkeypatch):
    threads, process = set(), SearchShard.process

    def recording(self, shard):
        threads.add(threading.current_thread())
        process(self, shard)

    monkeypatch.setattr(SearchShard, "process", recording)
    job = simulated_job(simulated_server, search={"strategy": "paper", "answer": "output"})
    summary = stepmine.generate(job, workspace=import_simulated(tmp_path, 4))
    assert summary.solved > 0
    assert threads
    assert threading.main_thread() not in threads


def test_running_again_does_only_what_is_missing(mined_copy, simulated_server):
    job, before = simulated_job(simulated_server), all_rows(mined_copy)
    requests = simulated_server.stats()["requests"]
    assert stepmine.generate(job, workspace=mined_copy).this_call.problems == 0
    assert simulated_server.stats()["requests"] == requests

    import_simulated(mined_copy.parent, 3, seed=5)
    summary = stepmine.generate(job, workspace=mined_copy)
    assert (summary.this_call.done, summary.done) == (3, 27)
    assert all(row in all_rows(mined_copy)["outcomes"] for row in before["outcomes"][:2])


def test_a_failed_problem_is_a_row_and_alone_is_retried(
    mined, simulated_server, tmp_path, monkeypatch
):
    workspace, job = import_simulated(tmp_path, 24), simulated_job(simulated_server)
    solve = Generate.process

    async def flaky(self, problem, tools):
        if problem.question.startswith(("Puzzle 0-3.", "Puzzle 0-7.")):
            raise SandboxUnavailable("The sandbox is gone.")
        return await solve(self, problem, tools)

    with monkeypatch.context() as patch:
        patch.setattr(Generate, "process", flaky)
        summary = stepmine.generate(job, workspace=workspace)
    assert (summary.done, summary.failed) == (22, 2)
    assert rows(workspace, "SELECT DISTINCT error FROM outcomes WHERE status = 'failed'") == [
        ("The sandbox is gone.",)
    ]
    assert stepmine.generate(job, workspace=workspace).this_call.problems == 2
    assert all_rows(workspace) == all_rows(mined)
    assert len(pq.read_table(workspace / "outcomes")) == 24


def test_a_job_whose_problems_mostly_fail_stops_early(simulated_server, tmp_path):
    workspace = import_simulated(tmp_path, 1)
    add_problems(workspace, [f"The server refuses question {n}." for n in range(500)])
    job = simulated_job(simulated_server, run={"concurrency": 8})
    with pytest.raises(stepmine.StepmineError, match=r"Most problems are failing.*no simulated"):
        stepmine.generate(job, workspace=workspace)
    assert 16 <= rows(workspace, "SELECT count(*) FROM outcomes")[0][0] < 40


def test_problems_that_always_fail_cannot_keep_a_round_from_ending(simulated_server, tmp_path):
    workspace = tmp_path / "workspace"
    add_problems(workspace, [f"The server refuses question {n}." for n in range(30)])
    job = simulated_job(simulated_server, run={"concurrency": 1})
    with pytest.raises(stepmine.StepmineError, match="Most problems are failing"):
        stepmine.generate(job, workspace=workspace)
    assert stepmine.generate(job, workspace=workspace).this_call.failed == 30


def test_a_resume_with_another_grader_says_to_regrade(
    mined_copy, simulated_server, monkeypatch, caplog
):
    monkeypatch.setattr("stepmine.tasks.registry.GRADER_VERSION", "next")
    stepmine.generate(simulated_job(simulated_server), workspace=mined_copy)
    assert "stepmine regrade --round 1" in caplog.text


def test_a_lasting_outage_stops_the_job_and_fails_no_problem(tmp_path):
    workspace = import_simulated(tmp_path, 40)
    server_life = serving(costs=Costs(slots=2, decode_token=0.001))
    server = server_life.__enter__()
    job = simulated_job(server, policy={"outage_seconds": 1}, run={"concurrency": 2})

    def end_server(progress):
        if progress.done:
            server_life.__exit__(None, None, None)

    with pytest.raises(stepmine.StepmineError, match=rf"(?s){server.port}.*resume"):
        stepmine.generate(job, workspace=workspace, on_progress=end_server)
    assert rows(workspace, "SELECT DISTINCT status FROM outcomes") == [("done",)]


def test_resume_refuses_changed_settings_and_names_them(mined_copy, simulated_server, tmp_path):
    job = simulated_job(
        simulated_server, seed=1, search={"rollouts": 7}, policy={"prompt": "bootstrap"}
    )
    with pytest.raises(stepmine.UsageError) as refusal:
        stepmine.generate(job, workspace=mined_copy)
    assert str(refusal.value).splitlines()[1:4] == [
        "  seed: 0, now 1",
        "  search.rollouts: 6, now 7",
        "  prompt: its text differs",
    ]
    assert (
        stepmine.generate(job | {"round": 2, "run": {"limit": 1}}, workspace=mined_copy).done == 1
    )


def test_settings_may_change_while_nothing_has_been_made(simulated_server, tmp_path):
    workspace = tmp_path / "workspace"
    add_problems(workspace, ["The server refuses this."])
    assert stepmine.generate(simulated_job(simulated_server), workspace=workspace).failed == 1
    assert (
        stepmine.generate(simulated_job(simulated_server, seed=1), workspace=workspace).failed == 1
    )


def test_two_runs_at_once_leave_one_set_of_rows(mined, simulated_server, tmp_path):
    workspace = import_simulated(tmp_path, 24)
    jobs = [simulated_job(simulated_server, run={"shard_size": size}) for size in (3, 5)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda job: stepmine.generate(job, workspace=workspace), jobs))
    expected = all_rows(mined)
    assert all_rows(workspace) == expected
    for table in TREE_TABLES:
        assert len(pq.read_table(workspace / table)) == len(expected[table])


def test_evaluation_problems_are_never_searched(simulated_server, tmp_path):
    workspace = import_simulated(tmp_path, 3)
    (question,) = rows(workspace, "SELECT question FROM problems LIMIT 1")[0]
    add_problems(workspace, [question, "An unrelated question of the test set?"], role="eval")
    summary = stepmine.generate(simulated_job(simulated_server), workspace=workspace)
    assert (summary.done, summary.failed) == (2, 0)


def test_no_secret_reaches_the_workspace(simulated_server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hush-key")
    workspace = import_simulated(tmp_path, 1)
    policy = {"url": simulated_server.url + "?token=hush-url"}
    assert stepmine.generate(
        simulated_job(simulated_server, policy=policy), workspace=workspace
    ).done
    assert simulated_server.url in (workspace / "manifests/round=1/round-1.json").read_text()
    assert not [path for path in workspace.rglob("*.*") if b"hush" in path.read_bytes()]


async def test_the_demo_with_a_real_model(tmp_path):
    overrides = {
        "policy.model": "HuggingFaceTB/SmolLM2-135M-Instruct",
        "policy.temperature": 0.3,
        "search.rollouts": 2,
        "search.candidates": 2,
        "run.limit": 3,
    }
    summary = stepmine.generate("demo", workspace=tmp_path, overrides=overrides)
    assert (summary.done, summary.failed) == (3, 0)
    assert summary.this_call.cached_tokens > summary.prompt_tokens / 2
    count, different = await replay(tmp_path)
    assert (count > 0, different) == (True, [])


def test_a_run_waits_for_a_server_that_is_still_loading(tmp_path, caplog):
    workspace = import_simulated(tmp_path, 2)
    with serving() as earlier:
        job = simulated_job(earlier)
    with pytest.raises(stepmine.StepmineError, match="is down"):
        stepmine.generate(job, workspace=workspace, overrides=["policy.startup_seconds=0"])
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(stepmine.generate, job, workspace=workspace)
        while not (run.done() or "No policy server answers yet" in caplog.text):
            time.sleep(0.05)
        with serving(port=earlier.port):
            assert run.result().done == 2
