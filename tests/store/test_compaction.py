"""Merging small files changes no row, whoever reads, writes or dies meanwhile."""

import json
import random
import shutil
import string
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import stepmine
from stepmine.curation.views import open_tables
from stepmine.schemas.errors import StorageError
from stepmine.store import compaction
from stepmine.store.attempts import read_attempts
from stepmine.store.compaction import RUNNING, merge_small
from stepmine.store.stored_trees import StoredRun
from stepmine.store.sweep import sweep
from stepmine.store.workspace import Workspace
from testbed.rig import all_rows
from tests.support.attempts import Killed, die_at, globbed, put, shown
from tests.support.simulated import import_simulated, simulated_job

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(compaction, "PART_PROBLEMS", 2)


def compact(store):
    return stepmine.compact(workspace=store.root)


def each_alone(store, letters):
    for mark, letter in enumerate(letters):
        put(store, letter, mark)
    return shown(store)


def test_a_round_keeps_its_rows_and_its_status_in_five_files(mined, mined_copy):
    report = stepmine.compact(workspace=mined_copy)
    assert (report.files_before > 5, report.files_after, report.problems) == (True, 5, 24)
    assert all_rows(mined_copy) == all_rows(mined)
    assert stepmine.status(workspace=mined_copy) == stepmine.status(workspace=mined)
    assert not list(mined_copy.glob("trash/**/*.*"))
    assert stepmine.compact(workspace=mined_copy).problems == 0


def test_a_workspace_of_the_first_release_is_compacted_and_resumes(tmp_path, simulated_server):
    workspace = shutil.copytree(FIXTURES / "format-1", tmp_path / "workspace")
    import_simulated(tmp_path, 6)
    job = simulated_job(simulated_server)
    stepmine.generate(job, workspace=workspace, overrides=["run.tasks=2"])
    before = all_rows(workspace)
    assert stepmine.compact(workspace=workspace).problems == 5
    assert all_rows(workspace) == before
    assert stepmine.generate(job, workspace=workspace).done == 6


def test_a_run_merges_as_it_goes_and_when_it_ends(mined, tmp_path, simulated_server, monkeypatch):
    merges = []

    def spy(workspace, round, run, rule):
        for merged in merge_small(workspace, round, run, rule):
            merges.append(rule.must_double)
            yield merged

    monkeypatch.setattr("stepmine.runs.tidy.merge_small", spy)
    monkeypatch.setattr("stepmine.runs.tidy.RUNNING", compaction.Rule(3, must_double=True))
    monkeypatch.setattr("stepmine.runs.tidy.FINISHED", compaction.Rule(2))
    monkeypatch.setattr("stepmine.store.launches.Launch.beat_seconds", 0.02)
    workspace = import_simulated(tmp_path, 24)
    run = {"shard_size": 1, "concurrency": 1, "commit_seconds": 0.02}
    stepmine.generate(simulated_job(simulated_server, run=run), workspace=workspace)
    assert True in merges
    assert len(list(workspace.glob("nodes/*/*"))) == 1
    assert all_rows(workspace) == all_rows(mined)


def test_runs_statuses_and_regrades_stay_apart(store, monkeypatch):
    put(store, "ab", 1), put(store, "bc", 2), put(store, "d", 3)
    put(store, "e", failed=True), put(store, "af", failed=True)
    put(store, "a", 4, run="pilot"), put(store, "b", 5, run="pilot")
    put(store, "d", 6, regrade="1"), put(store, "g", 7, regrade="2")
    expected = sorted(shown(store), key=str)
    compact(store)
    assert sorted(shown(store), key=str) == sorted(globbed(store, monkeypatch), key=str) == expected
    assert sorted("".join(sorted(a.problems)) for a in read_attempts(store)) == [
        *("ab", "abc", "d", "ef", "g")
    ]
    put(store, "c", 8), put(store, "e", 9), put(store, "b", 10, regrade="3")
    assert {("c", 2), ("e", 9), ("b", 10)} <= set(shown(store))


def test_a_full_attempt_is_not_rewritten(store, monkeypatch):
    monkeypatch.setattr(compaction, "_FULL_PROBLEMS", 4)
    each_alone(store, "abcdefghij")
    compact(store)
    put(store, "k")
    assert compact(store).problems == 3
    assert [len(attempt.problems) for attempt in read_attempts(store)] == [4, 4, 3]


def test_a_running_job_does_not_rewrite_a_large_file_for_a_few_small_ones(store):
    noise = random.Random(0)
    large = put(store, [noise.randbytes(40).hex() for _ in range(8000)])
    each_alone(store, string.ascii_letters[: RUNNING.fewest - 1])
    assert not list(merge_small(store, 1, "round-1", RUNNING))
    put(store, "Z")
    (merged,) = merge_small(store, 1, "round-1", RUNNING)
    assert read_attempts(store) == [large, merged]


@pytest.mark.parametrize("operation", range(22))
def test_a_compaction_that_dies_changes_no_row(store, monkeypatch, operation):
    expected = each_alone(store, "abc")
    with monkeypatch.context() as patch:
        die_at(patch, operation)
        with pytest.raises(Killed):
            compact(store)
    assert shown(store) == expected
    compact(store)
    assert shown(store) == globbed(store, monkeypatch) == expected
    assert len(read_attempts(store)) == 1


