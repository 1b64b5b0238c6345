import json
import subprocess
import sys
from collections import Counter
from fractions import Fraction

import pytest

import stepmine
from stepmine import UsageError
from stepmine.report import contents as report_contents
from stepmine.report import funnels, trees
from tests.support.written_trees import write_round


def table(workspace, name, round):
    return stepmine.sql(f"FROM {name} WHERE round = {round}", workspace=workspace).to_pylist()


def by(rows, key, value):
    return {row[key]: row[value] for row in rows}


def test_figures_agree_with_a_plain_count_of_a_real_round(mined, contents):
    (shown,) = contents(mined)["rounds"]
    outcomes = table(mined, "outcomes", 1)
    nodes = table(mined, "nodes", 1)
    steps = [node for node in nodes if node["parent_id"] is not None]

    levels = Counter(row["difficulty"] for row in outcomes)
    assert Counter({level: shown[level] for level in ("easy", "medium", "hard")}) == levels
    assert shown["generated_tokens"] == sum(node["generated_tokens"] for node in nodes)
    assert by(shown["statuses"], "status", "steps") == Counter(step["status"] for step in steps)
    verdicts = Counter(row["verdict"] for row in table(mined, "trajectories", 1))
    assert by(shown["verdicts"], "verdict", "trajectories") == verdicts
    qs = [Fraction(int(s["reward_sum"]), s["visits"]) for s in steps if s["visits"]]
    bins = Counter(min(int((q + 1) * 10), 19) for q in qs)
    assert shown["q"] == [bins[index] for index in range(20)]


def test_a_round_is_compared_with_the_one_before_even_when_shown_alone(two_rounds, contents):
    was, now = (by(table(two_rounds, "outcomes", n), "problem_id", "difficulty") for n in (1, 2))
    (shown,) = contents(two_rounds, round=2)["rounds"]
    moves = {(move["was"], move["now"]): move["problems"] for move in shown["change"]}
    assert moves == Counter((was[key], now[key]) for key in now)
    assert shown["ever_solved"] == sum((was[key], now[key]) != ("hard", "hard") for key in now)


def test_funnels_and_rulings_are_the_recipes_own(two_rounds, contents):
    for shown in contents(two_rounds, trees=40)["rounds"]:
        for recipe, members in (("sft", "trajectories"), ("ppm", "pairs")):
            funnel = stepmine.funnel(recipe, workspace=two_rounds, round=shown["round"])
            drops = {drop.reason: drop.rows for drop in funnel.drops}
            assert by(shown["funnels"][recipe]["drops"], "reason", "rows") == drops
            rows = [row for tree in shown["trees"] for row in tree[members]]
            rulings = Counter(row.get("drop_reason_alone") for row in rows)
            assert rulings == drops | {None: funnel.kept}


def test_rulings_are_those_of_the_default_export_over_all_rounds(two_rounds, contents):
    trees = [tree for shown in contents(two_rounds, trees=40)["rounds"] for tree in shown["trees"]]
    for recipe, members in (("sft", "trajectories"), ("ppm", "pairs")):
        funnel = stepmine.funnel(recipe, workspace=two_rounds)
        rulings = Counter(row.get("drop_reason") for tree in trees for row in tree[members])
        assert rulings == {drop.reason: drop.rows for drop in funnel.drops} | {None: funnel.kept}


def test_rounds_show_the_same_problems(two_rounds, contents):
    rounds = contents(two_rounds, trees=8)["rounds"]
    first, second = ([tree["problem_id"] for tree in shown["trees"]] for shown in rounds)
    assert first == second


def test_a_large_rounds_funnels_count_a_sample(two_rounds, contents, monkeypatch):
    monkeypatch.setattr(funnels, "SAMPLE_PROBLEMS", 10)
    (shown,) = contents(two_rounds, round=1)["rounds"]
    counts = Counter(row["problem_id"] for row in table(two_rounds, "trajectories", 1))
    assert (shown["done"], shown["funnels"]["problems"]) == (40, 10)
    assert shown["funnels"]["sft"]["candidates"] == sum(counts[k] for k in sorted(counts)[:10])


