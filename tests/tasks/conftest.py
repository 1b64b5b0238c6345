import json
from contextlib import ExitStack

import pytest

import stepmine
from testbed.chat_server import ChatServer
from testbed.completions_server import on_a_thread


class Folder:
    """A workspace, and files for it."""

    def __init__(self, path):
        self.path, self.workspace = path, path / "workspace"

    def write(self, *rows, name="rows.jsonl"):
        (file := self.path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return file

    def rows(self, query):
        with stepmine.connect(workspace=self.workspace) as connection:
            return connection.sql(query).fetchall()


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def serve():
    """Starts a model that writes as a function says, and gives its server."""
    with ExitStack() as stack:
        yield lambda write: stack.enter_context(on_a_thread(ChatServer(write)))
