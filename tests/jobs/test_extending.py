"""A user's own format, task and strategy, from a file or a module."""

import hashlib
import json
import shutil
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml
from aiohttp import web

import stepmine
from stepmine.runs.preflight import preflight
from testbed.completions_server import CompletionsServer, on_a_thread
from testbed.rig import all_rows, dask_cluster
from tests.support.simulated import import_simulated, simulated_job

EXAMPLES = Path(__file__).parents[2] / "examples"
STRATEGY, TASK = "independent_rollouts.py:IndependentRollouts", "estimation.py:Estimation"
NUMBERED = "numbered_steps.py:NumberedSteps"

FORMAT = """
from stepmine import Action, Format, MalformedStep, Step

class Arrows(Format):
    tuned_prompt = "Q: {question}\\n"
    stop = ("\\n",)
    markers = ("=>",)

    def parse(self, completion, after):
        if after is Action.RUN:
            return Step(Action.ANSWER, completion.text, is_last=True)
        if not completion.text.startswith(">>> "):
            raise MalformedStep("It lacks the prompt.")
        return Step(Action.RUN, code=completion.text[4:] + "\\n")

    def render(self, step, after):
        return step.reasoning or f">>> {step.code}=> {step.output}\\n"

    def read(self, action, text):
        code, _, output = text[4:].partition("=> ")
        is_code = action is Action.RUN
        return Step(action, code=code, output=output.strip()) if is_code else Step(action, text)
"""


def rows(workspace, query):
    with stepmine.connect(workspace=workspace) as connection:
        return connection.sql(query).fetchall()


@pytest.fixture
def job_file(simulated_server, tmp_path):
    """A job that names the examples beside it."""
    folder = shutil.copytree(EXAMPLES, tmp_path / "my job")
    job = simulated_job(simulated_server, search={"strategy": STRATEGY}, task={"name": TASK})
    (folder / "job.yaml").write_text(yaml.safe_dump(job | {"run": {"shard_size": 4}}))
    return folder / "job.yaml"


def test_the_examples_run_on_two_worker_processes(job_file, tmp_path):
    workspace = import_simulated(tmp_path, 24)
    summary = stepmine.generate(job_file, workspace=workspace, overrides={"run.processes": 2})
    assert (summary.done, summary.failed) == (24, 0)
    judged = rows(
        workspace,
        "SELECT DISTINCT t.answer = p.answer, verdict, "
        "abs(t.answer::DOUBLE - p.answer::DOUBLE) <= 0.05 * abs(p.answer::DOUBLE) "
        "FROM trajectories t JOIN problems p USING (problem_id) ORDER BY ALL",
    )
    assert judged == [(False, "correct", True), (False, "wrong", False), (True, "correct", True)]
    assert not rows(workspace, "FROM outcomes WHERE pass_samples <> rollouts")
    stopped = "SELECT DISTINCT difficulty FROM outcomes WHERE rollouts < 6"
    assert rows(workspace, stopped) == [("medium",)]

    before = all_rows(workspace)
    assert stepmine.regrade(workspace=workspace).changed_verdicts == {}
    assert all_rows(workspace) == before


@pytest.mark.parametrize("name", [STRATEGY, TASK, NUMBERED])
def test_the_manual_shows_each_example_as_it_is(name):
    code = (EXAMPLES / name.partition(":")[0]).read_text().split('"""\n\n', 1)[1]
    assert code in (EXAMPLES.parent / "docs/extending.md").read_text()


def test_a_file_travels_to_workers_that_cannot_see_it(job_file, tmp_path):
    local, remote = (import_simulated(tmp_path / name, 8) for name in ("local", "remote"))
    stepmine.generate(job_file, workspace=local)
    job, find = stepmine.load_job(job_file), preflight

    def remove_the_files(*arguments):
        shutil.rmtree(job_file.parent)
        return find(*arguments)

    with dask_cluster(1) as cluster, pytest.MonkeyPatch.context() as patch:
        patch.setattr("stepmine.runs.launch.preflight", remove_the_files)
        stepmine.generate(job, workspace=remote, beam_options=cluster.flags)
    assert all_rows(remote) == all_rows(local)


def test_a_run_is_known_by_its_codes_hash_and_not_its_path(job_file, tmp_path):
    workspace, task = import_simulated(tmp_path, 3), job_file.with_name("estimation.py")
    stepmine.generate(job_file, workspace=workspace, overrides={"run.limit": 1})
    manifest = json.loads((workspace / "manifests/round=1/round-1.json").read_text())
    assert hashlib.sha256(task.read_bytes()).hexdigest() in manifest["code"]["task.name"]
    moved = shutil.copytree(job_file.parent, tmp_path / "moved") / "job.yaml"
    assert stepmine.generate(moved, workspace=workspace).done == 3
    task.write_text(task.read_text().replace("0.05", "1e9"))
    with pytest.raises(stepmine.UsageError, match=r"task\.name: Estimation \(sha256"):
        stepmine.generate(job_file, workspace=workspace)
    assert set(stepmine.regrade(workspace=workspace).changed_verdicts) == {("wrong", "correct")}


