"""Programming problems, from their files to an export."""

import json

import pyarrow.parquet as pq
import pytest

import stepmine
from testbed.rig import all_rows

STUB = (
    'from typing import List\n\n\ndef total(numbers: List[int]) -> int:\n    """Add them up."""\n'
)
HUMANEVAL = {
    "task_id": "Own/0",
    "prompt": STUB,
    "entry_point": "total",
    "canonical_solution": "    return sum(numbers)\n",
    "test": "def check(candidate):\n    assert candidate([31337, 1]) == 31338\n",
}
MBPP = {
    "text": "Write a function to double a number.",
    "code": "import math\r\ndef max(value):\r\n\treturn 2 * value",
    "test_setup_code": "",
    "test_list": ["assert math.isclose(max(31337), 62674)"],
    "challenge_test_list": [],
}
APPS = {
    "question": "Print the number that you are given.",
    "solutions": '["print(input())"]',
    "input_output": json.dumps({"inputs": ["31337\n"], "outputs": ["31337\n"]}),
    "starter_code": "",
}
RIGHT, WRONG = (
    f"```python\ndef total(numbers):\n    return {f}(numbers)\n```\n" for f in ("sum", "len")
)


def programmer(written, seed, *_):
    if "```output" in written:
        return "That is the function."
    return (RIGHT if seed % 2 else WRONG) + "```output"


@pytest.fixture
def job(serve, folder):
    server = serve(programmer)
    yield {"task": {"name": "code"}, "policy": server.model | {"api": "chat"}}
    assert server.bodies
    assert not any(
        "31337" in json.dumps(body) or "boxed" in json.dumps(body) for body in server.bodies
    )


@pytest.mark.parametrize(
    ("row", "shown", "solution"),
    [
        (HUMANEVAL, f"```python\n{STUB}```", "    return sum(numbers)"),
        (MBPP, "def max(value):", "```python\ndef max(n): return n + n\n```"),
        (APPS, "standard input", "print(int(input()))"),
    ],
    ids=["HumanEval", "MBPP", "APPS"],
)
def test_each_layout_is_read_and_its_solutions_are_graded(folder, row, shown, solution):
    file = folder.write(row | {"tried": solution}, row | {"tried": "def other(): pass"})
    where = {"workspace": folder.workspace, "name": "a", "format": "prose"}
    result = stepmine.import_solutions(file, solution="tried", task="code", **where)
    assert result.verdicts == {"correct": 1, "wrong": 1}
    ((question,),) = folder.rows("SELECT question FROM sft")
    assert shown in question
    assert "31337" not in question


@pytest.mark.parametrize(
    ("tests", "why"),
    [
        (["assert f(1 == 2"], "not valid Python"),
        (["assert len([]) == 0"], "call no function"),
        (["assert size(Node(1)) == 1"], "need the class Node"),
        ({"inputs": ["1"], "outputs": []}, "1 inputs and 0 outputs"),
        ([], "nothing in"),
    ],
)
def test_a_row_with_unusable_tests_is_rejected_with_the_reason(folder, tests, why):
    bad = {"text": "Another.", "code": "class Node: pass", "test_list": tests}
    stepmine.import_problems(folder.write(MBPP, bad), task="code", workspace=folder.workspace)
    ((detail,),) = folder.rows("SELECT detail FROM rejects")
    assert why in detail


def test_a_file_with_no_tests_is_refused(folder):
    with pytest.raises(stepmine.UsageError, match=r"test_list.*--answer"):
        stepmine.import_problems(
            folder.write({"question": "1 + 1?", "answer": "2"}),
            task="code",
            workspace=folder.workspace,
        )


def test_a_round_is_searched_labelled_regraded_exported_and_reported(job, folder):
    where, file = {"workspace": folder.workspace}, folder.write(HUMANEVAL)
    assert stepmine.generate(job, problems=file, **where).solved == 1
    assert folder.rows("SELECT flags FROM sft") == [(["uncorroborated"],)]
    pairs = folder.rows("SELECT kind, chosen, rejected FROM ppm ORDER BY kind")
    assert [(kind, RIGHT in good, WRONG in bad) for kind, good, bad in pairs] == [
        *(("final", True, True), ("step", True, True))
    ]
    before = all_rows(folder.workspace)
    stepmine.regrade(**where)
    assert all_rows(folder.workspace) == before
    stepmine.label(job, run="round-1", **where)
    assert folder.rows("SELECT first_error FROM first_errors ORDER BY 1") == [(-1,), (0,)]
    stepmine.export("sft", format="trl", out=folder.path / "sft", validation=0, **where)
    exported = json.dumps(pq.read_table(folder.path / "sft/train.parquet").to_pylist())
    assert ("sum(numbers)" in exported, "31337" in exported) == (True, False)
    stepmine.write_report(out=folder.path / "report.html", **where)
    assert "sum(numbers)" in (folder.path / "report.html").read_text()


def test_evaluation_gives_pass_at_k_and_refuses_a_vote(job, folder):
    where = {"workspace": folder.workspace, "problems": folder.write(HUMANEVAL)}
    with pytest.raises(stepmine.UsageError, match="cannot tell whether two answers are the same"):
        stepmine.evaluate(job, overrides={"evaluate.method": "self_consistency"}, **where)
    found = stepmine.evaluate(
        job, overrides={"evaluate": {"method": "pass_at_k", "samples": 8}}, **where
    )
    curve = {f.n: f.accuracy.value for f in found.figures if f.problem_set is None}
    assert {figure.selector for figure in found.figures} == {"pass"}
    assert (curve[1], found.result.accuracy.value) == (0.5, 1)
    stepmine.write_report(out=folder.path / "report.html", workspace=folder.workspace)
