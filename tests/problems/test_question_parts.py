"""What a question needs besides its own column, and lists that are one answer."""

import json

import pytest

from stepmine.schemas.errors import UsageError
from stepmine.schemas.records import Verdict
from stepmine.tasks.math.judge import judge

Q = "What is the mean of the numbers?"
TABLE = "Pond | Frogs\nNorth | 4\nSouth | 10"
STORY = "Ann counted the frogs in two ponds, and found 4 in the first and 10 in the second."


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        [["Pond", "Frogs"], ["North", 4], ["South", 10]],
        {"Pond": ["North", "South"], "Frogs": [4, 10]},
        [{"Pond": "North", "Frogs": 4}, {"Pond": "South", "Frogs": 10}],
    ],
)
def test_a_table_of_any_shape_goes_before_the_question(project, table):
    project.load("a.jsonl", [{"question": Q, "table": table, "choices": None, "answer": "7"}])
    assert project.problems() == [(f"{TABLE}\n\n{Q}", "7")]


def test_one_question_on_two_tables_is_two_problems(project):
    rows = [
        {"question": Q, "table": TABLE, "answer": "7"},
        {"question": Q, "text": "In jars.", "table": "Top | 20\nLow | 30", "answer": "25"},
    ]
    (file,) = project.load("a.jsonl", rows).files
    assert project.trainable() == {f"{TABLE}\n\n{Q}", f"In jars.\n\nTop | 20\nLow | 30\n\n{Q}"}
    assert "also takes `text`, `table`" in file.notes[0]


@pytest.mark.parametrize("context", [r"Add and halve: \boxed{7}.", f"Q: {Q} A: 7", "None"])
def test_a_column_that_gives_the_answer_away_is_no_context(project, context):
    project.load("a.jsonl", [{"question": Q, "context": context, "answer": "7"}])
    assert project.problems() == [(Q, "7")]


@pytest.mark.parametrize("tag", ["algebra", "Real life", "unit_3", 3, False])
def test_a_column_of_topics_or_ids_is_no_context(project, tag):
    (file,) = project.load("a.jsonl", [{"question": Q, "context": tag, "answer": "7"}]).files
    assert project.problems() == [(Q, "7")]
    assert "Left out `context`" in file.notes[0]


def test_a_late_column_does_not_let_a_column_of_solutions_in(project):
    rows = [
        {"question": f"{n} + 0?", "context": rf"\boxed{{{n}}}", "answer": n} for n in range(202)
    ]
    rows[200] |= {"context": None, "checked": True}
    project.load("a.jsonl", rows)
    assert project.problems()[-1] == ("201 + 0?", "201")


@pytest.mark.parametrize("nothing", [None, "", 0, "0.0", False, {"bytes": None, "path": None}])
def test_an_empty_column_of_pictures_changes_nothing(project, nothing):
    (file,) = project.load("a.jsonl", [{"question": Q, "image": nothing, "answer": 7}]).files
    assert (project.problems(), file.notes) == ([(Q, "7")], ())


def test_the_advice_on_a_column_that_is_left_out_takes_it_in(project):
    row = {"question": Q, "my setup": STORY, "rationale": STORY, "level": "easy", "answer": "7"}
    (file,) = project.load("a.jsonl", [row]).files
    flags = "--question 'my setup' --question question"
    assert file.notes == (f"Left out `my setup`. If the question needs it, pass {flags}.",)
    project.load("a.jsonl", question=["my setup", "question"])
    assert project.trainable() == {f"{STORY}\n\n{Q}"}


@pytest.mark.parametrize("named", [["b", "a"], "b,a"])
def test_named_columns_are_joined_in_order(project, named):
    project.load("a.csv", f"a,b,answer\n{Q},4 and 10,7\n", question=named)
    assert project.problems() == [(f"4 and 10\n\n{Q}", "7")]


def test_an_instruction_and_its_input_are_one_question(project):
    project.load("a.jsonl", [{"instruction": Q, "input": "4, 10", "output": "7"}])
    assert project.problems() == [(f"{Q}\n\n4, 10", "7")]


def test_a_bare_number_is_asked_for_in_its_unit(project):
    row = {"problem_text": "Find the force.", "answer_latex": " 6", "answer_number": "6"}
    project.load("a.jsonl", [row | {"unit": "kN"}])
    assert project.problems() == [("Find the force.\n\nGive the answer in units of kN.", "6")]


def test_numbers_that_are_kept_apart_are_put_back(project):
    rows = "Add number1 and number0.,7 2.5,9.5\nAdd number0 and number1.,7,9\n"
    project.load("a.csv", f"Question,Numbers,Answer\n{rows}")
    assert project.problems() == [("Add 2.5 and 7.", "9.5")]
    assert project.rejects() == [(3, "no_question")]


@pytest.mark.parametrize("in_array", [True, False])
def test_questions_on_one_table_each_get_it(project, in_array):
    row = {
        "table": {"uid": "t1", "table": [["Rent", "9"]]},
        "paragraphs": [{"uid": "p1", "order": 1, "text": "Costs."}],
        "questions": [
            {"question": "Rent?", "answer": 9, "scale": "million"},
            {"question": "Rows?", "answer": 1, "scale": ""},
        ],
    }
    project.load("a.json", json.dumps([row] if in_array else row))
    assert project.problems() == [
        ("Costs.\n\nRent | 9\n\nRent?\n\nGive the answer in units of million.", "9"),
        ("Costs.\n\nRent | 9\n\nRows?", "1"),
    ]


