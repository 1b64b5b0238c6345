import json
import re

import pytest

import stepmine
from testbed.synthetic_workspace import build
from tests.support.browser import find_chromium, open_browser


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


@pytest.fixture(scope="package")
def browser(tmp_path_factory):
    if not find_chromium():
        pytest.skip("needs chromium on PATH: apt-get install chromium")
    with open_browser(tmp_path_factory.mktemp("chromium")) as opened:
        yield opened


@pytest.fixture
def show(browser, tmp_path):
    """Open a report. When the test ends, it must have fetched nothing and raised nothing."""
    out = tmp_path / "report.html"

    def write_and_open(workspace, *, width=1280, scheme="light", place="", **options):
        stepmine.write_report(workspace=workspace, out=out, **options)
        browser.open(out, width=width, scheme=scheme, place=place)
        return browser

    yield write_and_open
    assert browser.evaluate("/undefined|NaN|Infinity|null/.exec(document.body.innerText)") is None
    assert browser.heard("Runtime.exceptionThrown", "Log.entryAdded") == []
    requests = browser.heard("Network.requestWillBeSent")
    assert [each["request"]["url"] for each in requests] == [out.as_uri()]
