"""Multiple choice: the options join the question, and both the letter and the value are right."""

import pytest

from stepmine.schemas.errors import UsageError

Q = "What is 15% of 80?"
SHOWN = f"{Q}\n\n(A) 8\n(B) 12\n(C) 15\n(D) 20"
VALUES = ["8", "12", "15", "20"]
PAIRS = dict(zip("ABCD", VALUES, strict=True))


def row(options, answer, question=Q):
    return {"question": question, "options": options, "answer": answer}


OPTIONS = {
    "list": {"options": VALUES},
    "numbers": {"choices": [8, 12, 15, 20]},
    "lettered": {"options": ["(A)8", "(B)12", "(C)15", "(D)20"]},
    "lettered-twice": {"options": ["A)A)8", "B)B)12", "C)C)15", "D)D)20"]},
    "map": {"options": {"D": "20", "A": "8", "B": "12", "C": "15", "E": None}},
    "two-lists": {"choices": {"text": VALUES, "label": list("ABCD")}},
    "objects": {"choices": [{"label": key, "text": text} for key, text in PAIRS.items()]},
    "wrapped-objects": {"option_list": [[{"no": k, "content": PAIRS[k]}] for k in "DCBA"]},
    "text": {"options": "A) 8 B) 12 C) 15 D) 20"},
    "spaced-text": {"options": "a ) 8 , b ) 12 , c ) 15 , d ) 20"},
    "lines": {"options": "8\n12\n15\n20"},
    "python-list": {"options": str(VALUES)},
    "numpy-array": {"options": "['8' '12' '15' '20']"},
    "json-list": {"options": "[8, 12, 15, 20]"},
    "columns": PAIRS | {"E": ""},
    "small-columns": {key.lower(): text for key, text in PAIRS.items()},
    "named-columns": {f"option_{n}": text for n, text in enumerate(VALUES, 1)},
    "nested": {"question": {"stem": Q, "choices": VALUES}},
}


@pytest.mark.parametrize("name", OPTIONS)
def test_options_of_any_shape_join_the_question(project, name):
    project.load("a.jsonl", [{"question": Q, "answer": "B"} | OPTIONS[name]])
    assert project.problems("question, answers") == [(SHOWN, ["B", "12"])]


def test_one_question_with_other_options_is_another_problem(project):
    prime = "Which of the following is prime?"
    rows = [
        row(["21", "27", "29", "33"], "C", prime),
        row(["37", "39", "49", "51"], "A", prime),
        row("A) 8 B) 12 C) 15 D) 20", "B"),
    ]
    project.load("a.jsonl", rows)
    assert project.problems("answers") == [(["C", "29"],), (["A", "37"],), (["B", "12"],)]
    assert len(project.trainable()) == 3


@pytest.mark.parametrize(
    "gold", ["b", "(B)", r"\text{B}", r"\textbf{(B)}\ 12", "B. 12", "Option B", ["B"], "12", 12.0]
)
def test_a_gold_may_be_the_letter_the_value_or_both(project, gold):
    project.load("a.jsonl", [row(VALUES, gold)])
    assert project.problems("answers") == [(["B", "12"],)]


@pytest.mark.parametrize(
    "cells",
    [
        {"passage": None, "options": ["(A)8", "(B)12"], "label": "B", "answer": None},
        {"options": ["A)8", "B)12"], "rationale": "It is 0.15 * 80.", "correct": "B"},
        {"answers": ["8", "12"], "correct_answer": "12"},
        {"answers": ["8", "12"], "label": "B"},
        {"choices": {"text": ["8", "12"], "label": ["1", "2"]}, "answerKey": "2"},
    ],
)
def test_columns_that_point_at_an_option_are_golds(project, cells):
    project.load("a.jsonl", [{"question": Q} | cells])
    assert project.problems("question, answers") == [(f"{Q}\n\n(A) 8\n(B) 12", ["B", "12"])]


@pytest.mark.parametrize("cells", [{"label": 2}, {"correct": True, "options": VALUES}])
def test_a_class_or_a_verdict_is_no_gold(project, cells):
    with pytest.raises(UsageError, match="found no answer"):
        project.load("a.jsonl", [{"question": Q} | cells])


@pytest.mark.parametrize(("first", "golds"), [(0, [2, 0]), (1, [3, 1, 4])])
def test_an_index_is_known_by_the_golds_of_the_whole_file(project, first, golds):
    options = [["6", "8", "12", "24"], ["81", "18", "27", "99"], VALUES]
    (file,) = project.load("a.jsonl", list(map(row, options, golds))).files
    assert project.problems("answers")[:2] == [(["C", "12"],), (["A", "81"],)]
    assert any(f"index from {first}" in note for note in file.notes)


