"""A function in a child process: its result, its errors, and its end with the parent."""

import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest

from stepmine import subprocesses
from stepmine.schemas.errors import StepmineError, UsageError


def call(function, *arguments):
    with subprocesses.start(function, *arguments) as child:
        return child.result("test")


def test_a_child_imports_what_the_parent_can_and_returns_its_result(tmp_path, monkeypatch):
    (tmp_path / "own_module.py").write_text("def double(x):\n    return 2 * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("RANK", "3")  # As a cluster's scheduler may set it.
    assert call("own_module:double", 21) == 42


def test_an_expected_error_is_raised_as_it_is():
    with pytest.raises(UsageError, match="There is no format csv"):
        call("stepmine.curation.trainers:check_format", "csv")


def test_a_bug_keeps_its_traceback(capfd):
    with pytest.raises(StepmineError, match="A test process ended with status 1") as raised:
        call("json:loads", "{")
    for text in (raised.value.__notes__[0], capfd.readouterr().err):
        assert "decoder.py" in text
        assert "JSONDecodeError" in text


@pytest.mark.parametrize("status", [0, 3])
def test_a_child_that_exits_with_no_result_has_failed(status):
    with pytest.raises(StepmineError, match=f"status {status}"):
        call("os:_exit", status)


def test_leaving_the_block_aborts_the_child(tmp_path):
    on_abort = partial(Path.touch, tmp_path / "aborted")
    with subprocesses.start("time:sleep", 60, on_abort=on_abort) as child:
        pass
    assert child.process.returncode == 1
    assert (tmp_path / "aborted").exists()


def test_a_killed_parent_leaves_no_child_and_no_file():
    script = (
        "from stepmine.subprocesses import start\n"
        "with start('time:sleep', 60) as child:\n"
        "    print(child.process.pid, child.folder, flush=True)\n"
        "    child.result('test')"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        pid, folder = parent.stdout.readline().decode().split()
        child = psutil.Process(int(pid))
        parent.send_signal(signal.SIGKILL)
    deadline = time.monotonic() + 20
    while is_alive(child) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_alive(child)
    assert not Path(folder).exists()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
