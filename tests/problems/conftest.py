import json

import duckdb
import pytest

from stepmine.jobs.import_problems import import_problems
from stepmine.schemas.problem_tables import PROBLEM_TABLES, TRAINABLE
from stepmine.store.problem_store import latest_snapshot
from stepmine.store.workspace import Workspace


class Project:
    """A folder of problem files, and a workspace to import them into."""

    def __init__(self, folder):
        self.folder = folder
        self.workspace = folder / "workspace"

    def write(self, name, content):
        """Write bytes or text as they are, and (question, answer) pairs or dicts as JSON Lines."""
        if isinstance(content, list):
            rows = [
                r if isinstance(r, dict) else {"question": r[0], "answer": r[1]} for r in content
            ]
            content = "".join(json.dumps(row) + "\n" for row in rows)
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def load(self, name, content=None, **options):
        path = self.folder / name if content is None else self.write(name, content)
        return import_problems(path, workspace=self.workspace, **options)

    def files(self):
        files = latest_snapshot(Workspace.open(self.workspace)).files
        return {table: files[table] for table in PROBLEM_TABLES}

    def sql(self, query):
        store = Workspace.open(self.workspace)
        with duckdb.connect() as db:
            for table, paths in self.files().items():
                rows = db.from_arrow(PROBLEM_TABLES[table].empty_table())
                for path in paths:
                    rows = rows.union(db.from_arrow(store.read_table(path)))
                rows.create(table)
            return db.sql(query).fetchall()

    def problems(self, columns="question, answer"):
        return self.sql(f"SELECT {columns} FROM problems ORDER BY source, row")

    def rejects(self, columns="row, reason"):
        return self.sql(f"SELECT {columns} FROM rejects ORDER BY source, row")

    def trainable(self):
        return {row[0] for row in self.sql(f"SELECT question FROM problems WHERE {TRAINABLE}")}

    def has_only_live_files(self):
        found = {str(path.relative_to(self.workspace)) for path in self.workspace.glob("[pr]*/*")}
        return found == {path for paths in self.files().values() for path in paths}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
