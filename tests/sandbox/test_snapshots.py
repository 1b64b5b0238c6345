"""A costly step is run once for many endings, and each behaves as in a program of its own."""

import pytest

from stepmine.schemas.records import Status

pytestmark = pytest.mark.asyncio(loop_scope="session")

_SLOW = "import os, random, time\ntime.sleep(0.2)\nstamp = os.urandom(8).hex()\n"


@pytest.fixture
def after(sandbox, request):
    """Runs a step after a slow one, which differs from test to test."""
    known = set()

    async def run(*steps, first=""):
        slow = f"# {request.node.name!r}\n{_SLOW}{first}"
        if slow not in known:
            known.add(slow)
            assert (await sandbox.run([slow])).status is Status.OK
        return await sandbox.run([slow, *steps])

    return run


async def stamps(after, **options):
    return {(await after(f"print(stamp) # {n}", **options)).stdout for n in range(3)}


async def test_a_slow_step_is_not_run_again(after):
    assert len(await stamps(after)) == 1


async def test_an_ending_sees_nothing_of_the_one_before(after):
    first = "found = []\nprint('earlier')"
    await after("found.append(1); os.sep = 'x'; open('f', 'w').close(); print('a')", first=first)
    assert (await after("print(found, os.sep, os.listdir())", first=first)).stdout == "[] / []\n"


async def test_random_numbers_and_variables_are_those_of_a_whole_run(sandbox, after):
    steps = ["a = random.random()", "del stamp, os, time; print(a, random.random())"]
    whole = await sandbox.run(["import os, random, time; stamp = 0", *steps])
    assert [await after(*steps) for _ in range(2)] == [whole] * 2


@pytest.mark.parametrize(
    ("step", "status", "error"),
    [
        ("1 / 0", Status.EXCEPTION, "ZeroDivisionError"),
        ("while True: pass", Status.TIMEOUT, "more than 0.4 s"),
        ("x = bytearray(10**9)", Status.MEMORY, "MemoryError"),
        ("print('x' * 10**5)", Status.TOO_MUCH_OUTPUT, "printed more"),
        ("os._exit(3)", Status.KILLED, "status 3"),
        ("os.fork()", Status.EXCEPTION, "PermissionError"),
        ("os.kill(os.getppid(), 0)", Status.EXCEPTION, "PermissionError"),
        ("import socket; socket.socket()", Status.EXCEPTION, "PermissionError"),
    ],
)
async def test_an_ending_has_the_limits_of_any_step(after, step, status, error):
    await after("pass")
    execution = await after(step)
    assert (execution.status, error in execution.error) == (status, True)
    assert (await after("print(1)")).stdout == "1\n"


@pytest.mark.parametrize(
    ("first", "step", "printed"),
    [
        ("open('f', 'w').write('a')", "open('f', 'a').write('b'); print(open('f').read())", "ab"),
        ("f = open(os.__file__, 'rb', 0)", "f.read(2); print(f.tell())", "2"),
        ("try: os.fork()\nexcept OSError: x = 'refused'", "print(x)", "refused"),
        (
            "import signal; signal.setitimer(signal.ITIMER_REAL, 99)",
            "print(signal.getitimer(signal.ITIMER_REAL)[0] > 0)",
            "True",
        ),
        (
            "import threading\nthreading.Thread(target=time.sleep, args=[9], daemon=True).start()",
            "print(threading.active_count())",
            "2",
        ),
    ],
    ids=["file", "descriptor", "fork", "timer", "thread"],
)
async def test_a_step_whose_state_a_copy_would_lack_is_run_each_time(after, first, step, printed):
    assert [(await after(step, first=first)).stdout for _ in range(2)] == [f"{printed}\n"] * 2


async def test_a_later_slow_step_is_kept_too(after):
    second = "time.sleep(0.2); stamp = os.urandom(8).hex()"
    await after(second)
    assert len({(await after(second, f"print(stamp) # {n}")).stdout for n in range(3)}) == 1
