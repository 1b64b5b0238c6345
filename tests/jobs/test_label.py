"""`label` as a whole job, on imported and generated trees."""

import json
import random
import shutil
from collections import Counter
from itertools import product

import pytest
from aiohttp import web
from typer.testing import CliRunner

import stepmine
from stepmine.cli import app
from testbed.chat_server import ChatServer, calling, multiplier, shown
from testbed.completions_server import error, on_a_thread
from testbed.rig import all_rows
from testbed.simulation import world
from testbed.simulation.completer import World, first_error, import_written, serving
from tests.support.recordings import write_rows
from tests.support.simulated import simulated_job

RUN = "solutions-sums"
WORLD = World(steps=(4, 8), solve_rates=(0.4, 0.7))
LABELS = """
SELECT question, steps, f.* FROM first_errors f JOIN problems USING (problem_id)
JOIN trajectories USING (round, run, problem_id, tree, leaf_id) ORDER BY problem_id, leaf_id
"""


def rows(workspace, query=LABELS):
    return stepmine.sql(query, workspace=workspace).to_pylist()


def label(server, workspace, run=RUN, name=None, **overrides):
    overrides = {key.replace("__", "."): value for key, value in overrides.items()}
    job = {"policy": server.model}
    return stepmine.label(job, run=run, workspace=workspace, name=name, overrides=overrides)


@pytest.fixture(scope="module")
def server():
    with serving(WORLD) as server:
        yield server


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    return import_written(tmp_path_factory.mktemp("sums"), WORLD, problems=12, each=3)


@pytest.fixture(scope="module")
def labelled(server, imported, tmp_path_factory):
    workspace = shutil.copytree(imported, tmp_path_factory.mktemp("labelled") / "workspace")
    before = server.completions
    return workspace, label(server, workspace), server.completions - before


@pytest.fixture
def fresh(imported, tmp_path):
    return shutil.copytree(imported, tmp_path / "workspace")


@pytest.fixture
def finished(labelled, tmp_path):
    return shutil.copytree(labelled[0], tmp_path / "workspace")


def test_first_errors_are_found_and_all_that_was_spent_is_accounted_for(labelled):
    workspace, summary, drawn = labelled
    found = rows(workspace)
    assert len(found) == len(rows(workspace, "FROM trajectories")) == 36
    wrong = [row for row in found if first_error(row["question"], row["steps"]) >= 0]
    hits = sum(row["first_error"] == first_error(row["question"], row["steps"]) for row in wrong)
    assert hits >= 0.85 * len(wrong) > 8
    assert all(len(row["successes"]) == len(row["steps"]) for row in wrong)
    right = {(r["first_error"], r["generated_tokens"]) for r in found if r not in wrong}
    assert right == {(-1, 0)}
    assert summary.completions == drawn - 1  # One tried the server.
    for name in ("generated_tokens", "prompt_tokens"):
        assert sum(row[name] for row in found) == getattr(summary, name) > 0
    query = f"SELECT kind, state FROM runs WHERE run = '{summary.run}'"
    assert rows(workspace, query) == [{"kind": "label", "state": "finished"}]


def test_labels_keep_ppm_from_rejecting_the_right_steps_before_an_error(server, tmp_path):
    rng, lines = random.Random(0), []
    for problem, way in product(map(WORLD.problem, "abcdefghijkl"), range(9001, 9005)):
        first, *rest = WORLD.solution(problem["question"], rng)
        lines.append(problem | {"steps": [f"Way {way}. {first}", *rest]})  # They part at once.
    file, workspace = write_rows(tmp_path / "ways.jsonl", *lines), tmp_path / "workspace"
    options = {"solution": "steps", "format": "prose", "name": "sums"}
    stepmine.import_solutions(file, workspace=workspace, **options)

    def rejected_steps_are_wrong():
        query = """SELECT question, any_value(steps[:list_position(node_ids, rejected_id)]) AS steps
            FROM ppm JOIN trajectories USING (problem_id) WHERE kind = 'step'
            AND list_contains(node_ids, rejected_id) GROUP BY question, chosen_id, rejected_id"""
        return Counter(
            first_error(row["question"], row["steps"]) >= 0 for row in rows(workspace, query)
        )

    before = rejected_steps_are_wrong()
    label(server, workspace)
    after = rejected_steps_are_wrong()
    assert after[False] < before[False] / 4
    assert after[True] >= 0.75 * before[True] > 0


