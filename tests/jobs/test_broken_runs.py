"""A run in which the model did not really try never passes for data."""

import re
import subprocess
import sys

import pytest
import yaml

import stepmine
from stepmine.formats import markers
from stepmine.runs.kinds.generate import Generate
from testbed.completions_server import error
from testbed.rig import all_rows
from tests.support.faulty_server import MARKER_TOKENS, job_for, serving
from tests.support.simulated import import_simulated

RAISES = f"x = 1 / 0\n{markers.END_OF_STEP}"
TOKEN_IDS = {text: token for token, text in MARKER_TOKENS.items()}
ON_TRAINING_SET = {"role": "train"}


def rows(workspace, query):
    with stepmine.connect(workspace=workspace) as connection:
        return connection.sql(query).fetchall()


def statuses(workspace):
    return dict(rows(workspace, "SELECT status, count(*) FROM outcomes GROUP BY ALL"))


def trees(workspace):
    return rows(workspace, "SELECT * FROM nodes ORDER BY ALL")


def only_for(numbers, text):
    """Write `text` for the puzzles with these numbers, and sound steps for the rest."""
    return lambda prompt, sound: text if int(re.search(r"0-(\d+)", prompt)[1]) in numbers else sound


def after(count, text):
    """Write some sound steps, which satisfy the check before the run, and from then on `text`."""
    left = iter(range(count))
    return lambda prompt, sound: text if next(left, None) is None else sound


def unnamed(choice):
    return {key: value for key, value in choice.items() if key != "stop_reason"}


def by_token_id(choice):
    return choice | {"stop_reason": TOKEN_IDS.get(choice["stop_reason"])}


def with_remnant(choice):
    return choice | {"text": choice["text"] + (choice["stop_reason"] or "")[:7]}


def without_markers(prompt, text):
    return re.sub("|".join(markers.MARKERS), "", text)


def context_of_one_step(body):
    if markers.END_OF_STEP in body["prompt"]:
        return error(400, "This model's maximum context length is 90 tokens.")
    return None


def cli(command, job, workspace):
    (file := workspace.with_suffix(".yaml")).write_text(yaml.safe_dump(job))
    arguments = [command, *[file] * (command != "status"), "-w", workspace]
    return subprocess.run(
        [sys.executable, "-m", "stepmine", *arguments], capture_output=True, text=True
    )


BROKEN = {
    "empty": ({"write": lambda *_: ""}, {}, r"malformed: It is empty.*wrote: ''.*policy\.prompt"),
    "prose": ({"write": lambda *_: "It is 5."}, {}, r"does not end in.*It is 5.*policy\.prompt"),
    "prose, no stop named": (
        {"write": lambda *_: "The sum is 5.", "reply": unnamed},
        {},
        r"syntax_error.*The sum is 5",
    ),
    "thinking": ({"write": lambda *_: "<think>" + "Hm. " * 99}, {}, r"<think>.*max_step_tokens"),
    "no markers": ({"write": without_markers}, {}, r"malformed.*# Step 1.*special tokens"),
    "unknown stop token": ({"reply": by_token_id, "detokenizes": False}, {}, "without naming it"),
    "library": (
        {"write": lambda prompt, text: "import pandas\n" + text},
        {},
        r"No module named 'pandas'.*import pandas.*sandbox lacks",
    ),
    "context": ({"intercept": context_of_one_step}, {}, r"context has no room.*shorten the prompt"),
    "budget": ({}, {"token_budget": 5}, r"Raise search\.token_budget"),
    "depth": ({}, {"max_depth": 1}, r"raise search\.max_depth"),
    "comments alone": (
        {"write": lambda *_: f"# Hm.\n{markers.END_OF_STEP}"},
        {},
        "computed nothing",
    ),
    "no box": ({"write": lambda _, text: text.replace("boxed", "bf")}, {}, "with no answer"),
    "nothing runs": ({"write": lambda *_: RAISES}, {}, "ZeroDivisionError"),
    "breaks at once": ({"write": after(1, "!!!!")}, {}, "'!!!!'"),
}


@pytest.mark.parametrize(("quirks", "search", "message"), BROKEN.values(), ids=BROKEN)
def test_a_broken_run_stops_in_its_first_wave_and_says_why(quirks, search, message, tmp_path):
    workspace = import_simulated(tmp_path, 100)
    with serving(**quirks) as server:
        job = job_for(server, search=search, run={"concurrency": 24})
        with pytest.raises(stepmine.StepmineError, match=f"(?s){message}"):
            stepmine.generate(job, workspace=workspace)
    assert "done" not in statuses(workspace)
    assert len(set(re.findall(r"Puzzle \S+", str(server.bodies)))) <= 24


