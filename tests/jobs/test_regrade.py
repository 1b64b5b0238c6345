import json
from pathlib import Path

import pytest

import stepmine
from stepmine.schemas.errors import StorageError
from testbed.rig import all_rows
from tests.support.simulated import import_simulated, simulated_job


def set_golds(workspace, golds):
    file = workspace.parent / "golds.jsonl"
    file.write_text("".join(json.dumps(gold) + "\n" for gold in golds))
    stepmine.import_problems(file, workspace=workspace, update_golds=True)


def query(workspace, text):
    return stepmine.sql(text, workspace=workspace).to_pylist()


def test_nothing_is_written_when_nothing_changed(mined_copy):
    files = sorted(mined_copy.rglob("*"))
    report = stepmine.regrade(workspace=mined_copy)
    assert (report.problems, report.changed_verdicts) == (24, {})
    assert sorted(mined_copy.rglob("*")) == files


def test_a_problems_several_trees_stay_apart(simulated_server, tmp_path):
    workspace = import_simulated(tmp_path, 3)
    stepmine.generate(simulated_job(simulated_server, search={"trees": 2}), workspace=workspace)
    before = all_rows(workspace)
    assert query(workspace, "SELECT count(*) AS n FROM nodes WHERE depth = 0") == [{"n": 6}]
    stepmine.regrade(workspace=workspace)
    assert all_rows(workspace) == before


def test_a_mended_gold_changes_verdicts_q_and_pairs(mined, mined_copy):
    (wrong,) = query(
        mined_copy,
        "SELECT problem_id, question, t.answer, p.answer AS gold FROM trajectories t "
        "JOIN problems p USING (problem_id) JOIN outcomes USING (problem_id) "
        "WHERE difficulty = 'medium' AND verdict = 'wrong' AND flags = [] ORDER BY ALL LIMIT 1",
    )
    set_golds(mined_copy, [{"question": wrong["question"], "answer": wrong["answer"]}])
    report = stepmine.regrade(workspace=mined_copy)
    assert report.changed_verdicts.keys() == {("wrong", "correct"), ("correct", "wrong")}

    mine = f"WHERE problem_id = '{wrong['problem_id']}'"
    assert query(mined_copy, f"SELECT DISTINCT answer FROM sft {mine}") == [
        {"answer": wrong["answer"]}
    ]
    finals = query(mined_copy, f"SELECT chosen FROM pairs {mine} AND kind = 'final'")
    assert finals
    assert all(f"boxed{{{wrong['answer']}}}" in pair["chosen"] for pair in finals)

    set_golds(mined_copy, [{"question": wrong["question"], "answer": wrong["gold"]}])
    stepmine.regrade(workspace=mined_copy, round=1)
    assert all_rows(mined_copy) == all_rows(mined)


def test_an_interrupted_regrade_loses_nothing_and_can_be_finished(mined_copy, monkeypatch):
    set_golds(mined_copy, query(mined_copy, "SELECT question, '0.5' AS answer FROM problems"))

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("stepmine.jobs.regrade.retire", interrupt)
        with pytest.raises(KeyboardInterrupt):
            stepmine.regrade(workspace=mined_copy)
    halfway = query(mined_copy, "SELECT graded_against = ['0.5'] AS new FROM outcomes")
    assert (len(halfway), {row["new"] for row in halfway}) == (24, {True, False})
    stepmine.regrade(workspace=mined_copy)
    assert query(mined_copy, "SELECT DISTINCT difficulty FROM outcomes") == [{"difficulty": "hard"}]


def test_a_round_without_trees_is_refused(mined):
    with pytest.raises(stepmine.UsageError, match="Round 2 has no trees"):
        stepmine.regrade(workspace=mined, round=2)


def test_repair_rebuilds_a_derived_file_with_no_model(mined, mined_copy):
    file = next(mined_copy.glob("pairs/*/*.parquet"))
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(StorageError, match=rf"{file.name} is damaged.*stepmine repair"):
        stepmine.connect(workspace=mined_copy)
    report = stepmine.repair(workspace=mined_copy)
    assert (report.damaged, report.dropped) == ((str(file),), 0)
    assert all_rows(mined_copy) == all_rows(mined)


def test_repair_drops_a_damaged_tree_file_and_generate_makes_it_again(
    mined, mined_copy, simulated_server
):
    file = next(mined_copy.glob("nodes/*/*.parquet"))
    content = bytearray(file.read_bytes())
    content[len(content) // 4] ^= 0xFF
    file.write_bytes(content)
    dropped = stepmine.repair(workspace=mined_copy).dropped
    summary = stepmine.generate(simulated_job(simulated_server), workspace=mined_copy)
    assert summary.this_call.done == dropped > 0
    assert all_rows(mined_copy) == all_rows(mined)


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(b"PAR1")])
def test_a_lost_problem_file_comes_back_by_import_and_costs_no_tree(mined, mined_copy, damage):
    (file,) = mined_copy.glob("problems/*.parquet")
    damage(file)
    with pytest.raises(StorageError, match=rf"(?s){file.name}.*stepmine repair"):
        query(mined_copy, "FROM sft")
    report = stepmine.repair(workspace=mined_copy)
    assert (report.damaged, report.needs_import) == ((str(file),), True)
    import_simulated(mined_copy.parent, 24)
    assert query(mined_copy, "FROM sft ORDER BY ALL") == query(mined, "FROM sft ORDER BY ALL")