def test_a_task_judges_golds_at_import(tmp_path):
    (file := tmp_path / "rows.csv").write_text("question,answer\nHow far?,1200\nHow big?,2 \\pi\n")
    report = stepmine.import_problems(file, workspace=tmp_path / "w", task=f"{EXAMPLES}/{TASK}")
    assert (report.added, report.files[0].rejected) == (1, {"bad_gold": 1})


def test_a_format_from_a_module_is_searched_exported_and_shown(tmp_path, monkeypatch):
    def write(body):
        printed = body["prompt"].partition("=> ")[2].strip()
        code = [">>> print(6 * 7)", ">>> print(6 + 7)", "Hm."][body["seed"] % 3]
        choice = {"text": rf"So \boxed{{{printed}}}." if printed else code, "finish_reason": "stop"}
        return web.json_response({"choices": [choice]})

    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "arrow_format.py").write_text(FORMAT)
    (file := tmp_path / "rows.csv").write_text("question,answer\nSix times seven?,42\n")
    workspace = tmp_path / "w"
    with on_a_thread(CompletionsServer(intercept=write)) as server:
        job = {"policy": server.model | {"format": "arrow_format:Arrows"}}
        assert stepmine.generate(job, workspace=workspace, problems=file).pairs
    assert rows(workspace, "SELECT DISTINCT error FROM nodes WHERE error NOT NULL") == [
        ("It lacks the prompt.",)
    ]
    stepmine.export("sft", format="trl", out=tmp_path / "sft", workspace=workspace, validation=0)
    (example,) = pq.read_table(tmp_path / "sft/train.parquet").to_pylist()
    assert example["prompt"] == "Q: Six times seven?\n"
    assert example["completion"] == ">>> print(6 * 7)\n=> 42\nSo \\boxed{42}."
    assert json.loads((tmp_path / "sft/manifest.json").read_text())["markers"] == ["=>"]
    stepmine.write_report(workspace=workspace, out=tmp_path / "report.html")
    assert '"code":"print(6 * 7)"' in (tmp_path / "report.html").read_text()
    before = all_rows(workspace)
    stepmine.regrade(workspace=workspace)
    assert all_rows(workspace) == before


def write_numbered(body):
    written = body["prompt"].partition("seven?\n")[2]
    total = written.split()[-1] if written else [42, 13][body["seed"] % 2]
    text = f"Answer: {total}" if written else f"1. It makes {total}"
    return web.json_response({"choices": [{"text": text, "finish_reason": "stop"}]})


def test_a_format_in_words_makes_pairs_and_is_found_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "job"))
    (file := tmp_path / "rows.csv").write_text("question,answer\nSix times seven?,42\n")
    workspace, own = tmp_path / "w", tmp_path / "job/numbered_steps.py"
    with on_a_thread(CompletionsServer(intercept=write_numbered)) as server:
        job = {"policy": server.model | {"format": NUMBERED}}
        stepmine.generate(job, workspace=workspace, problems=file)
        own.write_text((source := own.read_text()).replace("Action.TEXT", "Action.STEP"))
        with pytest.raises(stepmine.UsageError, match="the action TEXT, not STEP"):
            stepmine.generate(job, workspace=tmp_path / "other", problems=file)
    steps = rows(workspace, "SELECT chosen, rejected FROM ppm WHERE kind = 'step'")
    assert steps == [("1. It makes 42\n", "1. It makes 13\n")]
    monkeypatch.chdir(tmp_path)
    export = partial(stepmine.export, "sft", format="trl", workspace=workspace, validation=0)
    with pytest.raises(stepmine.UsageError, match="has changed since it made round-1"):
        export(out="sft")
    own.write_text(source)
    assert export(out="sft").rows == {"train": 1}


@pytest.mark.parametrize(
    ("key", "source", "message"),
    [
        ("search.strategy", None, "No such file"),
        ("search.strategy", "class Other: pass", r"own\.py defines no Own"),
        ("task.name", "x = 1\nx / 0", "line 2: ZeroDivisionError"),
        ("task.name", "import stepmine\nclass Own(stepmine.Task): pass", "abstract.*answer"),
        ("policy.format", "class Own: pass", r"lacks .*parse.*stepmine\.Format"),
        ("policy.format", f"{FORMAT}class Own(Arrows): stop = 'Step'", "tuples of strings"),
        ("policy.format", f"{FORMAT}class Own(Arrows): tuned_prompt = 'Q'", "exactly once"),
    ],
)
def test_a_faulty_class_is_refused_before_any_request(key, source, message, tmp_path):
    if source:
        (tmp_path / "own.py").write_text(source)
    job = {"policy": {"backend": "server", "url": "http://127.0.0.1:1/v1", "model": "m"}}
    with pytest.raises(stepmine.UsageError, match=f"{key} .*{message}"):
        stepmine.generate(
            job, workspace=import_simulated(tmp_path, 1), overrides={key: f"{tmp_path}/own.py:Own"}
        )


def test_a_misspelt_name_is_told_the_right_ones():
    with pytest.raises(stepmine.UsageError, match="Use adaptive, paper, mutual, or a class"):
        stepmine.load_job("demo", ["search.strategy=adaptiv"])