def test_after_a_stop_the_settings_may_change_and_every_problem_is_searched(mined, tmp_path):
    workspace = import_simulated(tmp_path, 24)
    with serving() as server:
        for _ in range(2):
            with pytest.raises(stepmine.StepmineError, match="token_budget"):
                stepmine.generate(job_for(server, search={"token_budget": 5}), workspace=workspace)
        stepmine.generate(job_for(server), workspace=workspace)
    assert trees(workspace) == trees(mined)


def test_a_broken_run_too_small_for_a_wave_fails_too(tmp_path):
    workspace = import_simulated(tmp_path, 2)
    with serving() as server, pytest.raises(stepmine.StepmineError, match="token_budget"):
        stepmine.generate(job_for(server, search={"token_budget": 5}), workspace=workspace)
    assert statuses(workspace) == {"failed": 2}


@pytest.mark.parametrize(
    "reply",
    [unnamed, by_token_id, with_remnant, lambda choice: unnamed(with_remnant(choice))],
    ids=["unnamed", "token id", "remnant", "unnamed remnant"],
)
def test_other_ways_to_report_a_stop_give_the_same_trees(reply, mined, tmp_path):
    workspace = import_simulated(tmp_path, 24)
    with serving(reply=reply) as server:
        stepmine.generate(job_for(server), workspace=workspace)
    assert trees(workspace) == trees(mined)


def test_a_middle_step_that_prints_is_not_taken_for_the_last(tmp_path):
    def printing(prompt, text):
        return text.replace(markers.END_OF_STEP, f"print(0)\n{markers.END_OF_STEP}")

    found = []
    for reply in (None, unnamed):
        workspace = import_simulated(tmp_path / str(len(found)), 6)
        with serving(printing, reply) as server:
            assert stepmine.generate(job_for(server), workspace=workspace).solved
        found.append(all_rows(workspace)["trajectories"])
    assert found[0] == found[1]


@pytest.mark.parametrize("sound_steps", [0, 1], ids=["before the run", "during it"])
def test_one_bad_endpoint_is_taken_out_and_changes_no_row(sound_steps, tmp_path, caplog):
    calm, rough = (import_simulated(tmp_path / name, 60) for name in ("calm", "rough"))
    with serving() as good, serving(after(sound_steps, "!!!!")) as bad:
        stepmine.generate(job_for(good), workspace=calm)
        summary = stepmine.generate(job_for(good, bad, run={"concurrency": 8}), workspace=rough)
    assert (summary.done, summary.failed) == (60, 0)
    assert trees(rough) == trees(calm)
    assert re.search(rf"(?s){bad.url} wrote.*'!!!!'", caplog.text)


def test_an_endpoint_that_breaks_late_stops_the_run(tmp_path):
    workspace = import_simulated(tmp_path, 150)
    with serving(after(900, "!!!!")) as server, pytest.raises(stepmine.StepmineError, match="!!!!"):
        stepmine.generate(job_for(server, run={"concurrency": 4}), workspace=workspace)
    assert statuses(workspace)["done"] > 10
    assert statuses(workspace)["failed"] <= 28
    assert not rows(workspace, "FROM nodes WHERE depth = 1 AND node_id = 1 AND text = '!!!!'")


@pytest.mark.parametrize("concurrency", [1, 256])
def test_code_that_raises_from_a_sound_model_is_a_real_try(concurrency, tmp_path):
    workspace = import_simulated(tmp_path, 50)
    with serving(only_for(range(40), RAISES)) as server:
        job = job_for(server, run={"concurrency": concurrency})
        summary = stepmine.generate(job, workspace=workspace)
    assert (summary.done, summary.failed, summary.drop_cause) == (50, 0, "ZeroDivisionError")
    assert rows(workspace, "SELECT count(*) >= 40 FROM outcomes WHERE difficulty = 'hard'")[0][0]


def test_a_few_hopeless_problems_are_retried_and_cannot_hold_up_a_round(mined, tmp_path):
    workspace = import_simulated(tmp_path, 24)
    with serving(only_for({3, 7}, "I cannot.")) as server:
        first, second = (cli("generate", job_for(server), workspace) for _ in range(2))
        assert (first.returncode, second.returncode) == (1, 0)
        assert "2, 2 of them with nothing usable written" in first.stdout
        assert "2 problems in" in second.stdout
        assert statuses(workspace) == {"done": 22, "failed": 2}
        ((reason,),) = rows(workspace, "SELECT DISTINCT error FROM outcomes WHERE error NOT NULL")
        assert re.match(r"(?s)Nothing usable was written.*malformed.*I cannot\.", reason)
        server.write = None
        assert stepmine.generate(job_for(server), workspace=workspace).this_call.done == 2
    assert trees(workspace) == trees(mined)