def test_it_resumes_on_another_server_and_a_pilot_is_no_label(server, fresh, labelled):
    pilot = stepmine.estimate({"policy": server.model}, run=RUN, workspace=fresh, sample=5)
    assert (pilot.problems, pilot.sampled, rows(fresh)) == (12, 5, [])
    assert pilot.generated_tokens.low < labelled[1].generated_tokens < pilot.generated_tokens.high
    assert label(server, fresh, run__limit=5, run__concurrency=1).done == 5
    with serving(WORLD) as other:
        assert label(other, fresh).this_call.problems == 7
    assert rows(fresh) == rows(labelled[0])


def test_new_solutions_are_labelled_and_earlier_evidence_is_kept(server, finished, labelled):
    import_written(finished.parent, WORLD, problems=13, each=4)
    before = server.completions
    summary = label(server, finished)
    assert (summary.run, summary.done) == (labelled[1].run, 13)
    assert summary.completions == labelled[1].completions + server.completions - before - 1
    found = {(row["problem_id"], row["leaf_id"]): row for row in rows(finished)}
    assert len(found) == 52
    for old in (row for row in rows(labelled[0]) if row["failures"]):
        new = found[old["problem_id"], old["leaf_id"]]
        assert all(map(int.__le__, old["failures"], new["failures"]))
    assert label(server, finished).this_call.problems == 0


def test_a_changed_gold_hides_its_labels_until_they_are_made_again(server, finished, caplog):
    question, file = rows(finished)[0]["question"], finished.parent / "gold.jsonl"
    file.write_text(json.dumps({"question": question, "answer": "1"}))
    stepmine.import_problems(file, workspace=finished, update_golds=True)
    assert label(server, finished).this_call.problems == 0
    assert "stepmine regrade" in caplog.text
    stepmine.regrade(workspace=finished)
    assert len(rows(finished)) == 33
    assert label(server, finished).this_call.problems == 1
    own = [(r["first_error"], r["reason"]) for r in rows(finished) if r["question"] == question]
    assert own == [(None, "unsolved")] * 3


def test_the_newest_run_that_knows_gives_the_label(server, finished, labelled):
    assert label(server, finished, name="brief", label__completions=6).run == "label-brief"
    known = rows(finished, "FROM bisections WHERE run = 'label-brief' AND first_error IS NOT NULL")
    runs = [row["label_run"] for row in rows(finished) if row["first_error"] is not None]
    assert len(rows(finished)) == 36
    assert runs.count("label-brief") == len(known) < len(runs)
    with pytest.raises(stepmine.UsageError, match="seed: 0, now 7"):
        label(server, finished, name="brief", seed=7)


def test_a_larger_budget_goes_on_from_the_evidence_so_far(server, fresh):
    before = server.completions
    brief = label(server, fresh, label__completions=3, run__limit=4)
    longer = label(server, fresh, run__limit=4)
    assert (longer.run, longer.completions) == (brief.run, server.completions - before - 2)
    assert longer.reasons["found"] > brief.reasons.get("found", 0)


@pytest.mark.parametrize("lost", ["commits", "nodes", "outcomes"])
def test_labels_outlive_the_loss_of_a_file_beside_them(finished, labelled, lost):
    (stored,) = finished.glob("bisections/*/*")
    next(finished.glob(f"{lost}/*/{stored.stem}.*")).unlink()
    assert not stepmine.repair(workspace=finished).dropped
    assert rows(finished) == rows(labelled[0])
    assert not rows(finished, "FROM runs WHERE done < 12")


def test_a_broken_server_gives_no_label_and_a_later_call_does_the_work(fresh, labelled):
    def refusing(body):
        return error(400, "No.") if "makes" in body["prompt"] else None

    def rambling(body):
        choices = [{"index": i, "text": "So", "finish_reason": "length"} for i in range(body["n"])]
        return web.json_response({"choices": choices}) if len(server.bodies) > first + 2 else None

    with serving(WORLD, intercept=refusing) as server:
        assert label(server, fresh).failed
        first, server.intercept = len(server.bodies), rambling
        with pytest.raises(stepmine.StepmineError, match=r"raise policy.max_step_tokens"):
            label(server, fresh)
        assert {row["reason"] for row in rows(fresh)} <= {"correct"}
        server.intercept = lambda body: None
        assert not label(server, fresh).failed
    assert rows(fresh) == rows(labelled[0])


