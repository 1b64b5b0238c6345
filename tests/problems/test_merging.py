"""Repeated rows, repeated imports, mended golds and evaluation sets."""

import pytest

TRAIN = (
    "A train leaves the station at 9 o'clock and runs for 120 miles at a steady speed. "
    "It arrives at noon. What is its speed in miles per hour?"
)
SHORT = r"Compute $\dfrac{10}{4}$."
COPIES = [
    TRAIN.upper().replace(" ", "  "),
    TRAIN.replace("120", "1,500"),
    f"Problem 7. {TRAIN.replace('steady', 'constant')} Show your work.",
    r"compute \frac { 12 } { 4 }.",
]
OTHERS = ["A train has 9 cars of 120 seats. How many seats has it?", r"Compute $10^4$."]
EVAL = [(TRAIN, "40"), (SHORT, "2.5")]
MIXED = [(question, "40") for question in [TRAIN, *COPIES, *OTHERS]]
MESSY = [("A?", "3"), ("A? ", "3.0"), ("B?", "1"), ("B?", "2"), ("C?", ""), ("D?", "4")]


def test_neither_of_two_conflicting_golds_is_trained_on(project):
    report = project.load("a.jsonl", MESSY)
    assert project.problems() == [("A?", "3"), ("B?", "1"), ("D?", "4")]
    assert project.rejects() == [(2, "duplicate"), (4, "conflict"), (5, "no_answer")]
    assert project.trainable() == {"A?", "D?"}
    assert (report.files[0].rows, report.golds_in_doubt) == (6, 1)


def test_importing_twice_changes_no_file(project):
    project.load("a.jsonl", MESSY)
    before = sorted(project.workspace.rglob("*"))
    (project.folder / "link.jsonl").symlink_to("a.jsonl")
    report = project.load("link.jsonl")
    assert (report.added, report.files[0].present, report.golds_in_doubt) == (0, 3, 0)
    assert sorted(project.workspace.rglob("*")) == before


def test_a_mended_file_adds_its_new_rows_and_loses_its_old_rejects(project):
    project.load("a.jsonl", [("A?", "1"), ("B?", ""), ("C?", "")])
    assert project.load("a.jsonl", [("Z?", "9"), ("A?", "1"), ("B?", "2"), ("C?", "")]).added == 2
    assert project.trainable() == {"Z?", "A?", "B?"}
    assert project.rejects() == [(4, "no_answer")]
    assert project.has_only_live_files()


def test_another_file_under_an_old_name_keeps_the_old_rejects(project):
    project.load("batch.jsonl", [("A?", "1"), ("B?", "")])
    project.load("batch.jsonl", [("C?", ""), ("D?", "2")])
    assert project.rejects() == [(1, "no_answer"), (2, "no_answer")]


def test_a_later_conflict_sets_a_problem_aside_until_the_gold_is_settled(project):
    project.load("a.jsonl", [("A?", "1"), ("B?", "2")])
    ids = project.problems("problem_id")
    assert project.load("b.jsonl", [("A?", "5")]).golds_in_doubt == 1
    assert (project.trainable(), project.rejects()) == ({"B?"}, [(1, "conflict")])

    assert project.load("b.jsonl", update_golds=True).golds_updated == 1
    assert project.rejects() == [(1, "duplicate")]
    project.load("a.jsonl")  # As `generate --problems` would: the old gold must not come back.
    assert project.problems() == [("A?", "5"), ("B?", "2")]
    assert (project.trainable(), project.problems("problem_id")) == ({"A?", "B?"}, ids)
    assert project.has_only_live_files()


def test_update_golds_in_the_same_file(project):
    project.load("a.jsonl", MESSY)
    report = project.load("a.jsonl", [("A?", "3"), ("B?", "1"), ("D?", "5")], update_golds=True)
    assert project.problems() == [("A?", "3"), ("B?", "1"), ("D?", "5")]
    assert (project.trainable(), project.rejects()) == ({"A?", "B?", "D?"}, [])
    assert report.golds_updated == 1


def test_an_edited_gold_names_the_remedy(project):
    project.load("a.jsonl", [("A?", "1")])
    project.load("a.jsonl", [("A?", "2")])
    assert project.rejects("detail") == [
        ("it gives 2, but its earlier import has 1; --update-golds replaces it",)
    ]


def test_an_update_that_contradicts_itself_settles_nothing(project):
    project.load("a.jsonl", [("A?", "1")])
    project.load("b.jsonl", [("A?", "2"), ("A?", "3")], update_golds=True)
    assert project.trainable() == set()


def test_update_golds_fills_in_missing_golds(project):
    project.load("a.jsonl", [("A?", "1")], no_answers=True)
    project.load("a.jsonl")
    assert project.problems() == [("A?", None)]
    project.load("a.jsonl", update_golds=True)
    assert (project.problems(), project.rejects()) == ([("A?", "1")], [])


async def test_golds_are_compared_inside_a_running_event_loop(project):
    assert project.load("a.jsonl", MESSY[:2]).files[0].rejected == {"duplicate": 1}


def test_decontaminate_rejects_copies_and_records_the_match(project):
    held_out = project.write("eval.csv", f"problem\n{TRAIN}\n{SHORT}\n")
    project.load("a.jsonl", MIXED, decontaminate=[held_out])
    project.load("a.jsonl")  # The workspace remembers what it holds out.
    assert project.trainable() == set(OTHERS)
    matches = [detail.partition(f" {held_out} ") for (detail,) in project.rejects("detail")]
    assert [(how.split()[0], "numbers" in how, row[:5]) for how, _, row in matches] == [
        ("same", False, "row 2"),
        ("same", False, "row 2"),
        ("same", True, "row 2"),
        ("holds", False, "row 2"),
        ("same", True, "row 3"),
    ]


def test_decontaminate_reaches_problems_that_are_already_in(project):
    project.load("a.jsonl", MIXED)
    report = project.load("a.jsonl", decontaminate=project.write("eval.jsonl", EVAL))
    assert (project.trainable(), report.earlier_held_out) == (set(OTHERS), 5)
    assert (len(project.problems()), project.rejects()) == (len(MIXED), [])


@pytest.mark.parametrize("order", [("train", "eval"), ("eval", "train")])
def test_an_eval_set_is_protected_whichever_came_first(project, order):
    for role in order * 2:
        project.load(f"{role}.jsonl", {"train": MIXED, "eval": EVAL}[role], role=role)
        assert project.has_only_live_files()
    assert project.trainable() == set(OTHERS)
    assert (
        project.sql(
            "SELECT question, answer FROM problems WHERE role = 'eval' AND problem_set = 'eval'"
        )
        == EVAL
    )
    assert len(project.problems()) + len(project.rejects()) == len(MIXED) + len(EVAL)
    assert project.sql("SELECT count(*) - count(DISTINCT problem_id) FROM problems") == [(0,)]


def test_a_role_can_become_eval_but_never_train_again(project):
    for role in ("train", "eval", "train"):
        project.load("a.jsonl", EVAL, role=role)
    assert (project.problems("role"), project.rejects()) == ([("eval",), ("eval",)], [])


def test_an_eval_row_without_a_gold_still_protects_its_rewrites(project):
    project.load("eval.jsonl", [(TRAIN, ""), (SHORT, "2.5")], role="eval")
    project.load("a.jsonl", [{"query": "How fast?", "answer": 40, "original_question": TRAIN}])
    assert project.rejects("reason") == [("contaminated",), ("no_answer",)]
