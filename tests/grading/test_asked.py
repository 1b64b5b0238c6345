"""What the question adds to a verdict. The cases are model-written and model-labelled."""

import pytest

import stepmine
from stepmine.schemas.protocols import grader_for
from stepmine.tasks.math import open_grader
from stepmine.tasks.math.asked import asked_by
from stepmine.tasks.math.judge import judge

TENTH = "How far is it? Round your answer to the nearest tenth."
PERCENT = "What share is left, to the nearest percent?"
LONG_AGO = "Let f(n) be its root, rounded to the nearest integer. " + "Then more is said. " * 20


@pytest.mark.parametrize(
    ("question", "gold", "predicted", "verdict"),
    [
        (TENTH, "66.7", "66.66666666666667", "correct"),
        (TENTH, r"\frac{200}{3}", "66.7", "correct"),
        (TENTH, r"\frac{200}{3}", "66.667", "correct"),
        (TENTH, r"(1.4, 2.2)", "(sqrt(2), sqrt(5))", "correct"),
        (TENTH, r"66.7 \text{ km}", "200/3", "correct"),
        (TENTH, r"66.7 \text{ km}", "66.67 miles", "wrong"),
        (TENTH, "66.7", "66.6", "wrong"),
        (TENTH, "66.7", "67", "undecided"),
        (TENTH, "3.14", "3.12", "wrong"),
        (TENTH, "0.02", "0", "wrong"),
        ("Give it to four decimal places.", "10/11", "0.9091", "correct"),
        ("Give it correct to 2 d.p.", "2.68", "2.675", "correct"),
        ("Give it correct to 3 significant figures.", "0.00123", "0.0012345", "correct"),
        ("Give it correct to 3 significant figures.", "12300", "12345", "correct"),
        ("Give it correct to 3 significant figures.", "12300", "12400", "wrong"),
        ("How much, to the nearest cent?", r"\$15.48", "15.4799", "correct"),
        ("How long, to the nearest foot?", "7", "7.1", "correct"),
        ("求其值（保留两位小数）", "1.41", "sqrt(2)", "correct"),
        ("求其值（精确到0.1）", "1.4", "sqrt(2)", "correct"),
        (PERCENT, r"35\%", "0.3487", "correct"),
        (PERCENT, "35", "34.87", "correct"),
        (PERCENT, "0.65", "0.7", "undecided"),
        (PERCENT, "0.65", "0.74", "wrong"),
        ("How far is it to the nearest town?", "7", "7.1", "wrong"),
        ("Approximately how far is it?", "7", "7.1", "undecided"),
        ("How many, to the nearest hundred?", "1200", "1234", "undecided"),
        ("Round 3.456 to the nearest tenth.", "3.5", "3.456", "undecided"),
        (r"What is $\frac{2}{3}$ rounded to the nearest tenth?", "0.7", "2/3", "undecided"),
        ("How many boxes? Round down to the nearest integer.", "7", "7.2", "undecided"),
        ("It is rounded to the nearest integer. What is its chance?", "3/4", "1", "undecided"),
        ("It is 15, to the nearest cm. What is the least it can be?", "14.5", "15", "undecided"),
        ("How many meters, to the nearest centimeter?", "2", "2.35", "undecided"),
        ("How many hours, to the nearest minute?", "2.5", "3", "undecided"),
        ("Do not round it to one decimal place.", "10/3", "3.3", "undecided"),
        ("Round to the nearest tenth: 3.46", "3.5", "3.46", "undecided"),
        ("把3.14159保留两位小数", "3.14", "3.14159", "undecided"),
        (r"Find $\sqrt{50}$ to the nearest integer.", "7", "sqrt(50)", "undecided"),
        ("求长（保留整数）", "5", "5.29", "correct"),
        ("How long is it (nearest whole number)?", "5", "5.29", "correct"),
        ("If 40 percent go, how much? Round to two decimal places.", "0.35", "0.3512", "correct"),
        ("The sides are ( ) and ( ).", "4, 9", "9, 4", "undecided"),
        ("Convert 2/3 to a decimal. Round to the nearest tenth.", "0.7", "2/3", "undecided"),
        ("Round the decimal 0.8462 to two decimal places.", "0.85", "0.8462", "undecided"),
        (LONG_AGO, "8", "8.2", "undecided"),
        ("Then x is ____ and y is ____.", "4, 9", "9, 4", "undecided"),
        ("List them from least to greatest.", "4, 9", "9, 4", "undecided"),
        ("List them from least to greatest.", "4, 9", "[4, 9]", "correct"),
        ("The roots are ____.", "4, 9", "9, 4", "correct"),
    ],
    ids=lambda value: value[:30],
)
def test_the_question_decides(question, gold, predicted, verdict):
    assert judge(gold, predicted, asked_by(question)) == verdict


async def test_verdicts_are_not_shared_between_questions():
    async with open_grader() as grader:
        graders = [grader_for(grader, TENTH), grader, grader_for(grader, "How far?")]
        verdicts = [await each.grade(["1.4"], "sqrt(2)") for each in graders]
    assert verdicts == ["correct", "undecided", "undecided"]


def test_stored_solutions_are_graded_with_their_question_and_regraded_alike(tmp_path):
    rows = (
        f"{question},7,It is \\boxed{{7.1}}."
        for question in ("How far to the nearest foot?", "How far?")
    )
    (file := tmp_path / "rows.csv").write_text("\n".join(["question,answer,text", *rows]))
    where = {"workspace": tmp_path / "workspace"}
    stepmine.import_solutions(file, solution="text", format="prose", name="far", **where)
    query = 'SELECT verdict FROM solutions ORDER BY "row"'
    assert stepmine.sql(query, **where)["verdict"].to_pylist() == ["correct", "wrong"]
    stepmine.regrade(**where)
    assert stepmine.sql(query, **where)["verdict"].to_pylist() == ["correct", "wrong"]
