import errno
import fcntl

import pytest

from stepmine.schemas.errors import StorageError, UsageError
from stepmine.store.locks import locked


def test_a_lock_has_one_holder_until_it_is_closed(tmp_path):
    path = tmp_path / "new/lock"
    with locked(path), pytest.raises(UsageError, match="busy"):
        locked(path, if_busy="busy")
    with locked(path, if_busy="busy") as file:
        assert not file.closed


def test_a_file_system_with_no_locks_lets_every_caller_in(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    with locked(tmp_path / "lock"), locked(tmp_path / "lock", if_busy="busy") as second:
        assert not second.closed


def test_a_lock_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match=r"Cannot write .*file"):
        locked(tmp_path / "file/lock")
