"""Starting, failing and ending: faults are retried or raised, and nothing is left behind."""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress

import psutil
import pytest

from stepmine.sandbox import open_sandbox, server, server_pool
from stepmine.schemas.errors import SandboxUnavailable
from stepmine.schemas.records import Status
from testbed.sandbox_stress import WATCHES, Containers, Processes, alive, stress
from tests.support.sandboxes import sandbox_spec

NAP = "import time; time.sleep(0.4); print('awake')"


def watch(backend):
    return WATCHES[backend]()


def eventually(find):
    deadline = time.monotonic() + 60
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found


async def runner_of(servers):
    (only,) = servers.servers()
    return (await asyncio.to_thread(eventually, psutil.Process(servers.pid(only)).children))[0]


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return tmp_path


async def test_good_steps_survive_misbehaviour_and_kills(backend, temporary):
    spec = sandbox_spec(backend, timeout_seconds=0.25, memory_mb=128)
    report = await stress(spec, steps=400, kills=3, sympy_share=0)
    assert (report.good, report.misbehaving, report.wrong, report.left) == (360, 40, [], [])
    assert report.kills
    assert not os.listdir(temporary)


@pytest.mark.parametrize("signal", ["kill", "terminate"])
async def test_a_step_killed_from_outside_is_run_again(backend, signal):
    spec, servers = sandbox_spec(backend), watch(backend)
    async with open_sandbox(spec) as sandbox:
        running = asyncio.create_task(sandbox.run([NAP]))
        getattr(await runner_of(servers), signal)()
        assert (await running).stdout == "awake\n"


async def test_a_loaded_host_causes_no_timeout():
    """The step needs 0.1 s of CPU, but gets so small a share that it takes several limits."""
    servers, core = Processes(), [min(os.sched_getaffinity(0))]
    step = "import time\nwhile time.process_time() < 0.1: pass"
    async with open_sandbox(sandbox_spec("process", timeout_seconds=0.2)) as sandbox:
        (only,) = servers.servers()
        only.cpu_affinity(core)
        command = [sys.executable, "-S", "-c", "while True: pass"]
        rivals = [psutil.Popen(command, start_new_session=True) for _ in range(6)]
        try:
            for rival in rivals:
                rival.cpu_affinity(core)
            assert (await sandbox.run([step])).status is Status.OK
        finally:
            for rival in rivals:
                rival.kill()
                rival.wait()


async def test_a_slow_step_does_not_hold_up_the_queue_or_the_exit(backend):
    spec, servers = sandbox_spec(backend, workers=1, timeout_seconds=3600), watch(backend)
    async with open_sandbox(spec) as sandbox:
        slow = asyncio.create_task(sandbox.run(["import time; time.sleep(3600)"]))
        runner = await runner_of(servers)
        abandoned = asyncio.create_task(sandbox.run(["print(0)"]))
        await asyncio.sleep(0)
        abandoned.cancel()
        assert (await sandbox.run(["print(1)"])).stdout == "1\n"
    for call in (slow, sandbox.run(["print(1)"])):
        with pytest.raises(SandboxUnavailable, match="closed"):
            await call
    assert not servers.servers()
    assert not alive(runner)


WORKER = """
import asyncio, sys
from stepmine.sandbox import open_sandbox
from stepmine.schemas.job import SandboxSpec

async def main():
    async with open_sandbox(SandboxSpec.model_validate_json(sys.argv[1])) as sandbox:
        busy = asyncio.create_task(sandbox.run(["import time; open('f', 'w'); time.sleep(999)"]))
        await asyncio.sleep(0)
        await sandbox.run(["x = 1"])
        print("working", flush=True)
        await busy

asyncio.run(main())
"""


def test_a_killed_worker_leaves_nothing(backend, temporary):
    spec = sandbox_spec(backend, workers=1, timeout_seconds=3600)
    command = [sys.executable, "-c", WORKER, spec.model_dump_json()]
    with psutil.Popen(command, stdout=subprocess.PIPE) as worker:
        try:
            assert worker.stdout.readline() == b"working\n"
            servers = WATCHES[backend](worker.pid)
            roots = [psutil.Process(servers.pid(each)) for each in servers.all()]
            processes = roots + [child for root in roots for child in root.children()]
            assert len(processes) == 4
        finally:
            worker.kill()
    eventually(lambda: not any(map(alive, processes)))
    if backend == "docker":
        eventually(lambda: not servers.all())
    assert not os.listdir(temporary)


