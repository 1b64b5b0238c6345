import json
import sys
from dataclasses import dataclass
from itertools import count

import pytest

import stepmine
from stepmine.cli import app, terminal
from tests.curation.forest import random_forest


@pytest.fixture(scope="session")
def forest(tmp_path_factory):
    return random_forest(tmp_path_factory.mktemp("forest"))


@pytest.fixture
def rows_of(tmp_path):
    """The rows that a recipe exports, with its own columns."""
    folders = (tmp_path / f"rows-{number}" for number in count())

    def rows(recipe, workspace, round=None, **parameters):
        out = next(folders)
        options = {"round": round, "parameters": parameters, "validation": 0}
        stepmine.export(recipe, format="jsonl", out=out, workspace=workspace, **options)
        return [json.loads(line) for line in (out / "train.jsonl").read_text().splitlines()]

    return rows


@dataclass
class Result:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run a command in this process. Expected errors end as they do in `main`."""

    def run(*arguments):
        capsys.readouterr()
        try:
            app(list(map(str, arguments)))
        except SystemExit as end:
            status = end.code
        except stepmine.StepmineError as error:
            terminal.fail(str(error))
            status = 2 if isinstance(error, stepmine.UsageError) else 1
        sys.stdout.flush()
        return Result(status, *capsys.readouterr())

    return run
