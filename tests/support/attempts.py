"""Tiny commits, what a workspace shows of them, and a death at a chosen moment."""

import duckdb

from stepmine.curation.views import open_tables
from stepmine.labeling.rows import done_rows, failed_rows
from stepmine.schemas.records import Problem
from stepmine.search.tree import Tree
from stepmine.store.attempts import commit, concatenate, to_tables
from stepmine.store.workspace import Workspace


class Killed(BaseException):
    pass


def put(store, ids, mark=0, *, failed=False, run="round-1", **options):
    """Commit an outcome for each letter of `ids`; `mark` goes in `prompt_tokens`."""
    problems = [Problem(letter, "", ()) for letter in ids]
    rows = [
        failed_rows(run, each, "broke") if failed else done_rows(run, each, Tree(), mark)
        for each in problems
    ]
    return commit(store, 1, concatenate(map(to_tables, rows)), **options)


def shown(store):
    connection = open_tables(store)
    outcomes = connection.sql(
        "SELECT problem_id, prompt_tokens FROM outcomes ORDER BY 1"
    ).fetchall()
    roots = connection.sql("SELECT problem_id FROM nodes ORDER BY 1").fetchall()
    assert roots == [(problem,) for problem, mark in outcomes if mark is not None]
    return outcomes


def globbed(store, monkeypatch):
    monkeypatch.chdir(store.root)
    query = "SELECT problem_id, prompt_tokens FROM 'outcomes/*/*.parquet' ORDER BY 1"
    return duckdb.connect().sql(query).fetchall()


def die_at(monkeypatch, operation):
    """Let the process die at its n-th write or removal. Its file is left cut short."""
    count = iter(range(10**6))
    writer = Workspace.writer

    def dying_writer(self, path):
        if next(count) == operation:
            with writer(self, path) as file:
                file.write(b"" if path.endswith(".json") else b"PAR1")
            raise Killed
        return writer(self, path)

    def dying(remove):
        def remove_each(self, paths):
            for path in paths:
                if next(count) == operation:
                    raise Killed
                remove(self, [path])

        return remove_each

    monkeypatch.setattr(Workspace, "writer", dying_writer)
    monkeypatch.setattr(Workspace, "delete", dying(Workspace.delete))
    monkeypatch.setattr(Workspace, "discard", dying(Workspace.discard))
