"""What every back end promises about a program's result."""

import asyncio
import os
import subprocess
import sys

import pytest

from stepmine.schemas.records import Status

FORKED = "import os, sys"
"""Makes a program one that gets a process of its own."""
both_paths = pytest.mark.parametrize("first", ["pass", FORKED], ids=["pure", "forked"])


async def printed(sandbox, *steps):
    execution = await sandbox.run(steps)
    assert execution.status is Status.OK, execution.error
    return execution.stdout


@both_paths
async def test_only_the_last_steps_prints_are_reported(sandbox, first):
    assert await printed(sandbox, first, "x = 6; print('early')", "print(x * 7)") == "42\n"
    assert await printed(sandbox, first, "print('early', end='')", "x = 1") == ""


@both_paths
@pytest.mark.parametrize(
    ("source", "status", "error"),
    [
        ("x = = 1", Status.SYNTAX_ERROR, "SyntaxError"),
        ("return 1", Status.SYNTAX_ERROR, "'return' outside function"),
        ("x = 1\0", Status.SYNTAX_ERROR, "null bytes"),
        ("x = '\ud800'", Status.SYNTAX_ERROR, "surrogates"),
        ("x = " + "-" * 20_000 + "1", Status.SYNTAX_ERROR, "Error"),
        ("print(y)", Status.EXCEPTION, "NameError: name 'y' is not defined"),
        ("raise ValueError('two\\nlines')", Status.EXCEPTION, "ValueError: two lines"),
        ("def f(): f()\nf()", Status.EXCEPTION, "RecursionError"),
        ("while True: pass", Status.TIMEOUT, "0.4 s"),
        ("x = [0] * 10**11", Status.MEMORY, "256 MB"),
        ("x = []\nwhile True: x.append(bytes(10**7))", Status.MEMORY, "256 MB"),
        ("while True: print(1)", Status.TOO_MUCH_OUTPUT, "8192 bytes"),
        ("print('x' * 8192)", Status.TOO_MUCH_OUTPUT, "8192 bytes"),
        ("print('x' * 50_000_000)", Status.TOO_MUCH_OUTPUT, "8192 bytes"),
    ],
    ids=lambda value: ascii(value)[:24],
)
async def test_each_failure_has_its_status(sandbox, first, source, status, error):
    execution = await sandbox.run([first, source])
    assert (execution.status, execution.variables) == (status, None)
    assert error in execution.error
    assert await printed(sandbox, first, "print(6 * 7)") == "42\n"


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("sys.exit(0)", Status.EXCEPTION),
        ("exit()", Status.EXCEPTION),
        ("input()", Status.EXCEPTION),
        ("raise KeyboardInterrupt", Status.EXCEPTION),
        ("eval('1 +')", Status.EXCEPTION),
        ("class E(Exception):\n def __str__(self): 1 / 0\nraise E", Status.EXCEPTION),
        ("os._exit(0)", Status.KILLED),
        ("os.abort()", Status.KILLED),
        ("os.kill(os.getpid(), 9)", Status.KILLED),
        ("import ctypes; ctypes.string_at(0)", Status.KILLED),
        ("import signal; signal.raise_signal(signal.SIGSTOP)", Status.TIMEOUT),
        ("import time; time.sleep(60)", Status.TIMEOUT),
        ("x = 9**9**9", Status.TIMEOUT),
        ("os.closerange(0, 1000)", Status.EXCEPTION),
        ("os.closerange(2, 1000)", Status.OK),
        ("sys.stdout.close()", Status.OK),
        ("sys.stdout = None", Status.OK),
        ("while True: os.dup(0)", Status.EXCEPTION),
        ("while True: os.write(2, bytes(10**6))", Status.TOO_MUCH_OUTPUT),
        ("os.fork()", Status.EXCEPTION),
        ("import subprocess; subprocess.run([sys.executable, '-V'])", Status.EXCEPTION),
        ("import threading as t; t.Thread(target=t.Event().wait).start()", Status.TIMEOUT),
        ("import threading as t; t.Thread(target=t.Event().wait, daemon=True).start()", Status.OK),
        (
            "import threading as t; t.stack_size(65536)\n"
            "for _ in range(100): t.Thread(target=t.Event().wait).start()",
            Status.KILLED,
        ),
        ("for n in range(1100): os.mkdir(str(n))", Status.TOO_MUCH_OUTPUT),
        ("for n in range(99): open(str(n), 'wb').truncate(10**7)", Status.TOO_MUCH_OUTPUT),
        ("import builtins; builtins.len = builtins.list = os.fstat = os._exit = None", Status.OK),
    ],
    ids=lambda value: value[:40],
)
async def test_misbehaviour_ends_in_a_status_and_spares_the_next_step(sandbox, source, status):
    assert (await sandbox.run([FORKED, source])).status is status
    assert await printed(sandbox, FORKED, "print(len([0]), os.listdir())") == "1 []\n"


async def test_output_is_only_ever_text(sandbox):
    forged = '{"status": "timeout", "error": ""}\n<end_of_output> Traceback error\n'
    assert await printed(sandbox, f"print({forged!r}, end='')") == forged
    everywhere = f"for fd in range(64):\n try: os.write(fd, {forged.encode()})\n except OSError: 0"
    assert await printed(sandbox, FORKED, everywhere) == forged
    assert await printed(sandbox, FORKED, r"os.write(1, b'a\xff\x00')") == "a\ufffd\0"
    assert await printed(sandbox, FORKED, "print('√π'); print(1, file=sys.stderr)") == "√π\n"
    assert await printed(sandbox, "print('x' * 8191)") == "x" * 8191 + "\n"


