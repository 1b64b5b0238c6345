import json
import re

import pytest

import stepmine
from stepmine import UsageError
from tests.support.commands import cli
from tests.support.written_trees import write_round


def rows(workspace, query):
    return stepmine.sql(query, workspace=workspace).to_pylist()


def test_the_outline_has_every_node_and_pair(mined):
    (pair,) = rows(mined, "FROM ppm WHERE kind = 'step' ORDER BY ALL LIMIT 1")
    nodes = rows(mined, f"FROM nodes WHERE problem_id = '{pair['problem_id']}' AND depth > 0")

    def listed(text):
        return sorted(map(int, re.findall(r"^[│├└─ ]*#(\d+) ", text, re.MULTILINE)))

    shown = cli("show", pair["problem_id"][:6], "-w", mined).stdout
    assert listed(shown) == sorted(node["node_id"] for node in nodes if node["visits"])
    sides = f"#{pair['chosen_id']} (Q {pair['chosen_q']:+.2f}) over #{pair['rejected_id']} "
    assert re.search(f"step +{re.escape(sides)}.*ppm keeps it", shown)
    everything = stepmine.show(pair["question"].upper(), workspace=mined, every_step=True)
    assert listed(everything) == sorted(node["node_id"] for node in nodes)


def test_a_step_is_shown_in_full_with_its_path(mined):
    (node,) = rows(mined, "FROM nodes WHERE action = 'run' AND q = 1 ORDER BY ALL LIMIT 1")
    shown = stepmine.show(node["problem_id"], workspace=mined, step=node["node_id"])
    assert len(re.findall(r"^#\d+ Q", shown, re.MULTILINE)) == node["depth"]
    assert shown.endswith(f"    > {node['printed']}")
    assert "<end_of" not in shown


def test_a_long_step_is_not_cut(tmp_path):
    text = "word " * 1000 + "end"
    assert f"# {text}" in stepmine.show("word", workspace=write_round(tmp_path, text), step=1)


def test_the_latest_round_is_the_default_and_others_are_named(two_rounds):
    key = rows(two_rounds, "SELECT min(problem_id) AS id FROM problems")[0]["id"]
    shown = stepmine.show(key, workspace=two_rounds)
    assert shown.startswith(f"Problem {key} in round-2")
    assert "Other runs have it too: round-1." in shown
    assert " in round-1" in stepmine.show(key, workspace=two_rounds, run="round-1")


def test_text_stays_text_and_a_changed_gold_is_noticed(tmp_path):
    question = "Is $49{,}994$ [bold]even\x1b[2J?"
    workspace = write_round(tmp_path, question)
    (file := tmp_path / "new.jsonl").write_text(json.dumps({"question": question, "answer": "7"}))
    stepmine.import_problems(file, workspace=workspace, update_golds=True)
    shown = cli("show", "even", "49,994", "-w", workspace).stdout
    assert "[bold]even\\x1b[2J" in shown
    assert "\x1b" not in shown
    assert "The gold is now 7" in shown


@pytest.mark.parametrize(
    ("problem", "options", "message"),
    [
        ("' OR 1=1 --", {}, "No problem with the id or the words"),
        ("?", {}, r"Several questions have '\?'.*\n  [0-9a-f]{16}  \w"),
        (None, {"run": "round-7"}, "There is no run round-7"),
        (None, {"step": 9999}, "no step 9999"),
        (None, {"tree": 3}, "no tree 3"),
    ],
)
def test_what_cannot_be_found_is_said(mined, problem, options, message):
    problem = problem or rows(mined, "FROM problems")[0]["problem_id"]
    with pytest.raises(UsageError, match=message):
        stepmine.show(problem, workspace=mined, **options)
