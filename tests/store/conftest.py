import pytest

from stepmine.store.workspace import Workspace


@pytest.fixture
def store(tmp_path):
    return Workspace.open(tmp_path / "it's [a] round=9", create=True)


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    """No writer here needs time to finish its record."""
    for module in ("attempts", "integrity", "recovery"):
        monkeypatch.setattr(f"stepmine.store.{module}.RECORD_WRITE_SECONDS", 0, raising=False)
