"""Killed imports, torn records and imports at the same time lose nothing."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from stepmine.jobs.import_problems import import_problems
from stepmine.store.problem_store import Transaction
from stepmine.store.workspace import Workspace

BEFORE = [("A?", "1"), ("B?", "2")]
AFTER = [("A?", "5"), ("B?", "2"), ("C?", "3")]


class Killed(BaseException):
    pass


def test_an_import_killed_at_any_write_shows_all_or_nothing(project, monkeypatch):
    for survived in itertools.count():
        project.workspace = project.folder / f"workspace-{survived}"
        project.load("a.jsonl", [*BEFORE, ("C?", "")])
        steps = itertools.count()

        def dying(method, steps=steps, survived=survived):
            def step(self, target, *args, **kwargs):
                if next(steps) < survived:
                    return method(self, target, *args, **kwargs)
                if isinstance(target, str):
                    with self.writer(target) as file:
                        file.write(b'{"files": {"prob')
                raise Killed

            return step

        with monkeypatch.context() as patch:
            for name in ("write_table", "write_json", "delete"):
                patch.setattr(Workspace, name, dying(getattr(Workspace, name)))
            try:
                project.load("a.jsonl", AFTER, update_golds=True)
                break
            except Killed:
                pass
        assert (project.problems(), project.rejects()) in [
            (BEFORE, [(3, "no_answer")]),
            (AFTER, []),
        ]
        project.load("a.jsonl", update_golds=True)
        assert (project.problems(), project.rejects()) == (AFTER, [])
        assert project.has_only_live_files()
    assert survived == 4  # Two data files, the snapshot, and the deletions.


def test_imports_at_once_take_turns(project):
    names = [f"{number}.jsonl" for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: project.load(name, [("Shared?", "1"), (name, "2")]), names))
    assert project.trainable() == {"Shared?", *names}
    assert project.rejects() == [(1, "duplicate")] * 3
    assert project.has_only_live_files()


@pytest.mark.parametrize("moment", ["add", "commit"])
def test_the_loser_of_a_race_on_an_object_store_starts_over(project, monkeypatch, moment):
    project.workspace = f"memory://{project.folder.name}"
    project.load("a.jsonl", BEFORE)
    rival = project.write("b.jsonl", [("A?", "5"), ("D?", "4")])
    method = getattr(Transaction, moment)

    def overtaken(*args):
        monkeypatch.setattr(Transaction, moment, method)
        import_problems(rival, workspace=project.workspace, update_golds=True)
        method(*args)

    monkeypatch.setattr(Transaction, moment, overtaken)
    assert project.load("c.jsonl", [("D?", "4"), ("E?", "6")]).added == 1
    assert project.problems() == [("A?", "5"), ("B?", "2"), ("D?", "4"), ("E?", "6")]
    assert Workspace.open(project.workspace).sizes("problems") == project.files()["problems"]