def test_compactions_beside_a_writer_and_readers(store, monkeypatch):
    letters, seen = string.ascii_lowercase, []

    def until_written(work):
        while not writer.done():
            work()

    with ThreadPoolExecutor(4) as pool:
        writer = pool.submit(lambda: [(put(store, each, 1), shown(store)) for each in letters])
        tasks = [lambda: list(merge_small(store, 1, None, compaction.ON_REQUEST))] * 2
        tasks.append(lambda: seen.append([problem for problem, _ in shown(store)]))
        for task in [writer, *(pool.submit(until_written, each) for each in tasks)]:
            task.result()
    assert all(each == list(letters[: len(each)]) for each in seen)
    assert seen == sorted(seen)
    compact(store)
    assert shown(store) == globbed(store, monkeypatch) == [(each, 1) for each in letters]


def test_an_open_connection_keeps_its_files_and_no_others(store):
    each_alone(store, "abc")
    with open_tables(store) as connection:
        put(store, "d")
        assert compact(store).in_use == 15
        assert connection.sql("SELECT count(problem_id) FROM nodes").fetchall() == [(3,)]
        assert len(shown(store)) == 4
    assert compact(store).files_after == 5
    assert not store.sizes("trash") | store.sizes("readers") | store.sizes("compactions")


def test_a_killed_reader_holds_nothing(store):
    each_alone(store, "ab")
    script = "import os, sys, stepmine; c = stepmine.connect(workspace=sys.argv[1]); os._exit(0)"
    subprocess.run([sys.executable, "-c", script, store.root], check=True)
    assert store.sizes("readers")
    assert compact(store).files_after == 5


def test_a_reader_that_cannot_write_still_reads(store):
    expected = each_alone(store, "ab")
    shutil.rmtree(store.uri("readers"))
    Path(store.uri("readers")).touch()
    assert shown(store) == expected


def test_stored_trees_are_found_after_they_have_moved(mined, mined_copy):
    moved, kept = (StoredRun(Workspace.open(each), 1, "round-1") for each in (mined_copy, mined))
    stepmine.compact(workspace=mined_copy)
    assert all(moved.rows(key) == kept.rows(key) for key in kept.problems)


def test_the_sources_outlive_a_copy_that_is_damaged(store, monkeypatch):
    expected = each_alone(store, "abc")
    commit_draft = compaction.commit_draft

    def spoil(*args, **options):
        merged = commit_draft(*args, **options)
        Path(store.uri(merged.path("nodes"))).write_bytes(b"PAR1")
        return merged

    monkeypatch.setattr(compaction, "commit_draft", spoil)
    with pytest.raises(StorageError, match="is damaged"):
        compact(store)
    assert stepmine.repair(workspace=store.root).dropped == 0
    assert shown(store) == expected


@pytest.mark.parametrize("folders", [["commits"], ["pairs"], ["outcomes", "commits"]])
def test_a_merged_attempt_is_repaired_part_by_part(mined, mined_copy, folders):
    stepmine.compact(workspace=mined_copy)
    for folder in folders:
        shutil.rmtree(mined_copy / folder)
    assert stepmine.repair(workspace=mined_copy).dropped == 0
    rows, expected = all_rows(mined_copy), all_rows(mined)
    assert len(rows.pop("outcomes")) == len(expected.pop("outcomes"))
    assert rows == expected


def test_a_merged_attempt_is_regraded_like_its_sources(mined_copy, tmp_path):
    (problem,) = stepmine.sql(
        "SELECT question FROM sft ORDER BY ALL LIMIT 1", workspace=mined_copy
    ).to_pylist()
    (file := tmp_path / "gold.jsonl").write_text(json.dumps(problem | {"answer": "-123456"}))
    stepmine.import_problems(file, workspace=mined_copy, update_golds=True)
    merged = shutil.copytree(mined_copy, tmp_path / "merged")
    stepmine.compact(workspace=merged)
    reports = [stepmine.regrade(workspace=each) for each in (mined_copy, merged)]
    assert reports[0] == reports[1]
    assert reports[0].changed_verdicts
    assert all_rows(merged) == all_rows(mined_copy)


@pytest.fixture
def records_read(monkeypatch):
    paths, read_json = [], Workspace.read_json

    def spy(self, wanted):
        paths.extend(path for path in wanted if path.startswith("commits/round"))
        return read_json(self, wanted)

    monkeypatch.setattr(Workspace, "read_json", spy)
    return paths


def test_the_index_stands_in_for_the_records_of_runs_that_have_not_changed(store, records_read):
    expected = each_alone(store, "abcdefgh")
    sweep(store, 1)
    records_read.clear()
    assert shown(store) == expected
    assert stepmine.status(workspace=store.root)[0].done == 8
    assert not records_read
    put(store, "z", 1, run="pilot")
    records_read.clear()
    assert shown(store) == [*expected, ("z", 1)]
    assert len(records_read) == 1
    put(store, "a", 9, regrade="1")
    assert shown(store) == [("a", 9), *expected[1:], ("z", 1)]


@pytest.mark.parametrize("change", [lambda text: text[:50], lambda text: text.replace("1", "2")])
def test_a_damaged_index_is_passed_over(store, change):
    expected = each_alone(store, "abcdefgh")
    sweep(store, 1)
    (index,) = Path(store.root).glob("commit_index/*/*")
    index.write_text(change(index.read_text()))
    assert shown(store) == expected


def test_a_query_opens_only_the_tables_that_it_names(mined_copy):
    for file in mined_copy.glob("*/**/*.parquet"):
        if "outcomes" not in file.parts:
            file.write_bytes(bytes(file.stat().st_size))
    assert stepmine.sql("SELECT done FROM runs", workspace=mined_copy).to_pylist() == [{"done": 24}]
    with pytest.raises(StorageError, match="cannot be read"):
        stepmine.sql("FROM sft", workspace=mined_copy)
