import shutil

import pytest

from tests.curation.conftest import cli, rows_of
from tests.reviewing.sums import SOLUTIONS, imported

__all__ = ["cli", "rows_of"]


@pytest.fixture(scope="session")
def _sums(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("sums"), SOLUTIONS)


@pytest.fixture
def sums(_sums, tmp_path):
    """A workspace with the run `solutions-sums`."""
    return shutil.copytree(_sums, tmp_path / "sums")
