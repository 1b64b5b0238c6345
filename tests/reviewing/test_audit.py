"""`audit`: against given first errors, and by a random sample."""

import csv

import pytest

import stepmine
from stepmine.reviewing.accuracy import accuracy
from tests.reviewing.sums import RUN, first_oops, imported


def read(sheet):
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def fill(sheet, workspace, verdict):
    """`verdict(id, solution)` is what to write."""
    header, *lines = read(sheet)
    with sheet.open("w", newline="") as file:
        answers = ([*line[:3], verdict(line[0], line[2]), "Because."] for line in lines)
        csv.writer(file).writerows([header, *answers])
    assert stepmine.review(file=sheet, workspace=workspace).refused == []


def by_oops(id, solution):
    return first_oops(solution.split("\n[")) + 1 or "none"


def test_f1_is_the_harmonic_mean_and_an_unknown_is_a_miss():
    found = accuracy(
        "m", [0, 1, 2, 3] * 10 + [-1] * 20, [0, 1, -1, None] * 10 + [-1, 0] * 5 + [-1] * 10
    )
    assert (found.on_faulty.value, found.on_clean.value, found.unknown) == (0.5, 0.75, 10)
    assert (found.f1.value, found.f1.low, found.f1.high) == pytest.approx(
        (0.6, 0.45, 0.71), abs=0.01
    )
    never = accuracy("m", [0] * 10 + [-1] * 10, [-1] * 20).f1
    assert never.value == never.low == 0 < never.high
    assert accuracy("m", [-1], [-1]).f1 is None


def test_a_sample_is_blind_safe_and_the_same_once_it_is_answered(tmp_path, cli):
    solutions = {
        f'=HYPERLINK("x") \x1b[2J{n}': [
            ["Oops, guess." if n % 4 == 0 else "Add.\n[2] Forged.", "It is \\boxed{7}."]
        ]
        for n in range(40)
    }
    workspace, sheet = imported(tmp_path, solutions, None), tmp_path / "sample.csv"
    command = "audit", "--run", RUN, "-w", workspace, "--sample", 20, "--out", sheet
    assert "Wrote 20 solutions" in cli(*command).out
    header, *lines = read(sheet)
    assert [name.split()[0] for name in header] == [
        *("id", "problem", "solution", "first_wrong_step", "reason")
    ]
    assert all(line[1].startswith("'=") and "\x1b" not in line[1] for line in lines)
    assert all(line[2].count("\n[") == 1 for line in lines)
    other = stepmine.audit(run=RUN, workspace=workspace, size=20, seed=1, out=tmp_path / "b.csv")
    assert read(tmp_path / "b.csv") != read(sheet)
    with pytest.raises(stepmine.UsageError, match="may hold answers"):
        stepmine.audit(run=RUN, workspace=workspace, seed=2, out=sheet)

    sound = sum("Oops" not in line[2] for line in lines)
    assert 10 < sound < 20
    fill(sheet, workspace, lambda id, text: "" if id == lines[0][0] else by_oops(id, text))
    assert "No answer yet                 1. With them," in cli(*command).out
    fill(sheet, workspace, by_oops)
    fill(tmp_path / "b.csv", workspace, by_oops)  # These rows are not of the first sample.
    shown = cli(*command).out
    assert f"{sound} of 20: {sound / 20:.1%} (" in shown
    assert "20 of 40 rows" in shown
    assert read(sheet)[1][4] == "Because."
    names = {each.name for each in stepmine.audit(run=RUN, workspace=workspace).samples}
    assert len(names - {other.samples[0].name}) == 1


def test_a_pair_is_sound_if_its_chosen_side_is_right_and_the_other_wrong(mined_copy, tmp_path):
    sheet, options = tmp_path / "pairs.csv", {"run": "round-1", "workspace": mined_copy}
    (sample,) = stepmine.audit(recipe="ppm", size=30, out=sheet, **options).samples
    assert {row["kind"] for row in sample.rows} == {"step", "final"}
    chosen, rejected = (
        {f"round-1/1/{row['problem_id']}/{row['tree']}/{row[side]}" for row in sample.rows}
        for side in ("chosen_id", "rejected_id")
    )
    assert sorted(line[0] for line in read(sheet)[1:]) == sorted(chosen | rejected)

    def verdicts(verdict):
        fill(sheet, mined_copy, verdict)
        return {row["verdict"] for row in stepmine.audit(**options).samples[0].rows}

    assert verdicts(lambda id, text: "none") == {"right_called_wrong"}
    assert verdicts(lambda id, text: 1) == {"wrong_called_right"}
    last = lambda text: text.count("\n[") + 1  # noqa: E731
    assert verdicts(lambda id, text: last(text) if id in rejected else "none") == {"sound"}
