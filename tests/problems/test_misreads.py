"""A row that is read otherwise than before takes its earlier problem out of training."""

import shutil
from pathlib import Path

import pytest

import stepmine
from stepmine.schemas.problem_tables import TRAINABLE

Q = "How many edges has a cube?"
SHOWN = f"{Q}\n\n(A) 6\n(B) 8\n(C) 12"
CUBE = {"question": Q, "choices": ["6", "8", "12"], "answer": 2}
ROWS = [CUBE, {"question": "Find x.", "image": "x.png", "answer": 3}, ("2 + 2?", "4")]
BARE = {"ignore": ["choices", "image"]}
"""Reads a file as the first release did."""


@pytest.mark.parametrize("name", ["a.jsonl", "moved/a.jsonl"])
def test_problems_stored_without_their_options_or_picture_are_set_aside(project, name):
    project.load("a.jsonl", ROWS, **BARE)
    report = project.load(name, ROWS[::-1], gold_is="index0")
    assert (project.trainable(), report.earlier_misread) == ({SHOWN, "2 + 2?"}, 2)
    assert len(project.problems()) == 4
    assert project.load(name, gold_is="index0").earlier_misread == 0
    assert project.has_only_live_files()


def test_the_latest_reading_is_the_one_in_training(project):
    project.write("a.jsonl", [{"question": Q, "context": "A hint: 12.", "id": "p1", "answer": 12}])
    readings = [
        ({"question": "id", "ignore": "context"}, "p1"),
        ({"question": "question"}, f"A hint: 12.\n\n{Q}"),
    ]
    for flags, question in [*readings, ({"ignore": "context"}, Q), readings[1]]:
        project.load("a.jsonl", **flags)
        assert project.trainable() == {question}


def test_a_bare_question_does_not_bring_a_misread_gold_back(project):
    project.load("a.jsonl", [CUBE], **BARE)
    project.load("a.jsonl", gold_is="index0")
    project.load("b.jsonl", [{"question": Q}], no_answers=True)
    assert project.trainable() == {SHOWN}


def test_a_question_from_another_set_is_not_misread(project):
    project.load("a.jsonl", [(Q, "12")])
    project.load("b.jsonl", [CUBE, {"question": Q, "image": "a.png"}], gold_is="index0")
    assert project.trainable() == {Q, SHOWN}


def test_another_file_under_an_old_name_sets_nothing_aside(project):
    for table in ("4 | 10", "20 | 30"):
        project.load("batch.jsonl", [{"question": "The sum?", "table": table, "answer": 1}])
    assert len(project.trainable()) == 2


def test_a_letter_and_its_value_do_not_conflict_with_either(project):
    project.load("a.jsonl", [(SHOWN, "C")])
    project.load("b.jsonl", [(SHOWN, "12.0")])
    assert (project.trainable(), project.rejects("reason")) == ({SHOWN}, [("duplicate",)])


def test_a_workspace_of_the_first_release_takes_the_mark(project):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1", project.workspace)

    def ask(query):
        return stepmine.sql(query, workspace=project.workspace).to_pylist()

    before = ask(f"SELECT question, answer FROM problems WHERE {TRAINABLE}")
    project.load("a.jsonl", [CUBE], **BARE)
    project.load("a.jsonl", gold_is="index0")
    project.load("b.jsonl", [before[0] | {"answer": "987654"}], update_golds=True)
    after = {row["question"] for row in ask(f"SELECT question FROM problems WHERE {TRAINABLE}")}
    assert after == {SHOWN, *(row["question"] for row in before)}
    assert ask("SELECT question FROM problems WHERE misread IS NOT NULL") == [{"question": Q}]