def test_a_list_of_questions_is_found_under_any_name_and_loses_no_passage(project):
    asked = [{"question": Q, "answer": 7}]
    project.load("a.json", json.dumps({"keywords": "frogs", "exercises": asked}))
    assert project.problems() == [(Q, "7")]
    with pytest.raises(UsageError, match="`passage` follows its list"):
        project.load("b.json", json.dumps({"questions": asked, "passage": STORY}))


def message(*parts):
    return {"messages": [{"role": "user", "content": list(parts)}], "ground_truth": {"answer": 43}}


def test_a_message_in_parts_is_read_whole(project):
    parts = [
        {"type": "text", "content": "Add 17 and"},
        {"type": "text", "text": "26.", "image": None},
    ]
    project.load("a.jsonl", [message(*parts)])
    assert project.problems() == [("Add 17 and\n26.", "43")]


def test_earlier_turns_of_a_chat_are_said_to_be_left_out(project):
    turns = [{"role": "user", "content": text} for text in (STORY, Q)]
    (file,) = project.load("a.jsonl", [{"messages": turns, "answer": 7}]).files
    assert "several user turns" in file.notes[0]


@pytest.mark.parametrize(
    "row",
    [
        {"question": Q, "Picture": "images/shaded.png"},
        {"question": Q, "images": [{"bytes": "AAAA", "path": None}]},
        {"question": "Find x. ![](https://example.invalid/angle)"},
        {"question": r"Find x. \includegraphics{angle}"},
        {"question": "<image 1> Find x."},
        {"question": Q, "options": ['<img src="a">', '<img src="b">']},
        message({"type": "image_url", "image_url": {"url": "a"}}, {"type": "text", "text": Q}),
    ],
)
def test_a_problem_that_needs_a_picture_is_rejected(project, row):
    project.load("a.jsonl", [row], no_answers=True)
    assert project.rejects("reason") == [("picture",)]


def test_what_only_looks_like_a_picture_is_taken(project):
    rows = [
        {"question": "What is 6 times 7?", "Picture": None},
        {"question": "What is 6 times 8?", "Picture": "NONE"},
        {"question": "Find $n![x](y + 1)$ if $0<i<2$."},
        {"question": "In the figure, find x. [asy]draw((0,0)--(1,1));[/asy]"},
    ]
    assert project.load("a.jsonl", rows, no_answers=True).added == 4


def test_a_picture_that_is_not_needed_can_be_ignored(project):
    project.load("a.jsonl", [{"question": Q, "image": "a.png", "answer": 7}], ignore="image")
    assert project.problems("question, metadata") == [(Q, '{"image":"a.png"}')]


def test_yes_is_no_gold_for_a_proof(project):
    project.load(
        "a.jsonl", [("Prove that 4 is even.", "Yes"), ("Prove or disprove: 1 < 2.", "True")]
    )
    assert project.rejects() == [(1, "proof")]


@pytest.mark.parametrize(
    ("answer", "kind", "gold"),
    [
        ([5, 9], "list of integer", r"\begin{bmatrix}5 & 9\end{bmatrix}"),
        ([2, 2, 5], "list of integer", "[2, 2, 5]"),
        ([[1, 0], [0, 1]], "matrix", "[[1, 0], [0, 1]]"),
        ([14, 21], "set", "14, 21"),
    ],
)
def test_a_type_column_says_that_a_list_is_one_answer(project, answer, kind, gold):
    project.load("a.json", json.dumps([{"Question": Q, "Answer": answer, "Answer_type": kind}]))
    assert project.problems("answers") == [([gold],)]
    assert (judge(gold, str(answer)), judge(gold, "5")) == (Verdict.CORRECT, Verdict.WRONG)


def test_the_reading_of_a_list_is_stated_with_the_flag_for_the_other(project):
    (file,) = project.load("a.jsonl", [(Q, [5, 9])]).files
    assert "pass --gold-list one" in file.notes[0]
    assert project.problems("answers") == [(["5", "9"],)]
    project.load("a.jsonl", gold_list="one", update_golds=True)
    (((gold,),),) = project.problems("answers")
    verdicts = [judge(gold, predicted).value for predicted in ("[5, 9]", "(5, 9)", "(9, 5)", "5")]
    assert verdicts == ["correct", "correct", "wrong", "wrong"]


def test_a_file_of_whole_columns_is_refused(project):
    columns = {"question": {"0": "A?", "1": "B?"}, "answer": {"0": 1, "1": 2}}
    with pytest.raises(UsageError, match='orient="records"'):
        project.load("a.json", json.dumps(columns))


@pytest.mark.parametrize("column", ["ans", "golden"])
def test_short_names_for_the_gold_are_known(project, column):
    project.load("a.jsonl", [{"grade": 1, "input": Q, column: "7"}])
    assert project.problems() == [(Q, "7")]


@pytest.mark.parametrize(
    ("gold", "amount"),
    [("35 (cm)", 35), ("13 (DVDs)", 13), ("24 (pull-ups)", 24), ("40 (fifth graders)", 40)],
)
def test_a_gold_with_its_unit_in_brackets_is_its_number(project, gold, amount):
    project.load("a.jsonl", [{"body": STORY, "question": Q, "answer": gold}])
    ((stored,),) = project.problems("answer")
    assert judge(stored, str(amount)) is Verdict.CORRECT
    assert judge(stored, str(amount + 1)) is Verdict.WRONG


@pytest.mark.parametrize("gold", ["23(1/3)", "23((1)/(3))"])
def test_a_mixed_number_in_brackets_is_no_product(project, gold):
    project.load("a.jsonl", [{"question": Q, "ans": gold, "equation": "x=70/3"}])
    ((stored,),) = project.problems("answer")
    assert (judge(stored, "70/3"), judge(stored, "23/3")) == (Verdict.CORRECT, Verdict.WRONG)
