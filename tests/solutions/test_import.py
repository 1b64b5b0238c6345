import csv
import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import stepmine
from stepmine import UsageError
from stepmine.cli import app
from stepmine.runs.imports import storing
from stepmine.runs.solutions import trees
from tests.support.recordings import boxed, cell, query, write_rows

ROLLS = "Ann bakes 6 trays of 12 rolls and sells 50. How many are left?"
BAKE, MISCOUNT = cell("baked = 6 * 12\nbaked", 72), cell("baked = 6 + 12\nbaked", 18)
RIGHT = BAKE + cell("baked - 50", 22) + boxed(22)
PROGRAMS = [
    RIGHT,
    RIGHT,
    BAKE + cell("baked - 5", 67) + boxed(67),
    MISCOUNT + cell("baked - 50", 22) + boxed(22),  # The executor made the output up.
    cell("bytearray(2 ** 40)", "") + boxed(22),
]
STEPS = [f"A guess is {boxed(9)}\n\nBut check:", "# Check\n\n3 + 4 = 8", boxed(8)]


def prose(files, workspace, name="words", **options):
    arguments = {"solution": "steps", "format": "prose", "name": name} | options
    return stepmine.import_solutions(files, workspace=workspace, **arguments)


def row(steps, question="What is 3 + 4?", **columns):
    return {"question": question, "answer": "7", "steps": steps, **columns}


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    """A workspace with the runs `solutions-code` and `solutions-words`; and the first's result."""
    folder = tmp_path_factory.mktemp("solutions")
    workspace = folder / "workspace"
    file = write_rows(folder / "code.jsonl", {"question": ROLLS, "gt": "22", "code": PROGRAMS})
    result = stepmine.import_solutions(
        file, solution="code", format="fenced", name="code", workspace=workspace
    )
    rows = row(STEPS, label=1), row(["Add them.", "The answer is 7."], label=-1)
    prose(write_rows(folder / "words.jsonl", *rows), workspace, first_error="label")
    return workspace, result


@pytest.fixture
def copy(imported, tmp_path):
    return shutil.copytree(imported[0], tmp_path / "workspace")


def files_of(workspace):
    return sorted(workspace.rglob("*"))


def test_solutions_of_one_problem_share_a_tree_and_each_is_a_rollout(imported):
    code = "WHERE run = 'solutions-code'"
    visited = f"SELECT depth, visits, reward_sum FROM nodes {code} AND visits > 0 ORDER BY node_id"
    assert query(imported[0], visited) == [
        *((0, 3, 1), (1, 3, 1)),
        *((2, 2, 2), (2, 1, -1), (3, 2, 2), (3, 1, -1)),
    ]
    leaves = query(imported[0], f"SELECT leaf_id FROM solutions {code} ORDER BY position")
    assert leaves[0] == leaves[1] != leaves[2]
    assert query(imported[0], f"SELECT text FROM sft {code}") == [(RIGHT,)]
    assert query(imported[0], f"SELECT prefix, chosen FROM ppm {code} AND kind = 'step'") == [
        (BAKE, cell("baked - 50", 22))
    ]


def test_a_solution_that_prints_something_else_is_graded_and_never_trained_on(imported):
    workspace, result = imported
    columns = "position, verdict, changed_step, recorded_output, new_output[:11], fault"
    assert query(workspace, f"SELECT {columns} FROM solutions WHERE NOT replays ORDER BY 1") == [
        (3, "correct", 1, "22", "-32", None),
        (4, None, 0, "", "MemoryError", "memory"),
    ]
    assert query(workspace, "FROM trajectories WHERE contains(text, '6 + 12')") == []
    assert query(workspace, "FROM pairs WHERE contains(chosen || rejected, '6 + 12')") == []
    assert (result.added, result.changed, result.dropped) == (5, 1, {"memory": 1})
    assert (result.cells, result.cells_replayed) == (9, 7)
    assert result.verdicts == {"correct": 3, "wrong": 1}


def test_given_steps_are_the_nodes_so_a_first_error_points_at_its_step(imported):
    found = query(
        imported[0],
        """SELECT [trim(step, chr(10)) FOR step IN steps], given_first_error, s.verdict
        FROM solutions s JOIN trajectories USING (round, run, problem_id, tree, leaf_id)
        WHERE run = 'solutions-words' ORDER BY row""",
    )
    assert found == [(STEPS, 1, "wrong"), (["Add them.", "The answer is 7."], -1, "correct")]
    assert query(imported[0], "FROM rejects") == []