@pytest.mark.parametrize(
    ("gold_is", "golds"), [("value", ["C", "2"]), ("index0", ["C", "2"]), ("index1", ["B", "7"])]
)
def test_a_gold_that_could_be_read_two_ways_needs_a_flag(project, gold_is, golds):
    with pytest.raises(UsageError, match=r"--gold-is value or --gold-is index1"):
        project.load("a.jsonl", [row(["5", "7", "2"], 2)])
    project.load("a.jsonl", gold_is=gold_is)
    assert project.problems("answers") == [(golds,)]


def test_a_small_value_with_a_unit_is_not_taken_for_an_index(project):
    project.load("a.jsonl", [row(["3 cm", "5 cm", "0 cm"], 0), row(["7 cm", "9 cm"], 9)])
    assert project.problems("answers") == [(["C", "0 cm"],), (["B", "9 cm"],)]


@pytest.mark.parametrize(
    ("options", "gold", "golds"),
    [
        (["8", "12", "12"], "B", ["B", "C", "12"]),
        ([r"\frac{2}{4}", "1/2", "3"], "B", ["B"]),
        ([r"3.2 \times 10^{4}", r"32 \times 10^{3}"], "A", ["A"]),
        (["odd, even", "even, odd"], "A", ["A"]),
        (["2,5", "3"], "A", ["A"]),
        (["8", "9", "All of the above"], "C", ["C"]),
        (["8", "9", "none of these"], "C", ["C"]),
        (["8", "9", "Both A and B"], "C", ["C"]),
        (["8", "It is the number of phones that she has left at the end of a day."], "B", ["B"]),
        (["AB", "BC", "CD"], "BC", ["B", "BC"]),
        (["A", "B", "C"], "B", ["B"]),
        (VALUES, "B, D", ["BD"]),
        (VALUES, ["D", "B"], ["BD"]),
    ],
)
def test_no_gold_passes_a_wrong_option_or_fails_a_right_one(project, options, gold, golds):
    project.load("a.jsonl", [row(options, gold)])
    assert project.problems("answers") == [(golds,)]


def test_options_that_are_each_others_letters_are_shown_without_letters(project):
    with pytest.raises(UsageError, match="--gold-is letter or --gold-is value"):
        project.load("a.jsonl", [row(["C", "A", "B"], "A")])
    project.load("a.jsonl", gold_is="letter")
    assert project.problems("question, answers") == [(f"{Q}\n\nOptions:\n- C\n- A\n- B", ["C"])]


@pytest.mark.parametrize(
    "listed",
    [
        "(A) 8 (B) 12 (C) 15 (D) 20",
        "\nA. 8\nB. 12\nC. 15\nD. 20\n\nEnter the letter.",
        "A: $8$  B: $12$  C: $15$  D: $20$",
        r"$\textbf{(A)}\ 8\qquad\textbf{(B)}\ 12\qquad\textbf{(C)}\ 15\qquad\textbf{(D)}\ 20$",
        r"$\mathrm{(A) \ } 8\qquad \mathrm{(B) \ } 12\qquad \mathrm{(C) \ } 15$",
        "Use the point A. （A）8（B）12（C）15",
        "(a) 8, (b) 12, (c) 15",
    ],
)
def test_options_in_the_question_stay_as_written(project, listed):
    project.load("a.jsonl", [(f"{Q} {listed}", r"\text{(B)}")])
    assert project.problems("question, answers") == [(f"{Q} {listed}", ["B", "12"])]


def test_a_value_gains_the_letter_of_its_option_in_the_question(project):
    project.load("a.jsonl", [(SHOWN, "12.0"), (f"{SHOWN}0", "13")])
    assert project.problems("answers") == [(["12.0", "B"],), (["13"],)]


def test_options_in_both_the_question_and_a_column_are_shown_once(project):
    question = f"{Q} (A) 8 (B) 12 (C) 15 (D) 20"
    project.load("a.jsonl", [row(VALUES, "B", question), row(list("ABCD"), "B", f"So: {question}")])
    assert project.problems("question, answers") == [
        (question, ["B", "12"]),
        (f"So: {question}", ["B", "12"]),
    ]


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (row(VALUES, "E"), "bad_gold"),
        (row(VALUES, "13"), "bad_gold"),
        (row(VALUES, "(B) 15"), "bad_gold"),
        (row("8 12 15 20", "B"), "no_options"),
        (row(["8", None, "15"], "C"), "no_options"),
        (row(["B) 8", "A) 12"], "A"), "no_options"),
        ({"question": Q, "A": "2-Jan", "B": "3", "C": "4", "answer": "A"}, "no_options"),
        ({"question": "Which point? (A) B (B) C (C) A", "answer": "A"}, "bad_gold"),
        ({"question": "Which of the following numbers is largest?", "answer": "D"}, "no_options"),
        ({"question": "A bus goes 60 km in an hour. How fast?", "answer": "A"}, "no_options"),
        ({"question": "In triangle ABC, the largest angle is ( )", "answer": "B"}, "no_options"),
        ({"question": "Find angle B.", "answer": "B", "question_type": "MCQ"}, "no_options"),
    ],
)
def test_a_choice_that_cannot_be_trusted_is_rejected(project, cells, reason):
    project.load("a.jsonl", [cells])
    assert project.rejects("reason") == [(reason,)]


