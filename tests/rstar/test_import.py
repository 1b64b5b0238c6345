import gzip
import json
import subprocess
import sys

import pytest

import stepmine
from stepmine import UsageError
from tests.support.simulated import simulated_job

QUESTION = "Ann bakes 6 trays of 12 rolls and sells 50. How many are left?"
BAKE = "<code>\n# Count the rolls\nbaked = 6 * 12\n<end_of_step>"
MISCOUNT = "<code>\n# Count the rolls\nbaked = 6 + 12\n<end_of_step>"


def state(text, final_answer="", reward=None):
    """A node as rStar saves it. Q-values on inner nodes are nonsense, and must not matter."""
    visits, q = (7, 0.123) if reward is None else (1, reward)
    return {
        "text": text,
        "final_answer": final_answer,
        "value": q,
        "q_value": q,
        "visit_count": visits,
    }


def run(expression, output):
    code = f"\n\n# Now print the final answer\nprint({expression})\n<end_of_code>"
    return state(f"{code}\n<output>{output}<end_of_output>")


def answer(value, reward, words="It is"):
    return state(f"\n<answer>{words} \\boxed{{{value}}}.<end_of_answer>", str(value), reward)


def line(tree, question=QUESTION, gold="22", **columns):
    return {"question": question, "answer": gold, **columns, "rstar": {"0": state(""), **tree}}


FORK = {
    "0.1": state(BAKE),
    "0.2": state(MISCOUNT),
    "0.1.1": run("baked - 50", 22),
    "0.2.1": run("baked - 50", -32),
    "0.1.1.1": answer(22, 1),
    "0.2.1.1": answer(-32, -1),
}


def write(path, *lines):
    texts = (each if isinstance(each, str) else json.dumps(each) for each in lines)
    path.write_text("".join(text + "\n" for text in texts))
    return path


def rows(workspace, query):
    return [tuple(row.values()) for row in stepmine.sql(query, workspace=workspace).to_pylist()]


CASES = {
    "fork": line(FORK, "fork", index=3),
    "misgraded": line(
        {
            "0.1": state("<code>\nx = 500\n<end_of_step>"),
            "0.1.1": run("x", 500),
            "0.1.2": run("x / 100", 5.0),
            "0.1.1.1": answer(500, 1),
            "0.1.2.1": answer("\\frac{10}{2}", -1),
        },
        "misgraded",
        "5",
    ),
    "leak": line(
        {
            "0.1": state("<code>\nleft = from_another_program - 50\n<end_of_step>"),
            "0.1.1": run("left", 22),
            "0.1.1.1": answer(22, 1),
        },
        "leak",
    ),
    "rounded": line(
        {
            "0.1": state("<code>\nx = 0.00001234\n<end_of_step>"),
            "0.1.1": run("x", "0.0"),
            "0.1.1.1": answer(0, 1),
        },
        "rounded",
        "0.00001234",
    ),
    "twins": line(
        {
            **{f"0.{n}": state(BAKE) for n in range(1, 11)},
            "0.2.1": run("baked - 50", 22),
            "0.10.1": run("baked - 5", 67),
            "0.2.1.1": answer(22, 1),
            "0.2.1.2": answer(22, 1),
            "0.10.1.1": answer(67, -1),
        },
        "twins",
    ),
    "ends": line(
        {
            "0.1": state(
                "Solution:\n<code>\n# To be boxed later\nx = 1\n<end_of_step>", "later", -1
            ),
            "0.2": state("<code>\nx = 2\n<end_of_step>", "Fail to sove it within limited steps."),
            "0.3": state("In prose, it is \\boxed{22}.", "22", 1),
            "0.4": state(
                "<code>\nprint('no error')\n<end_of_step><end_of_code>\n"
                "<output>no error<end_of_output>",
                "Too many consecutive steps have code errors.",
            ),
        },
        "ends",
    ),
}


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rstar")
    file = write(folder / "trees.jsonl", *CASES.values())
    return folder / "workspace", file, stepmine.import_rstar(file, workspace=folder / "workspace")


def case(imported, name, columns, table, rest=""):
    joined = f"{table} t JOIN problems USING (problem_id)"
    return rows(imported[0], f"SELECT {columns} FROM {joined} WHERE question = '{name}' {rest}")


def test_trees_feed_the_ordinary_recipes_in_our_own_form(imported):
    assert case(imported, "fork", "text, q_values", "(SELECT * EXCLUDE question FROM sft)") == [
        (
            f"{BAKE}\n# Now print the final answer\nprint(baked - 50)\n<end_of_code>\n"
            "<output>22<end_of_output>\n<answer>It is \\boxed{22}.<end_of_answer>",
            [1, 1, 1],
        )
    ]
    ppm = "(SELECT * EXCLUDE question FROM ppm)"
    assert case(imported, "fork", "chosen, rejected", ppm, "AND kind = 'step'") == [
        (BAKE + "\n", MISCOUNT + "\n")
    ]


def test_a_problem_keeps_its_file_line_and_columns_but_not_its_tree(imported):
    assert case(imported, "fork", "source, row, json(metadata), pass_rate", "outcomes") == [
        (str(imported[1]), 1, '{"index":3}', None)
    ]


def test_answers_are_graded_again(imported):
    assert case(imported, "misgraded", "t.answer, verdict", "trajectories", "ORDER BY 1") == [
        ("500", "wrong"),
        ("\\frac{10}{2}", "correct"),
    ]


