"""A user's reward function, in processes of its own."""

import shutil
from pathlib import Path

import psutil
import pytest

import stepmine
from stepmine.schemas.errors import GraderUnavailable
from stepmine.schemas.records import Grade, Problem
from stepmine.tasks.registry import job_task

EXAMPLES = Path(__file__).parents[2] / "examples"
ROWS = ["1 2 3 4", "4 1 2 3", "1 3 2 4", "1 1 1 1"]
SIGNATURE = "def f(data_source, solution_str, ground_truth, extra_info=None):\n"


def puzzler(written, seed, *_):
    return f"<answer>{ROWS[seed % len(ROWS)]}</answer>"


@pytest.fixture
def job(serve, folder):
    verifier = shutil.copy(EXAMPLES / "prime_chain.py", folder.path)
    search = {"unsteered_rollouts": 16, "candidates": 16}
    task = {"verifier": f"{verifier}:compute_score"}
    return {"task": task, "policy": serve(puzzler).model | {"api": "chat"}, "search": search}


@pytest.fixture
def task_of(folder):
    def made(body, signature=SIGNATURE, **settings):
        (folder.path / "f.py").write_text(f"import os, sys, time\n{signature}    {body}\n")
        task = {"verifier": f"{folder.path}/f.py:f"} | settings
        return job_task(stepmine.load_job({"task": task, "policy": {"model": "m"}})).create()

    return made


def test_the_example_has_many_right_answers_and_scores_between(job, folder):
    where = {"workspace": folder.workspace}
    summary = stepmine.generate(job, problems=EXAMPLES / "prime_chain.jsonl", **where)
    assert (summary.done, summary.solved) == (4, 1)
    query = """SELECT t.text[9:15], verdict, round(mean_q, 2) FROM trajectories t
        JOIN problems p USING (problem_id) WHERE p.answer = '{"n": 4}' ORDER BY ALL"""
    assert folder.rows(query) == [
        ("1 1 1 1", "wrong", -1),
        ("1 2 3 4", "correct", 1),
        ("1 3 2 4", "wrong", -0.67),
        ("4 1 2 3", "correct", 1),
    ]
    assert len(folder.rows("FROM sft")) == 2
    assert folder.rows("FROM ppm")
    assert stepmine.regrade(**where).changed_verifiers == ()
    assert len((EXAMPLES / "prime_chain.py").read_text().splitlines()) < 20


def test_a_changed_verifier_is_noticed_and_a_regrade_applies_it(job, folder, caplog):
    where = {"workspace": folder.workspace}
    stepmine.generate(job, problems=EXAMPLES / "prime_chain.jsonl", **where)
    file = folder.path / "prime_chain.py"
    file.write_text(file.read_text().replace("all(primes)", "all(primes) and row[0] == 1"))
    stepmine.generate(job, **where)
    assert "stepmine regrade" in caplog.text
    report = stepmine.regrade(**where)
    assert report.changed_verdicts == {("correct", "wrong"): 1}
    assert report.changed_verifiers == (job["task"]["verifier"],)


def test_the_function_gets_a_verl_row_as_verl_would_give_it(folder, serve):
    (folder.path / "f.py").write_text(
        f"{SIGNATURE}    print('chatter')\n"
        "    is_whole = (data_source, ground_truth, extra_info) == ('digits', [1, '2'], {'k': 3})\n"
        "    return {'score': is_whole and solution_str.startswith('<answer>'), 'acc': 0}"
    )
    row = {
        "data_source": "digits",
        "prompt": [{"role": "user", "content": "Prove that 1 is odd."}],
        "reward_model": {"style": "rule", "ground_truth": [1, "2"]},
        "extra_info": {"k": 3},
    }
    task, file = {"verifier": f"{folder.path}/f.py:f"}, folder.write(row | {"tried": "<answer>"})
    job, where = {"task": task, "policy": serve(puzzler).model}, {"workspace": folder.workspace}
    assert stepmine.generate(job, problems=file, **where).solved == 1
    asked = {"solution": "tried", "format": "prose", "name": "a", "round": 2}
    imported = stepmine.import_solutions(
        file, overrides={"task.verifier": task["verifier"]}, **asked, **where
    )
    assert imported.verdicts == {"correct": 1}
    assert stepmine.regrade(**where).changed_verdicts == {}


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("return 1 / 0", "undecided"),
        ("return None", "undecided"),
        ("return '1'", "undecided"),
        ("return float('nan')", "undecided"),
        ("return {'reward': 1}", "undecided"),
        ("sys.exit(0)", "undecided"),
        ("os._exit(0)", "undecided"),
        ("time.sleep(99)", "timeout"),
    ],
)
async def test_a_failure_is_no_reward_and_the_next_call_works(task_of, body, verdict, caplog):
    before = psutil.Process().children()
    task = task_of(f"if solution_str == 'good': return 1\n    {body}", timeout_seconds=0.3)
    async with task.open():
        assert await task.grade(["gold"], "bad") == verdict
        assert await task.grade(["gold"], "good") == Grade("correct", reward=1)
    assert "gets no reward" in caplog.text
    assert psutil.Process().children() == before


async def test_a_function_that_always_fails_stops_the_grading(task_of):
    async def grade_many():
        for _ in range(100):
            await task.for_problem(Problem("", "", ())).grade(["gold"], "text")

    task = task_of("return ground_truth['n']")
    async with task.open():
        with pytest.raises(GraderUnavailable, match=r"(?s)failed on every solution.*TypeError"):
            await grade_many()


async def test_the_range_and_the_threshold_are_the_users(task_of):
    settings = {"min_score": -1, "max_score": 3, "threshold": 2}
    task = task_of("return float(solution_str)", f"async {SIGNATURE}", **settings)
    async with task.open():
        grades = [await task.grade([""], text) for text in ("-5", "1", "2", "9")]
    assert [(each.verdict, each.reward) for each in grades] == [
        *(("wrong", -1), ("wrong", 0), ("correct", 0.5), ("correct", 1))
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"signature": "def f(solution, truth):\n"}, "must be a function of data_source"),
        ({"signature": "import nowhere\ndef f():\n"}, "line 2: ModuleNotFoundError"),
        ({"name": "math"}, "no other task takes one"),
        ({"verifier": None, "name": "any"}, "needs a verifier"),
        ({"threshold": 2}, "no more than max_score"),
    ],
)
def test_bad_settings_are_named(task_of, arguments, message):
    with pytest.raises(stepmine.UsageError, match=message):
        task_of("return 1", **arguments)


async def test_a_worker_that_is_slow_to_load_says_so(task_of, monkeypatch):
    monkeypatch.setattr("stepmine.tasks.verifier.pool._START_SECONDS", 0)
    task = task_of("return 1")
    async with task.open():
        with pytest.raises(GraderUnavailable, match="it took too long"):
            await task.grade(["gold"], "text")
