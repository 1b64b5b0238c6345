import pytest


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    """No writer here needs time to finish its record."""
    for module in ("attempts", "integrity", "recovery"):
        monkeypatch.setattr(f"stepmine.store.{module}.RECORD_WRITE_SECONDS", 0, raising=False)
