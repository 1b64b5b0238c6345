"""Questions and golds are found in the layouts that public sets ship in."""

import json

import pytest

from stepmine.problems.identity import problem_id
from stepmine.schemas.errors import UsageError

Q = "What is 6 times 7?"
DAPO = (
    "Solve the following math problem step by step. The last line of your response should be of "
    "the form Answer: $Answer (without quotes) where $Answer is the answer to the problem.\n\n"
    f'{Q}\n\nRemember to put your answer on its own line after "Answer:".'
)
VERL = f'{Q} Let\'s think step by step and output the final answer after "####".'


def chat(user, *rest):
    return [{"role": "system", "content": "Be brief."}, {"role": "user", "content": user}, *rest]


LAYOUTS = {
    "gsm8k": {"question": Q, "answer": "6 * 7 = <<6*7=42>>42\n#### 42"},
    "math": {"problem": Q, "solution": r"First $\boxed{6}$ rows, which makes $\boxed{42}$."},
    "math-with-remark": {"problem": Q, "solution": r"We get \boxed{42}, and this answer is even."},
    "math500": {"problem": Q, "solution": r"\boxed{x}", "extra_info": {"answer": "42"}},
    "numina": {"problem": Q, "solution": "#### Step 1\nMultiply.\n\\[\n\\boxed{42}\n\\]"},
    "numina-1.5": {"problem": Q, "solution": "Multiply the two.", "answer": "42"},
    "numina-1.5-reviewed": {
        "problem": Q,
        "answer": "42",
        "problem_is_valid": "Yes",
        "solution_is_valid": "Yes",
    },
    "metamath": {"query": Q, "response": "Multiply.\n#### 42\nThe answer is: 42"},
    "dapo": {"prompt": chat(DAPO), "reward_model": {"ground_truth": "42", "style": "rule"}},
    "verl": {
        "prompt": chat(VERL),
        "reward_model": {"ground_truth": "42"},
        "extra_info": {"answer": "Multiply.\n#### 42", "question": Q},
    },
    "verl-box-first": {
        "prompt": chat(rf"Return your final response within \boxed{{}}. {Q}"),
        "gt": 42,
    },
    "verl-box-last": {
        "prompt": chat(f"{Q}\n\nPresent the answer in LaTex format: \\boxed{{Your answer}}"),
        "reward_model": {"ground_truth": "42"},
    },
    "box-then-prose": {
        "problem": Q,
        "solution": "\\boxed{42}\nThe answer is: 42 in all, as shown.",
    },
    "box-then-hashes": {"problem": Q, "solution": r"It is \boxed{42}. #### Done"},
    "bold-label": {"problem": Q, "solution": "Multiply.\n**Final answer:** 42"},
    "twin-columns": {"problem": Q, "question": Q.replace(" ", "\xa0"), "answer": "42"},
    "verl-saved-by-pandas": {"prompt": str(chat(Q)), "reward_model": "{'ground_truth': '42'}"},
    "olympiadbench": {"context": None, "question": Q, "solution": ["So."], "final_answer": ["42"]},
    "aime": {"Problem": Q, "Solution": r"\boxed{042}", "Answer": 42, "question": Q},
    "svamp": {"problem": Q, "solution": 42},
    "svamp-as-published": {"Body": "What is", "Question": "6 times 7?", "Answer": 42},
    "mawps": {"input": Q, "target": 42},
    "alpaca": {"instruction": Q, "input": "", "output": "It is a product. The answer is 42."},
    "chat": {"messages": chat(Q, {"role": "assistant", "content": r"It is \boxed{42}."})},
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_needs_no_flags(project, name):
    project.load("a.jsonl", [LAYOUTS[name]])
    assert project.problems("problem_id, question, answer") == [(problem_id(Q), Q, "42")]


def test_other_columns_and_the_worked_solution_become_metadata(project):
    row = {"problem": Q, "solution": r"So \boxed{42}.", "level": 2.5, "tags": ["é"]}
    (file,) = project.load("sets/algebra-00001-of-00004.jsonl", [row]).files
    ((metadata, name),) = project.problems("metadata, problem_set")
    assert json.loads(metadata) == {"solution": r"So \boxed{42}.", "level": 2.5, "tags": ["é"]}
    assert (name, file.question_column, file.answer_column) == ("algebra", "problem", "solution")


def test_a_list_is_any_of_unless_all_are_required(project):
    rows = [
        {"question": "One root?", "answer": ["3", "-3"]},
        {"question": "All roots?", "answer": ["3", "-3"], "is_multiple_answer": True},
    ]
    project.load("a.jsonl", rows)
    assert project.problems("answer, answers") == [("3", ["3", "-3"]), ("3, -3", ["3, -3"])]


def test_synthetic_problems_and_families(project):
    rows = [
        {"query": Q, "answer": 42, "original_question": Q},
        {"query": "6 times x is 42. Find x.", "answer": 7, "original_question": Q},
        {"query": "B?", "answer": 1, "source": "synthetic_math"},
        {"query": "C?", "answer": 1, "synthetic": "True"},
        {"query": "D?", "answer": 1, "synthetic": False},
    ]
    project.load("a.jsonl", rows)
    assert project.problems("synthetic, family_id = problem_id") == [
        (False, True),
        (True, False),
        (True, True),
        (True, True),
        (False, True),
    ]
    assert project.problems("family_id")[1] == (problem_id(Q),)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"problem": "Prove that 2 is prime.", "solution": "It has no other divisor."}, "proof"),
        ({"problem": "Show that $x > 0$.", "solution": r"Thus $\boxed{x > 0}$."}, "proof"),
        ({"problem": "Prove that one can find a prime.", "solution": r"\boxed{2}"}, "proof"),
        ({"problem": "Show that n > 0, no matter how.", "solution": r"\boxed{n > 0}"}, "proof"),
        ({"problem": "Demonstrate that 7 is odd.", "solution": r"\boxed{7 = 6 + 1}"}, "proof"),
        ({"problem": "求证 $x > 0$。", "solution": r"\boxed{x > 0}"}, "proof"),
        ({"problem": Q, "answer": "42", "problem_is_valid": "Incomplete"}, "no_question"),
        ({"problem": Q, "answer": "42", "solution_is_valid": "Problem not solved"}, "bad_gold"),
        ({"problem": Q, "answer": "proof"}, "proof"),
        ({"problem": Q, "answer": "notfound"}, "no_answer"),
        ({"problem": Q, "answer": " "}, "no_answer"),
        ({"problem": Q, "solution": "We multiply the two numbers."}, "no_answer"),
        ({"problem": Q, "solution": r"It is \boxed{4"}, "no_answer"),
        ({"problem": Q, "solution": r"So $x=\boxed{3}$ or $x=\boxed{-3}$."}, "bad_gold"),
        ({"problem": Q, "answer": {"value": 42}}, "bad_gold"),
        ({"problem": None, "answer": "42"}, "no_question"),
        ({"problem": "x" * 100_001, "answer": "42"}, "too_large"),
    ],
)
def test_a_row_without_a_usable_gold_is_rejected_whole(project, row, reason):
    project.load("a.jsonl", [row])
    assert project.rejects("row, reason, raw") == [(1, reason, json.dumps(row))]
    assert project.problems() == []