def test_generated_programs_are_labelled_and_the_round_is_left_alone(mined_copy, simulated_server):
    before = all_rows(mined_copy)
    job = simulated_job(
        simulated_server, run={"limit": 6}, label={"completions": 24, "min_confidence": 0.9}
    )
    stepmine.label(job, run="round-1", workspace=mined_copy)
    found = [row for row in rows(mined_copy) if row["reason"] == "found" and row["completions"]]

    def is_true(row):
        puzzle, _ = world.split(row["question"])
        before, upto = ("".join(row["steps"][: row["first_error"] + n]) for n in (0, 1))
        return world.progress(puzzle, before).is_right > world.progress(puzzle, upto).is_right

    assert sum(map(is_true, found)) >= 0.8 * len(found) > 2
    assert all(all_rows(mined_copy)[table] == before[table] for table in ("nodes", "pairs"))


def import_one(folder, format, solutions):
    file = folder / "one.jsonl"
    lines = [{"question": "What is 6 times 7?", "answer": "42", "text": s} for s in solutions]
    file.write_text("\n".join(map(json.dumps, lines)))
    stepmine.import_solutions(file, solution="text", format=format, name="sums", workspace=folder)


def cell(code, output):
    return f"```python\n{code}\n```\n```output\n{output}\n```\n"


def turns(*cells):
    for code, output in cells:
        yield {"role": "assistant", **calling(code)}
        yield {"role": "tool", "content": output}
    yield {"role": "assistant", "content": "It is \\boxed{48}."}


@pytest.mark.parametrize("format", ["fenced", "tool_calls"])
def test_a_completion_uses_the_variables_of_its_prefix_and_never_sees_the_gold(tmp_path, format):
    cells = ("a = 6\na", "6"), ("b = 8\nb", "8"), ("a * b", "48")
    solution = "".join(cell(*each) for each in cells) + "It is \\boxed{48}."
    import_one(tmp_path, format, [solution if format == "fenced" else list(turns(*cells))])

    def write(written, seed, body):
        if len(outputs := shown(written, body)) == 3:
            return f"It is \\boxed{{{outputs[-1]}}}."
        code = ("a = 2 * 3\na", "b = 3 + 4\nb", "b * a")[len(outputs)]
        return cell(code, "") if format == "fenced" else calling(code)

    with on_a_thread(ChatServer(write)) as server:
        label(server, tmp_path)
    assert [row["first_error"] for row in rows(tmp_path)] == [1]
    asked = [body.get("prompt") or body["messages"][0]["content"] for body in server.searches]
    assert not any("42" in text.partition("b * a")[0] for text in asked)


def test_thinking_and_a_missing_answer_are_not_blamed(tmp_path):
    thought = "<think>\nIt is 6 * 8.\n</think>\n\nIt is 48.\n\nSo \\boxed{48}."
    right, wrong = "We multiply.\n\n6 * 7 is 42.\n\n", "We multiply.\n\n6 * 8 is 48.\n\n"
    import_one(tmp_path, "prose", [thought, right + "That is it.", wrong + "That is it."])

    def write(written, *_):
        return "So \\boxed{48}." if "6 * 8" in written else "So \\boxed{42}."

    with on_a_thread(ChatServer(write)) as server:
        label(server, tmp_path)
    found = [(row["first_error"], row["reason"]) for row in rows(tmp_path)]
    assert sorted(found, key=str) == [(1, "found"), (None, "in_thinking"), (None, "not_graded")]


def test_what_cannot_be_labelled_is_refused_by_name(server, finished, labelled):
    with pytest.raises(stepmine.UsageError, match=f"no run sums. The workspace has {RUN}.$"):
        label(server, finished, run="sums")
    with pytest.raises(stepmine.UsageError, match=f"Use --run {RUN}"):
        label(server, finished, run=labelled[1].run)
    with pytest.raises(stepmine.UsageError, match="temperature 0"):
        label(server, finished, policy__temperature=0)
    with pytest.raises(stepmine.UsageError, match="--name takes"):
        label(server, finished, name="../up")
    with (
        on_a_thread(ChatServer(multiplier("prose"), continues=False)) as whole_turns,
        pytest.raises(stepmine.UsageError, match="cannot complete a prefix"),
    ):
        label(whole_turns, finished, policy__api="chat")


def test_the_command_says_what_it_found(server, finished, labelled):
    (job := finished.with_suffix(".yaml")).write_text(json.dumps({"policy": server.model}))
    result = CliRunner().invoke(app, ["label", str(job), "--run", RUN, "-w", str(finished)])
    assert result.exit_code == 0
    assert f"First error found  {labelled[1].reasons['found']} of" in result.output
    assert "nothing was left to do" in result.output
