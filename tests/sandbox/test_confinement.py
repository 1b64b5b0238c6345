"""A step cannot reach the files, listeners, environment and processes that a test sets up."""

import os
import signal
import socket
import subprocess
import sys
import tempfile

import pytest

from stepmine.schemas.records import Status


async def refused(sandbox, source):
    execution = await sandbox.run(["import ctypes, fcntl, mmap, os, resource, socket", source])
    return execution.error.startswith(("PermissionError", "FileNotFoundError"))


@pytest.mark.parametrize(
    "source",
    [
        "open({file!r}).read()",
        "open({file!r}, 'a')",
        "os.listdir({folder!r})",
        "open({folder!r} + '/new', 'w')",
        "os.mkdir({folder!r} + '/new')",
        "os.remove({file!r})",
        "os.rename({file!r}, {file!r} + '.moved')",
        "os.link({file!r}, 'link')",
        "os.symlink({file!r}, 'link')",
        "os.truncate({file!r}, 0)",
        "os.open({file!r}, os.O_RDONLY | os.O_TRUNC)",
        "os.open({file!r}, os.O_ACCMODE | os.O_TRUNC)",
        "os.chmod({file!r}, 0)",
        "os.chown({file!r}, os.getuid(), os.getgid())",
        "os.utime({file!r}, (0, 0))",
        "os.setxattr({file!r}, 'user.mark', b'1')",
    ],
)
async def test_files_are_out_of_reach(sandbox, tmp_path, source):
    file = tmp_path / "private"
    file.write_text("untouched")
    before = file.stat()
    assert await refused(sandbox, source.format(file=str(file), folder=str(tmp_path)))
    assert list(tmp_path.iterdir()) == [file]
    assert file.stat().st_ctime_ns == before.st_ctime_ns
    assert file.read_text() == "untouched"


@pytest.mark.parametrize("family", ["AF_INET", "AF_UNIX"])
@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
async def test_listeners_are_out_of_reach(sandbox, family, kind):
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(getattr(socket, family), getattr(socket, kind)) as listener,
    ):
        listener.bind(("127.0.0.1", 0) if family == "AF_INET" else f"{folder}/socket")
        listener.setblocking(False)
        if kind == "SOCK_STREAM":
            listener.listen()
        connect = f"s = socket.socket(socket.{family}, socket.{kind})\n"
        assert await refused(
            sandbox, f"{connect}s.connect({listener.getsockname()!r}); s.send(b'x')"
        )
        with pytest.raises(BlockingIOError):
            listener.accept() if kind == "SOCK_STREAM" else listener.recv(1)


async def test_the_jobs_environment_is_hidden(sandbox):
    execution = await sandbox.run(["import os; print(dict(os.environ))"])
    assert "PYTHONHASHSEED" in execution.stdout
    assert os.environ["STEPMINE_TEST_KEY"] not in execution.stdout
    assert await refused(sandbox, f"open('/proc/{os.getpid()}/environ').read()")


async def test_the_worker_gets_no_signal(sandbox):
    received = []
    previous = signal.signal(signal.SIGUSR1, lambda *_: received.append(True))
    try:
        assert await refused(sandbox, f"os.kill({os.getpid()}, {signal.SIGUSR1:d})")
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert not received


@pytest.fixture(scope="module")
def bystander():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        yield process
        process.kill()


@pytest.mark.parametrize(
    "source",
    [
        "os.kill({pid}, 9)",
        "os.kill(os.getppid(), 0)",
        "os.pidfd_open({pid})",
        "resource.prlimit({pid}, resource.RLIMIT_NOFILE, (9, 9))",
        "os.setpriority(os.PRIO_PROCESS, {pid}, 19)",
        "os.sched_setaffinity({pid}, [0])",
        "fcntl.fcntl(1, fcntl.F_SETOWN, {pid})",
        "open('/proc/{pid}/mem', 'rb')",
        "open(f'/proc/{{os.getppid()}}/mem', 'rb')",
    ],
)
async def test_other_processes_are_out_of_reach(sandbox, bystander, source):
    assert await refused(sandbox, source.format(pid=bystander.pid))
    assert bystander.poll() is None


@pytest.mark.parametrize(
    "source",
    [
        "os.memfd_create('outside the address space')",
        "mmap.mmap(-1, 4096, mmap.MAP_SHARED)",
        "fcntl.flock(open('file', 'w'), fcntl.LOCK_EX)",
    ],
)
async def test_no_resource_escapes_the_limits(sandbox, source):
    assert await refused(sandbox, source)


async def test_the_memory_limit_cannot_be_raised(sandbox):
    step = "import resource as r; r.setrlimit(r.RLIMIT_AS, (r.RLIM_INFINITY,) * 2)"
    assert (await sandbox.run([step])).status is Status.EXCEPTION
