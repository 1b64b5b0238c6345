"""`review --file`."""

import json

import pytest

import stepmine
from tests.reviewing.sums import RUN, rows

OPINIONS = "SELECT step, score, reason, reviewer FROM reviews ORDER BY reviewer, node_id"


@pytest.fixture
def leaves(sums):
    """The problem and the leaf of each solution, in the order of the file."""
    return rows(sums, 'SELECT problem_id, leaf_id FROM solutions ORDER BY "row"')


@pytest.fixture
def take(sums, leaves, tmp_path):
    """Import a text in which `{0}` is the id of the first solution."""

    def take(text, encoding="utf-8", **options):
        ids = [f"{RUN}/1/{problem}/0/{leaf}" for problem, leaf in leaves]
        (file := tmp_path / "answers.csv").write_bytes(text.format(*ids).encode(encoding))
        return stepmine.review(file=file, workspace=sums, **options)

    return take


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("id,first_wrong_step,reason\n{2},2,Trop é\n{0},,\n", "utf-8"),
        ("Audit;;\r\n;;\r\nReason;First wrong step ;ID\r\nTrop é;2,0;{2} \r\n; ;{0}\r\n", "cp1252"),
        (
            "id\tfirst_wrong_step (or none)\treason\r\n{2}\tStep 2\tTrop é\r\n{0}\r\n\t\t\r\n",
            "utf-16",
        ),
        ('[{{"id": "{2}", "first_error": 1.0, "reason": "Trop é"}}, {{"id": "{0}"}}]', "utf-8-sig"),
    ],
)
def test_a_file_reads_alike_however_it_was_saved(sums, take, text, encoding):
    summary = take(text, encoding)
    assert (summary.taken, summary.blank, summary.refused) == (1, 1, [])
    assert rows(sums, OPINIONS) == [(1, 1, None, "file"), (2, 0, "Trop é", "file")]


def test_the_views_have_the_same_columns_with_opinions_and_without(sums, take):
    def schemas():
        with stepmine.connect(workspace=sums) as connection:
            views = (connection.sql(f"FROM {name}") for name in ("reviews", "reviewed"))
            return [(view.columns, view.types) for view in views]

    before = schemas()
    take("id,first_wrong_step\n{0},none")
    assert schemas() == before


def test_bad_rows_are_refused_one_by_one(sums, take, leaves, cli, tmp_path):
    lines = {
        "{0},0": "from 1, or none",
        "{0},yes": "'yes'",
        "{0},1.5": "'1.5'",
        "{0},4": "the solution has 3",
        "{1},none": None,
        "{1},3": "row 6 has another verdict",
        "{1}99,none": "has no step",
        "x{1},none": "has no trees in xsolutions-sums",
        f"{RUN}/2/{leaves[0][0]}/0/1,none": "round 2 has no trees",
        f"{RUN}/1/feed/0/1,none": "has no problem feed",
        f"{RUN}/1/{leaves[5][0]}/0/1,none": "thinking",
        "12,none": "needs the id",
    }
    summary = take("\n".join(["id,first_wrong_step", *lines]))
    wanted = [(number, why) for number, why in enumerate(lines.values(), 2) if why]
    assert [number for number, _ in summary.refused] == [number for number, _ in wanted]
    assert all(why in said for (_, why), (_, said) in zip(wanted, summary.refused, strict=True))
    assert rows(sums, "SELECT count(*), min(score) FROM reviews") == [(3, 1)]
    shown = cli("review", "--file", tmp_path / "answers.csv", "-w", sums)
    assert (shown.status, "row 5: it names step 4" in shown.out) == (1, True)
    with pytest.raises(stepmine.UsageError, match=r"no column of verdicts.*It has: id, grade"):
        take("id,grade\n{0},A")


def test_a_second_import_replaces_the_verdicts_that_it_holds(sums, take):
    found = "SELECT first_error FROM reviewed WHERE first_error IS NOT NULL ORDER BY leaf_id"
    first = "id,first_wrong_step\n{0},none\n{4},3\n"
    assert [take(first).changed_problems for _ in range(2)] == [1, 0]
    assert rows(sums, found) == [(-1,), (2,)]
    take("id,first_wrong_step\n{0},\n{4},1\n")
    assert rows(sums, found) == [(-1,), (0,)]
    assert rows(sums, "SELECT count(*) FROM opinions") == [(4,)]

    assert take("id,first_wrong_step\n{1},2\n").contested_steps == 1
    assert rows(sums, found) == [(1,), (1,), (0,)]
    assert take("id,first_wrong_step\n{1},none\n").contested_steps == 0
    assert rows(sums, found) == [(-1,), (-1,), (0,)]
    assert rows(sums, "SELECT state FROM runs WHERE kind = 'review'") == [("finished",)]
    stepmine.regrade(workspace=sums)
    assert rows(sums, found) == [(-1,), (-1,), (0,)]


def test_scores_and_first_errors_by_a_programs_keys(sums, leaves, tmp_path):
    (plain, _), (thinker, leaf) = leaves[0], leaves[6]
    lines = [
        {"problem_id": plain, "node_id": 1, "score": "80%", "reviewer": "A/b"},
        {"problem_id": plain, "node_id": 6, "score": False, "reviewer": "A/b"},
        {"problem_id": plain, "node_id": 8, "score": 80},
        {"problem_id": thinker, "leaf_id": leaf, "first_error": 2},
        {"problem_id": thinker, "leaf_id": leaf, "first_error": 0},
    ]
    (file := tmp_path / "scores.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert "names no run" in stepmine.review(file=file, workspace=sums).refused[0][1]
    summary = stepmine.review(file=file, workspace=sums, run=RUN, name="prm")
    assert [number for number, _ in summary.refused] == [3, 5]
    assert rows(sums, OPINIONS) == [
        (1, 0.8, None, "A/b"),
        (2, 0, None, "A/b"),
        (1, 1, None, "prm"),
        (2, 0, None, "prm"),
    ]
