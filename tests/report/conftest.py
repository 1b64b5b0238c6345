import json
import re

import pytest

import stepmine
from testbed.synthetic_workspace import build


@pytest.fixture(scope="package")
def two_rounds(tmp_path_factory):
    return build(tmp_path_factory.mktemp("report") / "random", problems=40, rounds=2)


@pytest.fixture
def contents(tmp_path):
    """Write a report, and return the data that it holds."""

    def write(workspace, **options):
        stepmine.write_report(workspace=workspace, out=tmp_path / "report.html", **options)
        page = (tmp_path / "report.html").read_text()
        return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])

    return write
