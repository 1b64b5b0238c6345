"""The commit protocol: what views show, and what a sweep leaves."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest

import stepmine
from stepmine.curation.views import open_tables
from stepmine.schemas.errors import StorageError, UsageError
from stepmine.store.attempts import (
    read_attempts,
    read_records,
    record_path,
)
from stepmine.store.index import read_entries
from stepmine.store.launches import Launch
from stepmine.store.recovery import restore_records
from stepmine.store.sweep import retire, sweep
from stepmine.store.tally import tally
from stepmine.store.workspace import Workspace
from tests.support.attempts import Killed, die_at, globbed, put, shown


def test_newest_regrade_then_done_then_first(store, monkeypatch):
    put(store, "abe", failed=True)
    put(store, "abc", 1)
    put(store, "bcd", 2)
    put(store, "cd", 4, regrade="2")
    put(store, "d", 3, regrade="1")
    expected = [("a", 1), ("b", 1), ("c", 4), ("d", 4), ("e", None)]
    assert shown(store) == expected
    counts = tally(store, read_entries(store))
    assert (counts.done, counts.failed, counts.prompt_tokens) == (4, 1, 10)
    sweep(store, 1)
    assert shown(store) == globbed(store, monkeypatch) == expected


def test_runs_do_not_supersede_each_other(store):
    put(store, "a", 1)
    put(store, "a", 2, run="pilot")
    sweep(store, 1)
    assert sorted(shown(store)) == [("a", 1), ("a", 2)]


@pytest.mark.parametrize("operation", range(5))
def test_a_commit_that_dies_shows_nothing_and_is_adopted_if_whole(store, monkeypatch, operation):
    put(store, "a", 1)
    die_at(monkeypatch, operation)
    with pytest.raises(Killed):
        put(store, "bc", 2)
    assert shown(store) == [("a", 1)]
    sweep(store, 1)
    adopted = [("b", 2), ("c", 2)] if operation == 4 else []
    assert shown(store) == globbed(store, monkeypatch) == [("a", 1), *adopted]


@pytest.mark.parametrize("operation", range(10))
def test_a_sweep_that_dies_changes_no_row(store, monkeypatch, operation):
    put(store, "ab", 1)
    put(store, "bc", 2)
    put(store, "c", 3)
    expected = [("a", 1), ("b", 1), ("c", 2)]
    die_at(monkeypatch, operation)
    with pytest.raises(Killed):
        sweep(store, 1)
    assert shown(store) == expected
    sweep(store, 1)
    assert shown(store) == globbed(store, monkeypatch) == expected


def test_a_writer_whose_files_were_swept_writes_them_again(store, monkeypatch):
    write_json, swept = Workspace.write_json, []

    def sweep_first(self, path, value):
        if not swept:
            swept.append(path)
            sweep(store, 1)
        write_json(self, path, value)

    monkeypatch.setattr(Workspace, "write_json", sweep_first)
    attempt = put(store, "a", 1)
    assert record_path(1, attempt.name) != swept[0]
    assert shown(store) == [("a", 1)]
    sweep(store, 1)
    assert globbed(store, monkeypatch) == [("a", 1)]


def test_a_writer_that_stalls_in_its_record_commits_files_that_are_there(store, monkeypatch):
    write_json = Workspace.write_json

    def stall(self, path, value):
        monkeypatch.setattr(Workspace, "write_json", write_json)
        with self.writer(path) as file:
            sweep(store, 1)
            file.write(json.dumps(value).encode())

    monkeypatch.setattr(Workspace, "write_json", stall)
    attempt = put(store, "a", 1)
    assert all(store.exists(attempt.path(table)) for table in attempt.files)
    assert shown(store) == [("a", 1)]


@pytest.mark.parametrize("lost", [[0], [1], [0, 1]])
def test_adopted_files_keep_their_place_among_regrades(store, lost):
    attempts = put(store, "ab", 1), put(store, "bc", 2, regrade="1")
    store.delete([record_path(1, attempts[index].name) for index in lost])
    sweep(store, 1)
    assert shown(store) == [("a", 1), ("b", 2), ("c", 2)]


def test_a_superseded_tree_goes_to_the_trash(store):
    put(store, "a", 1)
    path = put(store, "a", 2).path("nodes")
    sweep(store, 1)
    assert (store.exists(path), store.exists(f"trash/{path}")) == (False, True)


@pytest.mark.parametrize("damaged", [0, 1], ids=["winner", "rewritten"])
def test_a_sweep_trusts_no_damaged_file(store, damaged):
    attempts = put(store, "ab", 1), put(store, "bc", 2)
    file = Path(store.uri(attempts[damaged].path("nodes")))
    file.write_bytes(file.read_bytes().replace(b"parquet-cpp", b"parquet-cpq"))
    with pytest.raises(StorageError, match=f"{file.name} is damaged"):
        sweep(store, 1)
    assert read_attempts(store) == list(attempts)


def test_no_flipped_bit_changes_a_record_unnoticed(store):
    attempt = put(store, "ab", 1)
    file = Path(store.uri(record_path(1, attempt.name)))
    whole = file.read_bytes()
    for place in range(len(whole)):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        found, damaged = read_records(store, 1)
        assert damaged or [(a.problems, a.totals, a.origin, a.files["nodes"]) for a in found] == [
            (attempt.problems, attempt.totals, attempt.origin, attempt.files["nodes"])
        ]


def test_the_files_of_a_running_job_are_not_taken_for_a_lost_commit(store):
    launch = Launch.create(store, 1, "round-1", 1)
    store.delete([record_path(1, put(store, "a").name)])
    assert open_tables(store, verify=["nodes"]).sql("FROM nodes").fetchall() == []
    launch.delete()
    with pytest.raises(StorageError, match="is missing or empty"):
        open_tables(store, verify=["nodes"])


def test_two_colons_in_a_path_are_part_of_a_name(tmp_path):
    folder = tmp_path / "a::b"
    folder.mkdir()
    (folder / "p.jsonl").write_text('{"question": "What is 1 + 1?", "answer": "2"}')
    (folder / "q.sql").write_text("SELECT problem_id, question FROM problems")
    stepmine.import_problems(folder / "p.jsonl", workspace=folder / "w")
    stepmine.export(folder / "q.sql", workspace=folder / "w", format="jsonl", out=folder / "out")
    assert "1 + 1" in (folder / "out/train.jsonl").read_text()
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize("seed", range(5))
def test_sweeping_never_changes_the_views(store, monkeypatch, seed):
    rng = random.Random(seed)
    for mark in range(8):
        put(store, rng.sample("abcdefgh", 3), mark, failed=rng.random() < 0.3)
    before = shown(store)
    assert max(Counter(problem for problem, _ in before).values()) == 1
    sweep(store, 1)
    assert shown(store) == globbed(store, monkeypatch) == before


def test_two_sweeps_at_once_lose_no_row(store, monkeypatch):
    """The second lists a rewrite beside its source, just before the first retires the source."""
    put(store, "ab", 1)
    source = put(store, "bc", 2)
    put(store, "c", 2, origin=source.origin)
    listings = [read_attempts(store)]
    retire(store, source)
    monkeypatch.setattr(
        "stepmine.store.sweep.read_attempts",
        lambda *args: listings.pop() if listings else read_attempts(*args),
    )
    sweep(store, 1)
    assert shown(store) == [("a", 1), ("b", 1), ("c", 2)]


@pytest.mark.parametrize("content", ['{"na', '{"nane": "x"}', "7"])
def test_a_damaged_record_is_named_and_its_trees_outlive_it(store, monkeypatch, content):
    record = record_path(1, put(store, "ab", 1).name)
    put(store, "bc", 2)
    Path(store.uri(record)).write_text(content)
    for reader in (open_tables, lambda store: sweep(store, 1)):
        with pytest.raises(StorageError, match=rf"{record} is damaged.*stepmine repair"):
            reader(store)
    assert restore_records(store) == [record]
    sweep(store, 1)
    assert shown(store) == globbed(store, monkeypatch) == [("a", 1), ("b", 1), ("c", 2)]


@pytest.mark.parametrize(("lost", "kept"), [([], [("a", 1)]), (["nodes"], [])])
def test_an_empty_record_is_restored_if_its_files_are_whole(store, lost, kept):
    attempt = put(store, "a", 1)
    Path(store.uri(record_path(1, attempt.name))).write_text("")
    for table in lost:
        Path(store.uri(attempt.path(table))).write_text("PAR1")
    assert len(restore_records(store)) == 1
    assert (shown(store), restore_records(store)) == (kept, [])


def test_a_missing_file_is_named(store):
    path = put(store, "a").path("nodes")
    store.delete([path])
    with pytest.raises(StorageError, match=rf"{path} is missing.*stepmine repair"):
        open_tables(store)


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "stepmine.json").write_text('{"format": 99}')
    with pytest.raises(UsageError, match=r"format 99.*Upgrade"):
        Workspace.open(tmp_path)