def test_a_step_that_ran_only_on_leaked_variables_is_dropped(imported):
    assert case(imported, "leak", "status, visits", "nodes", "ORDER BY node_id") == [
        ("ok", 1),
        ("exception", 0),
    ]
    assert case(imported, "leak", "*", "trajectories") == []


def test_outputs_are_the_sandboxs_own(imported):
    assert case(imported, "rounded", "printed, verdict, flags[1]", "trajectories") == [
        ("1.234e-05", "wrong", "disputed")
    ]


def test_identical_siblings_pool_their_continuations_and_visits(imported):
    kept = "AND status = 'ok' ORDER BY node_id"
    assert case(imported, "twins", "depth, visits, reward_sum", "nodes", kept) == [
        (0, 3, 1),
        (1, 3, 1),
        (2, 2, 2),
        (2, 1, -1),
        (3, 2, 2),
        (3, 1, -1),
    ]


def test_only_real_ends_count_as_rollouts(imported):
    assert case(imported, "ends", "status, terminal, visits", "nodes", "ORDER BY node_id")[1:] == [
        ("ok", False, 0),
        ("ok", False, 1),
        ("malformed", False, 0),
        ("ok", False, 0),
    ]


def test_the_result_counts_what_changed_and_accounts_for_every_step(imported):
    result = imported[2]
    assert (result.added, result.solved, result.skipped) == (6, 3, {})
    assert (result.false_accepts, result.false_rejects, result.outputs_changed) == (2, 1, 1)
    assert (result.steps_dropped, result.steps_cut_off) == (2, 2)
    assert result.steps + result.steps_cut_off == sum(len(c["rstar"]) - 1 for c in CASES.values())
    assert rows(imported[0], "SELECT count(*) FROM nodes WHERE depth > 0") == [(result.steps,)]


def test_importing_twice_writes_nothing(imported):
    workspace, file, _ = imported
    before = sorted(workspace.rglob("*"))
    again = stepmine.import_rstar(file, workspace=workspace)
    assert (again.added, again.present, again.skipped) == (0, 6, {})
    assert sorted(workspace.rglob("*")) == before


def test_generate_refuses_an_imported_round(imported, simulated_server):
    with pytest.raises(UsageError, match=r"(?s)imported from rStar.*another round"):
        stepmine.generate(simulated_job(simulated_server), workspace=imported[0])


def test_a_generated_round_refuses_imports_and_is_left_as_it_was(mined_copy, tmp_path):
    before = sorted(mined_copy.rglob("*"))
    with pytest.raises(UsageError, match="--round N"):
        stepmine.import_rstar(write(tmp_path / "a.jsonl", line(FORK)), workspace=mined_copy)
    assert sorted(mined_copy.rglob("*")) == before


def test_every_line_is_accounted_for(tmp_path):
    workspace = tmp_path / "workspace"
    held_out = write(tmp_path / "test.jsonl", {"question": "A held-out question?", "answer": "22"})
    stepmine.import_problems(held_out, role="eval", workspace=workspace)
    file = write(
        tmp_path / "trees.jsonl",
        json.dumps(line(FORK))[:200],
        "",
        line(FORK),
        line(FORK),
        "[1]",
        line({"0.1.1": state(BAKE)}, "An orphan?"),
        line({"0.1": state("\ud800")}, "Not text?"),
        line({"0.1": {}}, "No text?"),
        line(FORK, "No gold?", ""),
        line(FORK, "A held-out question?"),
        line(FORK, "Two golds?", "22"),
        line(FORK, "Two golds?", "23"),
    )
    result = stepmine.import_rstar(file, workspace=workspace, round=2)
    assert result.added == 1
    assert result.skipped == {
        "broken": 5,
        "duplicate": 1,
        "no_answer": 1,
        "contaminated": 1,
        "conflict": 2,
    }
    assert rows(workspace, "SELECT round, run FROM outcomes") == [(2, "round-2")]
    taken = "SELECT row FROM problems WHERE role = 'train' UNION ALL SELECT row FROM rejects"
    assert sorted(rows(workspace, taken)) == [(n,) for n in (1, *range(3, 13))]


def test_a_file_without_trees_is_refused_before_anything_is_written(tmp_path):
    file = write(tmp_path / "plain.jsonl", {"question": QUESTION, "answer": "22"})
    with pytest.raises(UsageError, match="no rStar tree: in line 1, it has no tree"):
        stepmine.import_rstar(file, workspace=tmp_path / "workspace")
    assert not (tmp_path / "workspace").exists()


def test_the_command_reads_a_compressed_line_longer_than_a_problem_may_be(tmp_path):
    long = line(FORK | {"0.1": state(BAKE) | {"extra_info": "x" * 5_000_000}})
    file = tmp_path / "trees.jsonl.gz"
    file.write_bytes(gzip.compress(json.dumps(long).encode() + b'\n{"question": "\x1b[31m'))
    command = [sys.executable, "-m", "stepmine", "import-rstar", file, "-w", tmp_path / "w"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "1 added, 0 already in the round, 1 skipped" in shown
    assert "line 2: not valid JSON" in shown


def test_the_command_fails_if_no_line_gives_a_tree(imported, tmp_path):
    def command(file, workspace):
        arguments = [sys.executable, "-m", "stepmine", "import-rstar", file, "-w", workspace]
        return subprocess.run(arguments, capture_output=True, text=True)

    result = command(write(tmp_path / "trees.jsonl", line(FORK, gold="")), tmp_path / "w")
    assert result.returncode == 2
    assert "0 added, 0 already in the round, 1 skipped" in result.stdout
    assert "No tree was imported" in result.stderr
    assert command(imported[1], imported[0]).returncode == 0
