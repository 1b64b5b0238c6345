"""Damage is noticed and named, and `repair` keeps every tree that is whole."""

import json
import random
import shutil
from pathlib import Path

import fsspec
import pytest

import stepmine
from stepmine.schemas.errors import StorageError
from testbed.rig import all_rows
from tests.support.simulated import import_simulated, simulated_job

FIXTURES = Path(__file__).parents[1] / "fixtures"
LOSSES = pytest.mark.parametrize(
    "lose", [Path.unlink, lambda file: file.write_bytes(b"")], ids=["deleted", "emptied"]
)


def query(workspace, text):
    return [tuple(row.values()) for row in stepmine.sql(text, workspace=workspace).to_pylist()]


def export(workspace):
    out = workspace.parent / "out"
    return stepmine.export("sft", format="trl", out=out, workspace=workspace, overwrite=True)


def remove(workspace, *folders):
    for folder in folders:
        shutil.rmtree(workspace / folder)


def rows_but_tokens(workspace):
    outcomes = query(workspace, "SELECT * EXCLUDE prompt_tokens FROM outcomes ORDER BY ALL")
    return all_rows(workspace) | {"outcomes": outcomes}


def flip(file, bit):
    content = bytearray(file.read_bytes())
    content[bit // 8] ^= 1 << bit % 8
    file.write_bytes(content)


@pytest.mark.parametrize(
    "folders", [["outcomes"], ["outcomes", "commits"], ["outcomes", "pairs", "manifests"]]
)
def test_an_unfinished_copy_keeps_its_trees_before_and_after_the_rest_arrives(
    mined, mined_copy, folders
):
    remove(mined_copy, *folders)
    report = stepmine.repair(workspace=mined_copy)
    assert (report.rebuilt, report.estimated, report.dropped) == (24, 24, 0)
    assert rows_but_tokens(mined_copy) == rows_but_tokens(mined)
    assert stepmine.status(workspace=mined_copy) == stepmine.status(workspace=mined)
    assert set(report.trashed) == {str(p) for p in mined_copy.glob("trash/**/*.*")} != set()
    for folder in folders:
        shutil.copytree(mined / folder, mined_copy / folder, dirs_exist_ok=True)
    assert rows_but_tokens(mined_copy) == rows_but_tokens(mined)
    export(mined_copy)
    assert stepmine.repair(workspace=mined_copy).dropped == 0
    assert rows_but_tokens(mined_copy) == rows_but_tokens(mined)


def test_trees_that_arrive_after_a_repair_are_adopted(mined, mined_copy):
    remove(mined_copy, "nodes")
    assert stepmine.repair(workspace=mined_copy).dropped == 24
    shutil.copytree(mined / "nodes", mined_copy / "nodes")
    assert stepmine.repair(workspace=mined_copy).rebuilt == 24
    assert rows_but_tokens(mined_copy) == rows_but_tokens(mined)


def test_trees_wait_for_their_problems(mined, mined_copy):
    remove(mined_copy, "outcomes", "problems")
    report = stepmine.repair(workspace=mined_copy)
    assert (report.rebuilt, report.dropped, report.needs_import) == (0, 0, True)
    assert "import them again" in report.waiting[0]
    shutil.copytree(mined / "problems", mined_copy / "problems")
    assert stepmine.repair(workspace=mined_copy).rebuilt == 24
    assert rows_but_tokens(mined_copy) == rows_but_tokens(mined)


@pytest.mark.parametrize("folders", [["commits"], ["commits", "choices"], ["outcomes"]])
def test_files_of_the_first_release_are_adopted_with_all_their_tables(tmp_path, folders):
    old = FIXTURES / "format-1-chosen"
    workspace = shutil.copytree(old, tmp_path / "workspace")
    remove(workspace, *folders)
    stepmine.repair(workspace=workspace)
    assert rows_but_tokens(workspace) == rows_but_tokens(old)


def test_runs_that_chose_their_answers_wait_for_their_manifests(tmp_path):
    old = FIXTURES / "format-1-chosen"
    workspace = shutil.copytree(old, tmp_path / "workspace")
    remove(workspace, "outcomes", "manifests")
    report = stepmine.repair(workspace=workspace)
    assert (len(report.waiting), report.trashed) == (2, ())
    shutil.copytree(old / "manifests", workspace / "manifests")
    stepmine.repair(workspace=workspace)
    assert rows_but_tokens(workspace) == rows_but_tokens(old)


@LOSSES
def test_a_lost_record_is_noticed_and_repaired(mined, mined_copy, lose, caplog):
    lose(record := next(mined_copy.glob("commits/round=1/*")))
    with pytest.raises(StorageError, match=rf"{record.name} is missing or empty.*stepmine repair"):
        export(mined_copy)
    for read in (stepmine.status, stepmine.connect):
        caplog.clear()
        read(workspace=mined_copy)
        assert record.name in caplog.text
    assert stepmine.repair(workspace=mined_copy).damaged == (str(record),)
    assert all_rows(mined_copy) == all_rows(mined)
    assert stepmine.repair(workspace=mined_copy).damaged == ()


@LOSSES
@pytest.mark.parametrize("pairs_too", [False, True])
@pytest.mark.parametrize("command", ["regrade", "generate"])
def test_commands_that_write_adopt_the_trees_of_a_lost_record(
    mined, mined_copy, simulated_server, lose, pairs_too, command
):
    lose(record := next(mined_copy.glob("commits/round=1/*")))
    if pairs_too:
        lose(mined_copy / f"pairs/round=1/{record.stem}.parquet")
    if command == "regrade":
        assert stepmine.regrade(workspace=mined_copy).problems == 24
    else:
        summary = stepmine.generate(simulated_job(simulated_server), workspace=mined_copy)
        assert summary.this_call.problems == 0
    assert all_rows(mined_copy) == all_rows(mined)


def write_rows(file, questions):
    file.write_text("".join(json.dumps({"question": q, "answer": "1"}) + "\n" for q in questions))
    return file


@pytest.mark.parametrize(
    "damage", [Path.unlink, lambda file: file.write_bytes(b""), lambda file: flip(file, 8 * 40)]
)
def test_a_lost_snapshot_does_not_cancel_decontamination(tmp_path, damage):
    workspace, trainable = tmp_path / "w", "SELECT question FROM problems WHERE eval_match IS NULL"
    stepmine.import_problems(write_rows(tmp_path / "a.jsonl", ["A?", "B?"]), workspace=workspace)
    test = write_rows(tmp_path / "test.jsonl", ["B?", "C?"])
    stepmine.import_problems(tmp_path / "a.jsonl", workspace=workspace, decontaminate=test)
    damage(workspace / "commits/imports/00000002.json")
    more = write_rows(tmp_path / "b.jsonl", ["C?", "D?"])
    with pytest.raises(StorageError, match=r"00000002.json.*stepmine repair"):
        query(workspace, trainable)
    with pytest.raises(StorageError, match=r"00000002.json.*stepmine repair"):
        stepmine.import_problems(more, workspace=workspace)
    assert stepmine.repair(workspace=workspace).damaged[-1].endswith("00000002.json")
    stepmine.import_problems(more, workspace=workspace)
    assert sorted(query(workspace, trainable)) == [("A?",), ("D?",)]


def test_held_out_questions_that_arrive_late_still_count(tmp_path):
    workspace, test = tmp_path / "w", write_rows(tmp_path / "test.jsonl", ["B?"])
    first = write_rows(tmp_path / "a.jsonl", ["A?"])
    stepmine.import_problems(first, workspace=workspace, decontaminate=test)
    (workspace / "held_out").rename(tmp_path / "late")
    assert stepmine.repair(workspace=workspace).needs_import
    stepmine.import_problems(write_rows(tmp_path / "b.jsonl", ["B?"]), workspace=workspace)
    (tmp_path / "late").rename(workspace / "held_out")
    with pytest.raises(StorageError, match="held_out"):
        export(workspace)
    stepmine.repair(workspace=workspace)
    assert query(workspace, "SELECT question FROM problems WHERE eval_match IS NULL") == [("A?",)]


@pytest.mark.parametrize("table", ["trajectories", "outcomes", "problems"])
def test_no_flipped_bit_reaches_an_export(mined_copy, table):
    file, rng = next(mined_copy.glob(f"{table}/**/*.parquet")), random.Random(0)
    for bit in rng.sample(range(8 * file.stat().st_size), 15):
        flip(file, bit)
        with pytest.raises(StorageError, match=f"{file.name} is damaged"):
            export(mined_copy)
        flip(file, bit)


@pytest.mark.parametrize(
    ("table", "command"),
    [
        ("nodes", "regrade"),
        ("problems", "regrade"),
        ("problems", "import"),
        ("problems", "generate"),
    ],
)
def test_no_flipped_bit_gets_a_new_checksum(mined_copy, simulated_server, table, command):
    file = next(mined_copy.glob(f"{table}/**/*.parquet"))
    flip(file, 8 * file.read_bytes().index(b"parquet-cpp"))  # No page's checksum covers this.
    run = {
        "regrade": lambda: stepmine.regrade(workspace=mined_copy),
        "import": lambda: import_simulated(mined_copy.parent, 25),
        "generate": lambda: stepmine.generate(
            simulated_job(simulated_server), workspace=mined_copy
        ),
    }[command]
    with pytest.raises(StorageError, match=f"{file.name} is damaged"):
        run()


def test_an_import_names_a_file_whose_columns_are_damaged(mined_copy):
    (file,) = mined_copy.glob("problems/*")
    file.write_bytes(file.read_bytes().replace(b"gold_settled", b"gold_settlee"))
    with pytest.raises(StorageError, match=f"{file.name} is damaged"):
        import_simulated(mined_copy.parent, 25)


def test_an_object_store_has_a_trash_too(mined, tmp_path):
    fs, root = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    fs.put(str(mined), root, recursive=True)
    fs.rm(f"{root}/outcomes", recursive=True)
    report = stepmine.repair(workspace=root)
    assert rows_but_tokens(root) == rows_but_tokens(mined)
    for file in mined.glob("nodes/*/*"):
        assert fs.cat_file(f"{root}/trash/{file.relative_to(mined)}") == file.read_bytes()
        assert any(path.endswith(file.name) for path in report.trashed)
    fs.rm(root, recursive=True)
