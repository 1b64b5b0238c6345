"""Corpora as people keep them, and what the index may return."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stepmine
from stepmine.problems.identity import problem_id
from stepmine.retrieval.index import build_index, open_index
from stepmine.retrieval.leaks import LeakDetector
from stepmine.schemas.job import RetrievalSpec
from stepmine.schemas.records import Problem
from stepmine.store.workspace import Workspace

TEXTS = [
    "A cone's volume is a third of its base times its height.",
    "Héron's formula gives a triangle's area from its sides.",
    "The volume of a cube is its side cubed.",
]
SQUAD = {
    "data": [
        {
            "title": "",
            "paragraphs": [
                {"context": TEXTS[0], "qas": []},
                {
                    "context": TEXTS[1],
                    "qas": [
                        {"question": "Whose formula?", "answers": [{"text": "Héron's"}] * 2},
                        {"question": "Why?", "answers": [], "is_impossible": True},
                    ],
                },
            ],
        },
        {
            "paragraphs": [
                {
                    "context": TEXTS[2],
                    "qas": [{"question": "Cubed what?", "answers": [{"text": "its side"}]}],
                }
            ]
        },
    ]
}
WRITERS = {
    "notes.txt": lambda path: path.write_text(
        "\r\n \r\n".join(TEXTS).replace("is its", "is\r\nits"), "utf-16"
    ),
    "notes.md.gz": lambda path: path.write_bytes(gzip.compress("\n\n".join(TEXTS * 2).encode())),
    "rows.jsonl": lambda path: path.write_text(
        "\n".join(json.dumps({"Text": t}) for t in TEXTS) + "\n{"
    ),
    "rows.parquet": lambda path: pq.write_table(pa.table({"passage": [*TEXTS, None]}), path),
    "squad.json": lambda path: path.write_text(json.dumps(SQUAD, indent=1)),
}


def search(workspace, corpus, question, count=3, seen=(), **settings):
    store = Workspace.open(workspace, create=True)
    name = build_index(store, RetrievalSpec(corpus=str(corpus), **settings))
    with open_index(store, name) as index:
        return index.search(Problem(problem_id(question), question, ()), question, count, seen)


@pytest.mark.parametrize("name", WRITERS)
def test_every_layout_gives_the_same_passages(name, tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    WRITERS[name](corpus / name)
    found = search(tmp_path / "w", corpus, "What volume has a cone of height 3?")
    assert [each.text for each in found] == [TEXTS[0], TEXTS[2]]
    assert found[0].score > found[1].score > 0
    assert [each.text for each in search(tmp_path / "w", corpus, "Use héron.")] == [TEXTS[1]]
    assert (
        search(tmp_path / "w", corpus, "The volume?", 1, {found[1].passage_id})[0].text == TEXTS[0]
    )
    assert (
        search(tmp_path / "w", corpus, "Is it the?")
        == search(tmp_path / "w", corpus, "Zebras?")
        == []
    )


def test_squads_questions_import(tmp_path):
    WRITERS["squad.json"](tmp_path / "squad.json")
    stepmine.import_problems(tmp_path / "squad.json", workspace=tmp_path / "w")
    with stepmine.connect(workspace=tmp_path / "w") as connection:
        taken = connection.sql("SELECT row, question, answers FROM problems ORDER BY 1").fetchall()
        left = connection.sql("SELECT row, reason FROM rejects ORDER BY 1").fetchall()
    assert taken == [(2, "Whose formula?", ["Héron's"]), (4, "Cubed what?", ["its side"])]
    assert left == [(1, "no_question"), (3, "no_answer")]


def test_an_index_is_built_once_and_again_if_damaged(tmp_path):
    WRITERS["notes.txt"](corpus := tmp_path / "notes.txt")
    first = search(tmp_path / "w", corpus, "A cube?")
    (stored,) = (tmp_path / "w/indexes").glob("*/passages.parquet")
    assert search(tmp_path / "w", corpus, "A cube?") == first != []
    assert list((tmp_path / "w/indexes").glob("*/passages.parquet")) == [stored]
    stored.write_bytes(b"")
    assert search(tmp_path / "w", corpus, "A cube?") == first
    assert search("memory://stepmine-index", corpus, "A cube?") == first  # As in an object store.


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"words": "Some."}', "needs a column named text.*it has words"),
        ("a.txt", "\n \n", "holds no text"),
        ("a.txt", "The a is.", "no word to search by"),
    ],
)
def test_a_corpus_with_nothing_to_find_is_refused(name, content, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(stepmine.UsageError, match=message):
        search(tmp_path / "w", tmp_path / name, "Why?")


QUESTION = (
    "Mia has 14 red marbles and buys 23 blue marbles at the fair. How many marbles has she now?"
)


def test_no_part_of_a_worked_copy_of_the_question_is_returned(tmp_path):
    worked = (
        f"Exercise 4. {QUESTION} Solution: she adds the marbles, and so Mia has 37 marbles in all."
    )
    others = [f"Marbles number {n} are glass." for n in range(3)]
    (corpus := tmp_path / "book.txt").write_text("\n\n".join([*others, worked]))
    texts = [each.text for each in search(tmp_path / "w", corpus, QUESTION, 9, passage_words=25)]
    assert texts == others
    assert "37 marbles" in search(tmp_path / "w", corpus, "Mia adds?", passage_words=25)[0].text


@pytest.mark.parametrize(
    ("other", "family", "is_near"),
    [
        (QUESTION.replace("14", "15"), "other", True),
        (QUESTION.replace("Mia", "Tom"), "other", True),
        (f"{QUESTION} Then she loses 2. " + "Think hard about it. " * 20, "other", True),
        ("Mia has 14 red marbles and buys 23 blue marbles at the fair.", "other", True),
        ("At the fair Mia buys 23 marbles. She had 14. How many now?", "other", True),
        ("A girl's collection grows. By how much?", "family", True),
        ("Mia has 9 marbles and loses 4. How many are left?", "other", False),
        ("A bus takes 14 minutes for 23 stops. How long is one?", "other", False),
    ],
)
def test_which_problems_are_too_near(other, family, is_near):
    leaks = LeakDetector(Problem("own", QUESTION, (), family_id="family"))
    assert leaks.solves_it("other", family, other) is is_near


SOLUTION = "She adds the marbles, and so Mia has 37 marbles."
OTHER = "Marbles are made of glass."


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.md", f"{OTHER}\n\n## Problem\n\n{QUESTION}\n\n## Solution\n\nEasy.\n\n{SOLUTION}"),
        ("a.json", json.dumps([OTHER, {"question": QUESTION, "text": SOLUTION}])),
        ("a.csv", f'problem,solution\n"{QUESTION}","{SOLUTION}"\nWhat of?,{OTHER}'),
    ],
    ids=["markdown", "json", "csv"],
)
def test_nor_is_a_solution_that_stands_apart_from_its_question(name, content, tmp_path):
    (corpus := tmp_path / name).write_text(content)
    assert [each.text for each in search(tmp_path / "w", corpus, QUESTION)] == [OTHER]
    assert search(tmp_path / "w", corpus, "She adds?")[0].text == SOLUTION


def test_training_is_shown_no_evaluation_question(tmp_path):
    (corpus := tmp_path / "a.json").write_text(json.dumps([OTHER, f"{QUESTION} {SOLUTION}"]))
    (tmp_path / "test.json").write_text(json.dumps([{"question": QUESTION, "answer": 37}]))
    stepmine.import_problems(tmp_path / "test.json", workspace=tmp_path / "w", role="eval")
    store = Workspace.open(tmp_path / "w")
    name = build_index(store, RetrievalSpec(corpus=str(corpus)))
    for for_training, count in ((False, 2), (True, 1)):
        with open_index(store, name, for_training=for_training) as index:
            assert len(index.search(Problem("p", "Marbles?", ()), "Marbles?", 3, ())) == count


@pytest.mark.parametrize(
    ("content", "query", "expected"),
    [
        (
            "# Law of cosines\n\nIt states:\n\n$$c^2 = a^2$$\n\nwhere c is a side.\n\nNext.",
            "Cosines?",
            "# Law of cosines It states: $$c^2 = a^2$$ where c is a side.",
        ),
        ("Tin is soft.\nIron is hard.\nGold is dense.\n", "Iron?", "Iron is hard."),
        ("圆的面积是半径的平方乘以π。\n\n勾股定理。", "求圆的面积", "圆的面积是半径的平方乘以π。"),
    ],
    ids=["formula", "a fact a line", "chinese"],
)
def test_notes_are_cut_where_a_reader_would(content, query, expected, tmp_path):
    (corpus := tmp_path / "notes.md").write_text(content)
    assert [each.text for each in search(tmp_path / "w", corpus, query)] == [expected]
