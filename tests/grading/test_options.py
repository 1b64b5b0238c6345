"""Golds that hold both an option's letter and its value."""

from stepmine.tasks.math import open_grader

CASES = [
    (["C", "12"], "correct", ["C", r"\text{(C)}", "12.0", "(C) 12", "C. 12", "The answer is C"]),
    (["C", "12"], "correct", [r"Three fours make twelve, so it is \boxed{C}."]),
    (["12", "C"], "wrong", ["B", "E", "J", "8", "(B) 8", "B, C", "The answer is (B)"]),
    (["C", "12"], "undecided", ["(B) 12", "(C) 8", "(C) 12 or (D) 13", "twelve-ish"]),
    (["B", "26"], "correct", ["B 26", r"Add 2 and 24, so we pick \boxed{(B) 26}."]),
    (["B", "26"], "wrong", [r"Add 2 and 25, so we pick \boxed{C}."]),
    (["B", "26"], "undecided", [r"So we get \boxed{(C) 26}.", "(B) is wrong", "B. Not sure"]),
    (["A", "True"], "correct", ["A", "True", "yes"]),
    (["A", "True"], "wrong", ["B", "False"]),
    (["A", "C", "5"], "correct", ["A", "C", "A, C", "5"]),
    (["B", "AD"], "correct", ["B", "AD"]),
    (["C"], "undecided", ["12", "True", "3:5"]),
]


async def test_an_answer_is_held_to_the_kind_that_it_gives():
    expected = [(golds, verdict, said) for golds, verdict, answers in CASES for said in answers]
    async with open_grader() as grader:
        found = [(golds, await grader.grade(golds, said), said) for golds, _, said in expected]
    assert found == expected