def test_runs_status_and_report_know_the_runs(imported, tmp_path):
    workspace, names = imported[0], ("solutions-code", "solutions-words")
    assert query(workspace, "SELECT run, kind, format, state, problems FROM runs ORDER BY run") == [
        (names[0], "import", "fenced", "finished", 1),
        (names[1], "import", "prose", "finished", 1),
    ]
    states = stepmine.status(workspace=workspace)
    assert [(s.run, s.kind, s.done, s.problems) for s in states] == [
        (name, "import", 1, 1) for name in names
    ]
    report = stepmine.write_report(workspace=workspace, out=tmp_path / "report.html")
    assert (report.rounds, report.imports, report.trees) == ((), names, 2)


def test_each_run_is_exported_in_its_own_format(imported, tmp_path):
    def export(recipe, run, format="trl"):
        out = tmp_path / f"{recipe}-{run}-{format}"
        options = {"format": format, "out": out, "run": run, "validation": 0}
        stepmine.export(recipe, workspace=imported[0], **options)
        manifest = json.loads((out / "manifest.json").read_text())
        assert [each["run"] for each in manifest["lineage"]["runs"]] == [run]
        file = out / manifest["splits"]["train"]["file"]
        if file.suffix == ".parquet":
            return pq.read_table(file).to_pylist()[0]
        return json.loads(file.read_text().splitlines()[0])

    code = export("sft", "solutions-code")
    assert [RIGHT[start:end] for start, end in code["output_spans"]] == [
        "\n72\n```\n",
        "\n22\n```\n",
    ]
    assert code["completion"] == RIGHT
    said = export("sft", "solutions-words", "llama-factory")["conversations"]
    assert said[-1] == {"from": "gpt", "value": "Add them.\n\nThe answer is 7."}
    assert "```python" in export("rl_prompts", "solutions-code")["prompt"]
    with pytest.raises(UsageError, match=r"solutions-code is .* solutions-words is .*--run"):
        export("sft", None)
    with pytest.raises(UsageError, match="Name one of solutions-code, solutions-words"):
        export("sft", "code")


def test_a_second_call_and_a_moved_file_change_nothing(imported, copy, tmp_path):
    before, file = files_of(copy), imported[0].parent / "words.jsonl"
    for path in (file, shutil.copy(file, tmp_path / "moved.jsonl")):
        again = prose(path, copy, first_error="label")
        assert (again.added, again.present, again.skipped) == (0, 2, {})
    assert files_of(copy) == before


def test_more_solutions_join_the_stored_tree_and_its_ids_stay(copy, tmp_path):
    nodes = "SELECT node_id, parent_id, text FROM nodes WHERE run = 'solutions-code' ORDER BY 1"
    before = query(copy, nodes)
    other = BAKE + cell("-50 + baked", 22) + boxed(22)
    file = write_rows(tmp_path / "more.jsonl", {"question": ROLLS, "code": [RIGHT, other]})
    options = {"solution": "code", "format": "fenced", "name": "code", "no_answers": True}
    assert stepmine.import_solutions(file, workspace=copy, **options).added == 2
    assert query(copy, nodes)[: len(before)] == before
    assert query(copy, f"SELECT visits FROM nodes WHERE text = '{BAKE}' AND status = 'ok'") == [
        (5,)
    ]
    counts = "SELECT count(*), count(verdict) FROM solutions WHERE run = 'solutions-code'"
    assert query(copy, counts) == [(7, 6)]
    with pytest.raises(UsageError, match=r"(?s)policy.format: fenced, now prose.*another --name"):
        prose(write_rows(tmp_path / "words.jsonl", row(STEPS)), copy, name="code")


def test_an_edited_file_adds_its_new_rows_and_a_changed_first_error_is_counted(tmp_path):
    workspace, file = tmp_path / "workspace", tmp_path / "a.jsonl"
    prose(
        write_rows(file, row(STEPS, label=1), row(["a"], label=0)), workspace, first_error="label"
    )
    write_rows(file, *[row(STEPS, label=1)] * 2, row(["a"], label=-1))
    result = prose(file, workspace, first_error="label")
    assert (result.added, result.present, result.skipped) == (1, 1, {"conflict": 1})


def test_regrade_and_repair_keep_the_recordings_and_follow_a_new_gold(copy, tmp_path):
    solutions = "FROM solutions ORDER BY run, row, position"
    before = query(copy, solutions)
    for path in copy.glob("commits/round=1/*"):
        path.unlink()
    stepmine.repair(workspace=copy)
    assert query(copy, solutions) == before
    gold = write_rows(tmp_path / "gold.jsonl", {"question": ROLLS, "answer": "67"})
    stepmine.import_problems(gold, workspace=copy, update_golds=True)
    stepmine.regrade(workspace=copy)
    verdicts = "SELECT verdict FROM solutions WHERE run = 'solutions-code' ORDER BY position"
    assert query(copy, verdicts) == [("wrong",), ("wrong",), ("correct",), ("wrong",), (None,)]


