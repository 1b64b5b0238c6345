"""Labelled pairs of gold and prediction. The files are model-written and model-labelled."""

import json
import math
import re
from decimal import Decimal
from pathlib import Path

import pytest

from stepmine.tasks.math import gold_fault
from stepmine.tasks.math.judge import agree, judge
from stepmine.tasks.math.readings import MAX_CHARACTERS

HERE = Path(__file__).parent


def own_cases():
    sections = {}
    for line in (HERE / "own_cases.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("## "):
            cases = sections[line[3:]] = []
        elif line and not line.startswith("#"):
            cases.append(tuple(part.replace("⏎", "\n") for part in line.split(" ¦ ")))
    return sections


OWN_CASES = own_cases()


def test_answer_cases():
    misses = []
    for line in (HERE / "answer_cases.jsonl").read_text(encoding="utf-8").splitlines():
        case = json.loads(line)
        refusal = "no_answer" if case["kind"] == "no_answer" else "wrong"
        verdict = judge(case["gold"], case["predicted"])
        if verdict != ("correct" if case["equivalent"] else refusal):
            misses.append((case, verdict))
    assert misses == []


def test_faults_seen_on_public_files():
    allowed = {"not_wrong": {"correct", "undecided"}, "not_correct": {"wrong", "undecided"}}
    for line in (HERE / "public_faults.jsonl").read_text(encoding="utf-8").splitlines():
        case = json.loads(line)
        verdict = judge(case["gold"], case["predicted"])
        assert verdict in allowed.get(case["expected"], {case["expected"]}), case


def test_a_solution_may_be_longer_than_an_answer():
    solution = "We add one more. " * 1000 + r"So it is \boxed{26}."
    assert (judge("26", solution), judge("27", solution)) == ("correct", "wrong")
    assert judge("26", "We add one more. " * 100_000 + solution) == "undecided"


@pytest.mark.parametrize("section", OWN_CASES)
def test_own_cases(section):
    cases = OWN_CASES[section]
    assert [(judge(gold, predicted), gold, predicted) for _, gold, predicted in cases] == cases


def test_a_backslash_that_json_ate_is_restored():
    assert judge("\\left(\tfrac32, -\frac52\right)", "(1.5, -2.5)") == "correct"


@pytest.mark.parametrize(
    ("gold", "cause"),
    [
        ("  ", "empty"),
        ("notfound", "placeholder"),
        (r"\frac{1}{0}", "divides by zero"),
        ("(1, 2", "ends too soon"),
        ("See the proof given in the official solutions booklet", "sentence"),
        ("(" * 100 + "1" + ")" * 100, "nested"),
        ("1" * (MAX_CHARACTERS + 1), "longer than"),
        (r"\pm1" * 40, "more than 16 values"),
    ],
    ids=lambda value: value[:20],
)
def test_an_ungradable_gold_says_why(gold, cause):
    assert cause in gold_fault(gold)
    assert judge(gold, "1") == "bad_gold"


def test_text_is_never_executed(tmp_path):
    marker = tmp_path / "ran"
    code = f"open({str(marker)!r}, 'w').write('1')"
    assert judge("1", code) == "undecided"
    assert judge(code, "1") == "bad_gold"
    assert not marker.exists()


def test_the_examples_in_the_manual():
    manual = (HERE.parents[1] / "docs" / "grading.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `([^`]+)` \| `([^`]+)` \| (\w+) \|$", manual, re.MULTILINE)
    assert len(rows) > 30
    assert [(gold, predicted, judge(gold, predicted)) for gold, predicted, _ in rows] == rows


@pytest.mark.parametrize(
    "huge",
    ["7" * 5000, "⑳" * 3000, "⑳" * 3000 + "_9", "1e" + "⑳" * 3000, "0.(" + "⑳" * 3000 + ")"],
    ids=["digits", "folded", "numeral", "exponent", "repeating"],
)
def test_more_digits_than_python_converts_get_no_label(huge):
    assert judge("5", huge) == agree("5", huge) == "undecided"
    assert judge(huge, "5") == "bad_gold"
    assert "longer than" in gold_fault(huge)


@pytest.mark.parametrize(
    ("gold", "predicted", "verdict"),
    [
        ("1000!", str(math.factorial(1000)), "correct"),
        ("1000!", str(math.factorial(1000) + 1), "wrong"),
        ("2000!", str(Decimal(math.factorial(2000))), "undecided"),
        ("2000!", "3.31627509245063e+5735", "correct"),
        ("2000!", "3.31627509245063e+5734", "wrong"),
        ("2000!", "3.31627509255063e+5735", "wrong"),
        ("10000!", "2.84625968091705e+35659", "correct"),
        ("20000!", "1.81920632023035e+77337", "undecided"),
        ("20000!", "1.81920632023035e+77338", "wrong"),
    ],
    ids=lambda value: value[:24],
)
def test_a_huge_answer_is_wrong_only_if_it_differs(gold, predicted, verdict):
    assert judge(gold, predicted) == verdict