def test_many_hopeless_problems_leave_a_round_unfinished(tmp_path):
    workspace = import_simulated(tmp_path, 12)
    with serving(only_for(range(5), "I cannot.")) as server:
        for _ in range(2):
            summary = stepmine.generate(job_for(server), workspace=workspace)
    assert (summary.this_call.hopeless, summary.this_call.unfinished(summary.done)) == (5, 5)


def test_in_an_evaluation_a_sound_model_misses_what_it_cannot_write(tmp_path):
    workspace = import_simulated(tmp_path, 24)
    with serving(only_for({3, 7}, "I cannot.")) as server:
        found = stepmine.evaluate(job_for(server, evaluate=ON_TRAINING_SET), workspace=workspace)
    assert (found.done, found.failed, found.result.problems) == (24, 0, 24)
    assert found.dropped_steps >= 2


@pytest.mark.parametrize("problems", [3, 40])
def test_an_evaluation_of_a_broken_model_gives_no_score(problems, tmp_path):
    workspace = import_simulated(tmp_path, problems)
    with serving(after(1, "!!!!")) as server, pytest.raises(stepmine.StepmineError, match="!!!!"):
        stepmine.evaluate(job_for(server, evaluate=ON_TRAINING_SET), workspace=workspace)
    assert not rows(workspace, "FROM evaluations")


def test_dropped_steps_have_errors_and_their_share_is_shown(tmp_path):
    workspace = import_simulated(tmp_path, 12)

    def sometimes(prompt, text):
        return {0: "", 1: "So.", 2: f"{markers.ANSWER}{text}"}.get(len(text) % 11, text)

    with serving(sometimes) as server:
        said = [cli(name, job_for(server), workspace) for name in ("generate", "status")]
        kinds = "SELECT DISTINCT status FROM nodes WHERE error IS NULL ORDER BY 1"
        assert rows(workspace, kinds) == [("duplicate",), ("ok",)]
        ((dropped, steps),) = rows(workspace, "SELECT count(error), count(parent_id) FROM nodes")
        said.append(cli("estimate", job_for(server), workspace))
    share = f"{dropped:,} of {steps:,} steps ({dropped / steps:.1%}), most often for malformed"
    assert [share in each.stdout for each in said] == [True] * 3, said


def test_a_server_for_chat_alone_is_refused(tmp_path):
    workspace = import_simulated(tmp_path, 2)
    with serving(completes=False) as server:
        with pytest.raises(stepmine.UsageError, match="has no completions API"):
            stepmine.generate(job_for(server), workspace=workspace)
        assert not stepmine.doctor(job_for(server), workspace=workspace).passed


def test_doctor_gets_a_real_step_from_each_endpoint(tmp_path):
    workspace = import_simulated(tmp_path, 2)
    with serving() as good, serving(lambda *_: "!!!!") as bad:
        checks = [
            next(c for c in stepmine.doctor(job, workspace=workspace).checks if c.name == "policy")
            for job in (job_for(good), job_for(good, bad))
        ]
    assert [check.passed for check in checks] == [True, False]
    assert re.search(rf"{good.url} writes a step: .*# Step 1", checks[0].detail)
    assert re.match(rf"(?s){bad.url} wrote no usable step.*'!!!!'", checks[1].detail)


def test_a_bug_in_a_worker_keeps_its_traceback(tmp_path, monkeypatch, caplog):
    async def a_buggy_function(*_):
        raise KeyError("oops")

    monkeypatch.setattr(Generate, "process", a_buggy_function)
    workspace = import_simulated(tmp_path, 2)
    with serving() as server:
        assert stepmine.generate(job_for(server), workspace=workspace).failed == 2
    assert caplog.text.count("in a_buggy_function") == 1
    assert "in a_buggy_function" in rows(workspace, "SELECT error FROM outcomes")[0][0]


def test_a_real_model_that_cannot_follow_the_format_is_stopped(tmp_path):
    overrides = {
        "policy.model": "distilbert/distilgpt2",
        "policy.prompt": "tuned",
        "policy.prompt_file": None,
        "policy.max_step_tokens": 12,
        "search.rollouts": 2,
        "search.candidates": 2,
    }
    with pytest.raises(stepmine.StepmineError, match=r"(?s)distilgpt2 wrote.*truncated.*follow"):
        stepmine.generate("demo", workspace=tmp_path, overrides=overrides)
    assert statuses(tmp_path) == {"failed": 12}