def test_an_interrupted_import_resumes(tmp_path, monkeypatch):
    workspace, commit = tmp_path / "workspace", storing.commit
    file = write_rows(tmp_path / "a.jsonl", *(row(STEPS, f"Problem {n}?") for n in range(3)))

    def commit_once(*arguments, **options):
        commit(*arguments, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(storing, "_COMMIT_BYTES", 1)
        patch.setattr(storing, "commit", commit_once)
        with pytest.raises(KeyboardInterrupt):
            prose(file, workspace)
    assert query(workspace, "SELECT state, done, problems FROM runs") == [("unfinished", 1, 3)]
    result = prose(file, workspace)
    assert (result.added, result.present) == (2, 1)
    assert query(workspace, "SELECT row FROM solutions ORDER BY row") == [(1,), (2,), (3,)]


def test_every_solution_is_accounted_for_and_evaluation_problems_are_not_trained_on(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(trees, "MAX_SOLUTIONS", 2)
    workspace, good = tmp_path / "workspace", boxed(7)
    held_out = write_rows(tmp_path / "test.jsonl", row([good], "A held-out question?"))
    assert prose(held_out, workspace, name="test", role="eval").verdicts == {"correct": 1}
    file = write_rows(
        tmp_path / "a.jsonl",
        row([good, None, f"<think>{good}", good, good]),
        row([good, good], "A held-out question?"),
        row([good, good], "No gold?", answer=""),
        row([good], "Two golds?"),
        row([good], "Two golds?", answer="8"),
        row([], "No solution?"),
        [1],
    )
    result = prose(file, workspace, lists="texts")
    assert result.added == 2
    assert result.skipped == {
        "no_solution": 2,
        "malformed": 1,
        "too_large": 1,
        "contaminated": 2,
        "no_answer": 2,
        "conflict": 2,
        "broken": 1,
    }
    assert ("malformed", 1) in query(workspace, "SELECT reason, row FROM rejects")
    assert query(workspace, "SELECT question FROM sft") == [("What is 3 + 4?",)]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_tables_read_like_json_lines(imported, copy, tmp_path, kind):
    file = tmp_path / f"a.{kind}"
    if kind == "csv":
        with file.open("w", encoding="utf-8-sig", newline="") as out:
            rows = [["Question", "Answer", "Steps", "Label"], ["What is 3 + 4?", 7, STEPS, 1.0]]
            csv.writer(out, delimiter=";").writerows(rows)
    else:
        pq.write_table(pa.Table.from_pylist([row(STEPS, label=1)]), file)
    prose(file, copy, name="table", first_error="label")
    same = "SELECT count(*) FROM solutions WHERE given_first_error = 1 GROUP BY digest"
    assert query(copy, same) == [(2,)]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([{"question": "q", "response": boxed(1)}], {"solution": "response"}, "found no answer"),
        ([row(STEPS)], {"solution": "step"}, "Did you mean `steps`"),
        ([row(STEPS)], {"first_error": "label"}, "no column `label`"),
        ([row(["a", "b"])], {}, "--lists steps"),
        ([row(RIGHT)], {}, "Use --format fenced"),
        ([row(STEPS)], {"name": "../up"}, "--name takes"),
        ([row(STEPS)], {"overrides": ["search.rollouts=2"]}, "no use for search.rollouts"),
    ],
)
def test_a_doubtful_call_is_refused_before_anything_is_written(tmp_path, rows, options, message):
    with pytest.raises(UsageError, match=message):
        prose(write_rows(tmp_path / "a.jsonl", *rows), tmp_path / "workspace", **options)
    assert not (tmp_path / "workspace").exists()


def test_the_command_says_what_it_detected_in_a_chat_with_a_nested_gold(tmp_path):
    asked = {"role": "user", "content": [{"type": "text", "text": "What is 3 + 4?"}]}
    chats = [[asked, {"role": "assistant", "content": text}] for text in (boxed(7), "<think>\x1b[")]
    rows = ({"messages": chat, "ground_truth": {"answer": "7"}} for chat in chats)
    file, workspace = write_rows(tmp_path / "a.jsonl", *rows), tmp_path / "workspace"
    options = "--solution messages --format prose --name chat --set policy.model=ours -w"
    shown = CliRunner().invoke(
        app, ["import-solutions", str(file), *options.split(), str(workspace)]
    )
    assert "question in `messages`; gold in `ground_truth.answer`" in shown.stdout
    assert "1 added, 0 already in the run, 1 skipped" in shown.stdout
    assert "row 2: step 0: its <think> and </think> do not match" in shown.stdout
    assert query(workspace, "SELECT run, model FROM runs") == [("solutions-chat", "ours")]