def test_sources_split_mixed_sets_and_lump_the_smallest(mined_copy, tmp_path, contents):
    for name, sources in (("mixed", ["a", "b"] * 15), ("linked", map(str, range(25)))):
        rows = [
            {"question": f"{name} {i}?", "answer": 1, "source": s} for i, s in enumerate(sources)
        ]
        (tmp_path / f"{name}.json").write_text(json.dumps(rows))
    for index in range(18):
        (tmp_path / f"{index}x.json").write_text(f'[{{"question": "Q{index}?", "answer": 1}}]')
    stepmine.import_problems(tmp_path / "*.json", workspace=mined_copy)
    (shown,) = contents(mined_copy)["rounds"]
    counts = [(each["source"], each["problems"], each["done"]) for each in shown["sources"]]
    assert counts[:4] == [
        ("linked", 25, 0),
        ("puzzles-0", 24, 24),
        ("mixed / a", 15, 0),
        ("mixed / b", 15, 0),
    ]
    assert counts[19:] == [("3 other sources", 3, 0)]
    assert shown["unsearched"] == 73


def test_the_sample_has_every_difficulty_and_named_problems_come_first(two_rounds, contents):
    last = max(row["problem_id"] for row in table(two_rounds, "outcomes", 1))
    for shown in contents(two_rounds, problem_ids=last[:8])["rounds"]:
        assert [tree["problem_id"] for tree in shown["trees"]] == [last]
    (shown,) = contents(two_rounds, round=1, problem_ids=[last], trees=4)["rounds"]
    assert shown["trees"][0]["problem_id"] == last
    assert {tree["difficulty"] for tree in shown["trees"][1:]} == {"easy", "medium", "hard"}


def test_sampled_trees_stop_at_the_size_limit(two_rounds, contents, monkeypatch):
    monkeypatch.setattr(report_contents, "SAMPLE_BYTES", 200_000)
    rounds = contents(two_rounds, trees=40)["rounds"]
    assert all(shown["trees"] for shown in rounds)
    assert sum(len(json.dumps(r["trees"], separators=(",", ":"))) for r in rounds) <= 200_000


def test_a_huge_tree_is_cut_to_a_smaller_whole_one(two_rounds, contents, monkeypatch):
    monkeypatch.setattr(trees, "MAX_NODES", 30)
    for tree in contents(two_rounds, round=1)["rounds"][0]["trees"]:
        seen = [None]
        for node in tree["nodes"]:
            assert node.get("parent") in seen
            seen.append(node["id"])
        assert len(tree["nodes"]) == 30
        assert tree["nodes_left_out"] > 0
        assert all(p["chosen_id"] in seen and p["rejected_id"] in seen for p in tree["pairs"])


def test_long_texts_are_cut(tmp_path, contents):
    assert len(json.dumps(contents(write_round(tmp_path, "word " * 10_000)))) < 100_000


def test_pilots_are_no_rounds(tmp_path, contents):
    with pytest.raises(UsageError, match="no results yet"):
        contents(write_round(tmp_path, "A question?", run="pilot-1"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"round": 3}, "Name one of 1, 2"),
        ({"problem_ids": ["'); DROP TABLE results; --"]}, "No problem with the id"),
        ({"problem_ids": [""]}, "Several problem ids"),
        ({"trees": 201}, "from 0 to 200"),
        ({"trees": -1}, "from 0 to 200"),
    ],
)
def test_bad_options_leave_an_earlier_report_alone(two_rounds, tmp_path, options, message):
    out = tmp_path / "report.html"
    out.write_text("earlier")
    with pytest.raises(UsageError, match=message):
        stepmine.write_report(workspace=two_rounds, out=out, **options)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_the_command_writes_to_the_current_folder(two_rounds, tmp_path):
    command = [sys.executable, "-m", "stepmine", "report", "-w", two_rounds, "--trees", "3"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("Wrote report.html: 2 rounds, 6 trees")
    assert (tmp_path / "report.html").read_text().startswith("<!doctype html>")