def sabotage(monkeypatch, module, old, new):
    """Send servers an altered copy of their code, to stand for a kernel or host that fails."""
    sources = server._sources()
    assert old in sources[module]
    altered = sources | {module: sources[module].replace(old, new)}
    monkeypatch.setattr(server, "_sources", lambda: altered)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("= 444, 445, 446", "= 9444, 9445, 9446", "no Landlock"),
        ("_PR_SET_SECCOMP, 2,", "_PR_SET_SECCOMP, 99,", "seccomp failed"),
    ],
)
async def test_it_refuses_to_start_where_it_cannot_confine(monkeypatch, temporary, old, new, cause):
    sabotage(monkeypatch, "guest.confinement", old, new)
    with pytest.raises(SandboxUnavailable, match=f"(?s){cause}.*sandbox.backend=docker"):
        async with open_sandbox(sandbox_spec("process")):
            pass
    assert not os.listdir(temporary)


@pytest.mark.parametrize("kind", ["bubblewrap", "docker"])
async def test_a_container_needs_no_landlock_to_keep_steps_apart(monkeypatch, kind):
    sabotage(monkeypatch, "guest.confinement", "= 444, 445, 446", "= 9444, 9445, 9446")
    writable = (
        "import os\nfor folder in ('/', '/dev', '/dev/shm', '/dev/mqueue', '/etc', '/scratch',"
        " '/tmp', '/run', '/var/tmp'):\n"
        "    if os.access(folder, os.W_OK): print(folder)"
    )
    async with open_sandbox(sandbox_spec(kind)) as sandbox:
        assert (await sandbox.run([writable])).stdout == "/scratch\n"
        assert "PermissionError" in (await sandbox.run(["open('/proc/1/mem')"])).error
        status = (await sandbox.run(["print(open('/proc/self/status').read())"])).stdout
    assert "Uid:\t65534" in status
    assert "CapBnd:\t0000000000000000" in status


async def test_a_lasting_fault_raises_and_is_never_a_status(monkeypatch):
    sabotage(monkeypatch, "guest.server", "steps, costly = json.loads(line)", "os._exit(1)")
    monkeypatch.setattr(server_pool, "_RETRIES", 2)
    async with open_sandbox(sandbox_spec("process")) as sandbox:
        with pytest.raises(SandboxUnavailable, match="keeps failing: the server ended"):
            await sandbox.run(["x = 1"])


async def test_other_systems_are_pointed_to_docker(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(SandboxUnavailable, match=r"needs Linux.*sandbox\.backend=docker"):
        async with open_sandbox(sandbox_spec("process")):
            pass


async def test_a_missing_engine_is_a_clear_error(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    spec = sandbox_spec("process").model_copy(update={"backend": "docker"})
    with pytest.raises(SandboxUnavailable, match=r"none: No such file.*\nStart Docker"):
        async with open_sandbox(spec):
            pass


async def test_the_runtime_and_the_image_can_be_chosen():
    import docker

    spec, servers = sandbox_spec("docker", runtime="io.containerd.runc.v2"), Containers()
    async with open_sandbox(spec.model_copy(update={"image": spec.base_image})):
        (only,) = servers.servers()
        found = docker.from_env().api.inspect_container(only)
    assert found["Image"] == docker.from_env().images.get(spec.base_image).id
    expected = {
        "Runtime": "io.containerd.runc.v2",
        "NetworkMode": "none",
        "ReadonlyRootfs": True,
        "PidsLimit": 256,
        "Memory": 1536 << 20,
        "Binds": None,
    }
    assert {key: found["HostConfig"][key] for key in expected} == expected
    with pytest.raises(SandboxUnavailable, match=r"no runtime absent.*one of: .*runc"):
        async with open_sandbox(spec.model_copy(update={"runtime": "absent"})):
            pass


async def test_an_engine_across_tcp_works(monkeypatch):
    spec, engine = sandbox_spec("docker"), os.environ.get("DOCKER_HOST", "")
    if not engine.startswith("unix://"):
        pytest.skip("DOCKER_HOST names no local socket to relay")

    async def copy(reader, writer):
        with closing(writer), suppress(ConnectionError):
            while data := await reader.read(5000):  # Small pieces split the stream's frames.
                writer.write(data)
                await writer.drain()

    async def relay(reader, writer):
        answers, requests = await asyncio.open_unix_connection(engine.removeprefix("unix://"))
        await asyncio.gather(copy(reader, requests), copy(answers, writer))

    servers = Containers()
    with closing(await asyncio.start_server(relay, "127.0.0.1", 0)) as listener:
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{listener.sockets[0].getsockname()[1]}")
        async with open_sandbox(spec) as sandbox:
            assert (await sandbox.run(["print('π' * 4000)"])).stdout == "π" * 4000 + "\n"
    assert not servers.servers()


async def test_a_base_image_that_cannot_be_built_on_is_a_clear_error():
    with pytest.raises(SandboxUnavailable, match=r"(?s)cannot be built on Not Valid.*base_image"):
        async with open_sandbox(sandbox_spec("docker", base_image="Not Valid")):
            pass