def test_a_proof_that_asks_for_a_value_is_taken(project):
    row = {"problem": "Find the least prime, and prove it.", "solution": r"It is \boxed{2}."}
    assert project.load("a.jsonl", [row]).added == 1


@pytest.mark.parametrize(
    ("question", "solution"),
    [
        ("Let $f(x)=x^2$.\n(1) Find $f(3)$;\n(2) Find the minimum.", r"It is 9; then \boxed{0}."),
        ("Let x = 2. $(Ⅰ)$ What is 2x? $(Ⅱ)$ Prove that x > 1.", r"\boxed{x > 1}"),
        ("a) How many are red? b) How many are blue?", r"Red: \boxed{3}. Blue: \boxed{4}."),
        ("Find the width and the length.", r"It is \boxed{3} wide, and the length is \boxed{13}."),
        ("The sum is ____; the product is ____.", r"Sum: \boxed{5}. Product: \boxed{6}."),
    ],
)
def test_the_last_box_is_no_gold_for_a_question_with_several_parts(project, question, solution):
    project.load("a.jsonl", [{"problem": question, "solution": solution}])
    project.load(
        "b.jsonl", [{"messages": chat(question, {"role": "assistant", "content": solution})}]
    )
    assert project.rejects("reason") == [("bad_gold",)] * 2