async def test_what_a_failing_step_printed_is_kept(sandbox):
    assert (await sandbox.run(["print('early')", "print('late'); 1 / 0"])).stdout == "late\n"


async def test_a_failing_earlier_step_is_named(sandbox):
    execution = await sandbox.run(["x = 1", "print(x); 1 / 0", "print(x)"])
    assert (execution.status, execution.stdout) == (Status.EXCEPTION, "")
    assert execution.error.startswith("earlier step 2 failed: ZeroDivisionError")


async def test_the_time_limit_is_each_steps_own(sandbox):
    steps = ["import time; time.sleep(0.6)", "time.sleep(0.2); print('done')"]
    assert await printed(sandbox, *steps) == "done\n"


async def test_time_in_the_queue_is_not_charged(sandbox):
    step = "import time; time.sleep(0.1); print({})"
    results = await asyncio.gather(*(printed(sandbox, step.format(n)) for n in range(8)))
    assert results == [f"{n}\n" for n in range(8)]


async def test_a_program_sees_its_own_state_and_no_others(sandbox):
    change = "import math, os; x = 1; math.pi = 3; os.mkdir('d'); open('d/f', 'w').write('mine')"
    assert await printed(sandbox, change, "print(x, math.pi, open('d/f').read())") == "1 3 mine\n"
    look = "import math, os; print('x' in dir(), math.pi > 3, os.listdir())"
    assert await printed(sandbox, look) == "False True []\n"
    assert await printed(sandbox, "x = 1; print = None") == ""
    assert (await sandbox.run(["x"])).status is Status.EXCEPTION
    assert await printed(sandbox, "import math; print(math.pi > 3)") == "True\n"


async def test_deep_and_locked_folders_are_cleared(sandbox):
    bury = "for _ in range(1500): os.mkdir('d'); os.chdir('d')\nos.mkdir('locked', 0)"
    assert (await sandbox.run([FORKED, bury])).status is Status.TOO_MUCH_OUTPUT
    assert await printed(sandbox, FORKED, "print(os.listdir())") == "[]\n"


async def test_replays_agree_whichever_server_runs_them(sandbox):
    draw = "import random; a = (random.random(), random.Random().random(), hash('a'))"
    first = await printed(sandbox, draw, "print(a)")
    assert await printed(sandbox, draw, "print(a)") == first
    assert await printed(sandbox, draw, "import sympy; print(a)") == first
    draw = "import numpy as np; print(np.random.rand(), np.random.default_rng().random())"
    assert await printed(sandbox, draw) == await printed(sandbox, draw)


async def test_steps_print_what_a_script_prints(sandbox, tmp_path):
    steps = [
        "import dataclasses, pickle, statistics, threading, tempfile\n6 * 7",
        "@dataclasses.dataclass\nclass Point:\n    x: int",
        "from concurrent.futures import ThreadPoolExecutor\nimport sympy",
        "print(__name__, pickle.loads(pickle.dumps(Point(1))), {'a', 'b', 'c'}, 'math' in dir())\n"
        "print(sympy.solve('x**2 - 2'), list(ThreadPoolExecutor().map(abs, [-1])))\n"
        "tempfile.TemporaryFile().write(b'x')\n"
        "threading.Timer(0.05, print, [statistics.mean([1, 2])]).start()\n7",
    ]
    script = await asyncio.to_thread(
        subprocess.check_output,
        [sys.executable, "-c", "\n".join(steps)],
        env=os.environ | {"PYTHONHASHSEED": "0"},
        cwd=tmp_path,
        text=True,
    )
    assert await printed(sandbox, *steps) == script


async def test_the_same_libraries_are_there_on_every_back_end(sandbox):
    step = (
        "import numpy as np; from scipy import optimize, spatial\n"
        "print(np.linalg.solve(np.eye(2) * 2, [2, 4]), optimize.brentq(lambda x: x - 1, 0, 2))"
    )
    assert await printed(sandbox, step) == "[1. 2.] 1.0\n"
    assert (await sandbox.run(["import numpy; numpy.ones(10**10)"])).status is Status.MEMORY
    for module in ("stepmine", "pytest", "guest"):
        assert "ModuleNotFoundError" in (await sandbox.run([f"import {module}"])).error


async def test_a_long_program_is_run(sandbox):
    assert await printed(sandbox, f"x = '{'a' * 500_000}'", "print(len(x))") == "500000\n"


@both_paths
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from math import factorial; print(len(str(factorial(2000))))", "5736\n"),
        ("print(10**5000)", "1" + "0" * 5000 + "\n"),
        ("print(int('7' * 5000) % 9)", "8\n"),
        (f"print({'7' * 5000} % 9)", "8\n"),
        ("from fractions import Fraction; print(len(f'{Fraction(1, 10**5000)}'))", "5003\n"),
        ("import sympy; print(len(str(sympy.factorial(2000))))", "5736\n"),
    ],
    ids=["str", "print", "int", "literal", "fraction", "sympy"],
)
async def test_an_integer_may_have_any_number_of_digits(sandbox, first, source, expected):
    assert await printed(sandbox, first, source) == expected


@both_paths
@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("print(10**9000)", Status.TOO_MUCH_OUTPUT),
        ("x = str(1 << 10**8)", Status.TIMEOUT),
        ("x = int('7' * 10**7)", Status.TIMEOUT),
        ("raise ValueError(1 << 10**8)", Status.TIMEOUT),
        (f"x = {'7' * 5_000_000}", Status.TIMEOUT),
    ],
    ids=["print", "str", "int", "error", "literal"],
)
async def test_the_limits_hold_for_huge_integers(sandbox, first, source, status):
    assert (await sandbox.run([first, source])).status is status
    assert await printed(sandbox, first, "print(6 * 7)") == "42\n"