@pytest.mark.parametrize(
    ("question", "gold"),
    [
        ("Points A(1, 2) and B(3, 3) are given. Which is farther from the origin?", "B"),
        ("In triangle ABC, which side is the longest?", "BC"),
        ("Simplify $ab/b$.", "a"),
        (r"Simplify $\frac{abc}{ac}$.", "b"),
        ("Convert 171 to base 16.", "AB"),
        ("What is 100 in Roman numerals?", "C"),
        ("Ann scores 95. What letter grade does she get?", "A"),
        ("Plan (A) costs 5 and plan (B) costs 7 and plan (C) costs 9. Which is cheapest?", "A"),
        ("Find the limit of $(1 + 1/n)^n$.", "e"),
        ("If P(A) = 0.2, P(B) = 0.3 and P(C) = 0.5, which event is likeliest?", "C"),
    ],
)
def test_a_letter_that_the_question_uses_is_a_gold(project, question, gold):
    project.load("a.jsonl", [(question, gold)])
    assert project.problems("answers") == [([gold],)]


def test_a_letter_that_is_the_answer_itself_can_be_kept(project):
    project.load("a.jsonl", [("Which note is a fifth above F?", "C")])
    assert "--gold-is value" in project.rejects("detail")[0][0]
    project.load("a.jsonl", gold_is="value")
    assert (project.problems("answers"), project.rejects()) == ([(["C"],)], [])


def test_a_column_of_options_with_any_name_is_pointed_out(project):
    rows = [{"question": Q, "endings": VALUES, "answer": "B"}]
    (file,) = project.load("a.jsonl", rows).files
    assert "pass --options endings" in file.notes[0]
    assert project.rejects("reason") == [("no_options",)]
    project.load("a.jsonl", options="endings")
    assert (project.problems(), project.rejects()) == ([(SHOWN, "B")], [])


def test_options_and_tables_that_first_appear_late_in_a_file_are_read(project):
    rows = [(f"{n} + 0?", n) for n in range(250)]
    table = {"question": "R?", "table": "x | 1", "answer": 1}
    late = [row(VALUES, "B"), row(VALUES, 1, "Q?"), table]
    project.load("a.jsonl", [*rows, *late])
    assert project.problems()[250:] == [(SHOWN, "B"), ("x | 1\n\nR?", "1")]
    assert project.rejects() == [(252, "bad_gold")]


def test_a_question_is_held_out_with_any_options_or_none(project):
    project.load("eval.jsonl", [row(VALUES, "B"), row(None, "4", "2 + 2?")], role="eval")
    project.load(
        "a.jsonl", [row(None, "12"), row(["12", "1"], "A"), row(["3", "4"], "B", "2 + 2?")]
    )
    assert project.rejects("reason") == [("contaminated",)] * 3


@pytest.mark.parametrize(
    "cells",
    [{"A": 1, "B": -12, "C": 20}, {"answer_1": "12", "answer_2": "15", "answer_3": "12"}],
)
def test_lettered_columns_that_no_gold_picks_from_are_no_options(project, cells):
    project.load("a.jsonl", [{"question": Q, "answer": "12"} | cells])
    assert project.problems("question, answers") == [(Q, ["12"])]


@pytest.mark.parametrize("settings", ["calculator allowed", ["shuffled", "timed"]])
def test_the_advice_on_options_that_are_none_leaves_them_out(project, settings):
    project.load("a.jsonl", [{"question": Q, "options": settings, "answer": "12"}])
    assert "--ignore it" in project.rejects("detail")[0][0]
    project.load("a.jsonl", ignore="options")
    assert (project.problems(), project.rejects()) == ([(Q, "12")], [])


@pytest.mark.parametrize("cells", [{"distractor1": "8"}, {"target_scores": {"8": 0, "12": 1}}])
def test_wrong_answers_that_are_left_out_are_named(project, cells):
    (file,) = project.load("a.jsonl", [{"question": Q, "answer": "12"} | cells]).files
    (note,) = file.notes
    assert note.startswith(f"Left out the wrong answers in `{next(iter(cells))}`.")


def test_a_label_beside_lettered_columns_that_are_no_options_is_no_gold(project):
    cells = {"question": Q, "A": 1, "B": -12, "C": 20, "label": "easy", "solution": r"\boxed{12}"}
    project.load("a.jsonl", [cells])
    assert project.problems() == [(Q, "12")]