@pytest.mark.parametrize(
    ("question", "solution"),
    [
        ("Given (1) f(0) = 1; (2) f(n + 1) = 2f(n). Find f(3).", r"\boxed{8}"),
        ("Find f(1) if f is odd. Then find f(1) + f(2).", r"\boxed{8}"),
        ("Which is even? (a) 7 (b) 8", r"So \boxed{8}. The choice is \boxed{\textbf{(b)}\ 8}"),
        ("Find the sum of 3 and 5.", r"It is \boxed{8}. Counting on also gives \boxed{ 8 }."),
        ("Find 3 and 5 added.", r"\boxed{\textbf{(8)}} thus \boxed{08.} thus \boxed{8}"),
        ("Find x and y.", r"First \boxed{3}, from which we get \boxed{5}. In all: \boxed{3, 5}"),
    ],
)
def test_conditions_choices_and_repeated_boxes_are_not_parts(project, question, solution):
    assert project.load("a.jsonl", [{"problem": question, "solution": solution}]).added == 1


def test_a_question_that_failed_its_review_is_still_held_out(project):
    held_out = project.write("eval.jsonl", [{"problem": Q, "problem_is_valid": "Incomplete"}])
    project.load("a.jsonl", [(Q, "42")], decontaminate=held_out)
    assert project.rejects() == [(1, "contaminated")]


def test_gold_columns_that_differ_late_in_a_file_cost_that_row(project):
    rows = [{"question": f"{n} + 0?", "answer": n, "gold": n} for n in range(300)]
    rows[-1]["gold"] = 0
    project.load("a.jsonl", rows)
    assert project.rejects() == [(300, "bad_gold")]


def test_doubt_shows_where_two_columns_differ(project):
    with pytest.raises(UsageError, match=r"in feet.*in yards"):
        project.load("a.jsonl", [{"question": f"{Q * 5} in feet", "problem": f"{Q * 5} in yards"}])


def test_one_column_is_not_both_question_and_answer(project):
    with pytest.raises(UsageError, match="cannot be both"):
        project.load("a.jsonl", [(Q, "42")], question="answer")


def test_doubt_is_an_error_that_flags_settle(project):
    project.write("a.jsonl", [{"question": Q, "problem": "P-7", "answer": "B", "gold": "42"}])
    with pytest.raises(UsageError, match=r"`question`.*`problem`.*--question"):
        project.load("a.jsonl")
    with pytest.raises(UsageError, match=r"`answer`.*`gold`.*--answer"):
        project.load("a.jsonl", question="question")
    with pytest.raises(UsageError, match="Did you mean `gold`"):
        project.load("a.jsonl", question="question", answer="glod")
    project.load("a.jsonl", question="Question", answer="gold")
    assert project.problems() == [(Q, "42")]


def test_a_repeated_header_name_is_doubt(project):
    with pytest.raises(UsageError, match=r"`answer \(2\)`"):
        project.load("a.csv", f"question,answer,answer\n{Q},41,42\n")
    project.load("a.csv", answer="answer (2)")
    assert project.problems() == [(Q, "42")]


def test_flags_find_a_header_of_unknown_names(project):
    project.load("a.csv", f"Blatt 1\nAufgabe;Lösung\n{Q};42\n", question="aufgabe", answer="Lösung")
    assert project.problems() == [(Q, "42")]


def test_no_answers_takes_questions_alone(project):
    with pytest.raises(UsageError, match="--no-answers"):
        project.load("a.csv", f"question\n{Q}\n")
    project.load("a.csv", no_answers=True)
    project.load("b.jsonl", [("B?", "2")], no_answers=True)
    assert project.problems("answer, answers, metadata") == [
        (None, [], "{}"),
        (None, [], '{"answer":"2"}'),
    ]


def test_ids_ignore_spacing_and_unicode_form_but_not_mathematics():
    assert problem_id("Zoë's ﬁrst  ２\r\ncats") == problem_id(" Zoe\u0308’s first\xa02 cats\u200b")
    assert len({problem_id(text) for text in ("2³", "23", "1½", "11/2", "x", "X")}) == 6
    # Ids are stored in every table, so the hash may never change.
    assert problem_id(Q) == "388ba6637d7cc48d"


def test_a_solution_that_lacks_its_marker_is_no_gold(project):
    solutions = ["#### 1", "#### 2", "#### 3", "#### 4", "3+4=7", "Trivial", "1/2"]
    project.load("a.jsonl", [(f"Q{index}?", text) for index, text in enumerate(solutions)])
    assert project.rejects() == [(5, "no_answer"), (6, "no_answer")]
