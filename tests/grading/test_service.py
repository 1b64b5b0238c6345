"""The grader as search uses it: real processes, many callers, and things going wrong."""

import asyncio
import multiprocessing
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from stepmine.schemas.errors import GraderUnavailable
from stepmine.tasks.math import open_grader, service

# The gamma function to some 12,000 digits: minutes of work.
SLOW = ([r"(1/3)! + 10^{-3000}"], r"(1/3)! + 2 \cdot 10^{-3000}")


def graders(parent=None):
    children = (parent or psutil.Process()).children()
    alive = [child for child in children if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in alive if "stepmine.tasks.math.worker" in child.cmdline()]


def kill_graders():
    processes = graders()
    assert processes
    for process in processes:
        process.kill()


async def grade_many():
    async with open_grader() as grader:
        calls = [grader.grade([rf"\frac{{{n}}}{{7}}"], f"{n + n % 2}/7") for n in range(400)]
        return await asyncio.gather(*calls)


def check_many():
    assert asyncio.run(grade_many()) == ["correct", "wrong"] * 200


def test_hundreds_of_calls_off_the_main_thread_leave_no_process():
    with ThreadPoolExecutor(1) as thread:
        thread.submit(check_many).result()
    assert graders() == []


def test_it_works_inside_a_daemonic_process():
    process = multiprocessing.get_context("fork").Process(target=check_many, daemon=True)
    process.start()
    process.join()
    assert process.exitcode == 0


async def test_any_gold_will_do_and_wrong_takes_them_all():
    async with open_grader() as grader:
        assert await grader.grade(["3", "-3"], "-3") == "correct"
        assert await grader.grade(["3", "-3"], "4") == "wrong"
        assert await grader.grade(["3", "(("], "4") == "bad_gold"
        assert await grader.grade([], "4") == "bad_gold"
        assert await grader.grade(["3"], None) == "no_answer"
        assert await grader.grade(["3"], " \n") == "no_answer"


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("0.5", r"\frac12", True),
        ("[1, 2]", "2, 1", False),
        ("Total: 22", "22", True),
        ("The cost is 22 dollars", "22.0", True),
        ("0.33333", "1/3", False),
        ("nan", "nan", False),
        ("None", "None", False),
        ("", "", False),
    ],
)
async def test_same_is_symmetric_and_forgives_no_rounding(first, second, same):
    async with open_grader() as grader:
        assert await grader.same(first, second) is same
        assert await grader.same(second, first) is same


async def test_a_hang_is_a_timeout_and_the_next_answer_is_graded():
    async with open_grader(processes=1, cpu_seconds=0.3) as grader:
        verdicts = await asyncio.gather(grader.grade(*SLOW), grader.grade(["1/2"], "0.5"))
    assert verdicts == ["timeout", "correct"]


async def test_time_spent_waiting_for_the_processor_does_not_count():
    async with open_grader(processes=1, cpu_seconds=0.3) as grader:
        (process,) = graders()
        process.suspend()
        call = asyncio.ensure_future(grader.grade(["1/2"], "0.5"))
        await asyncio.sleep(0.6)
        process.resume()
        assert await call == "correct"


async def test_a_killed_process_is_replaced_and_gives_no_verdict():
    async with open_grader(processes=1) as grader:
        (process,) = graders()
        process.suspend()
        call = asyncio.ensure_future(grader.grade(["1/2"], "0.5"))
        await asyncio.sleep(0.05)
        process.kill()
        assert await call == "correct"


async def test_a_lasting_failure_raises_and_only_verdicts_are_cached(monkeypatch):
    async with open_grader() as grader:
        assert await grader.grade(["1/2"], "0.5") == "correct"
        with monkeypatch.context() as broken:
            broken.setattr(sys, "executable", "/nonexistent/python")
            kill_graders()
            assert await grader.grade(["1/2"], "0.5") == "correct"
            assert await grader.grade(["12"], "13.0") == "wrong"
            with pytest.raises(GraderUnavailable, match="3 times"):
                await grader.grade(["1/4"], "0.25")
        assert await grader.grade(["1/4"], "0.25") == "correct"


async def test_a_broken_library_fails_the_self_test(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import mpmath; mpmath.mp.pi = mpmath.mpf(3)")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(GraderUnavailable, match="self-test failed"):
        async with open_grader():
            pass


async def test_callers_share_a_comparison_and_one_may_leave():
    async with open_grader(processes=4) as grader:
        first, *others = [asyncio.ensure_future(grader.grade(["1/2"], "0.5")) for _ in range(50)]
        await asyncio.sleep(0)
        first.cancel()
        assert set(await asyncio.gather(*others)) == {"correct"}
        assert len(graders()) == 1


async def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(service, "_CACHED_VERDICTS", 5)
    async with open_grader() as grader:
        for n in range(20):
            await grader.grade(["1/2"], f"{n}/2")
        assert grader._ask.cache_info().currsize == 5


async def test_closing_ends_a_comparison_in_flight():
    async with open_grader(cpu_seconds=600) as grader:
        call = asyncio.ensure_future(grader.grade(*SLOW))
        await asyncio.sleep(0.1)
    assert graders() == []
    with pytest.raises(asyncio.CancelledError):
        await call


UNGUARDED_SCRIPT = f"""
import asyncio, sys
from stepmine.tasks.math import open_grader

async def main():
    async with open_grader(cpu_seconds=1) as grader:
        busy = asyncio.ensure_future(grader.grade(*{SLOW!r}))
        await asyncio.sleep(0.05)
        verdict = await grader.grade(["1/2"], "0.5")
        print(verdict, "sympy" in sys.modules or "mpmath" in sys.modules, flush=True)
        await asyncio.sleep(600)

asyncio.run(main())
"""


def test_no_process_outlives_a_killed_parent(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(UNGUARDED_SCRIPT)
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, text=True) as parent:
        try:
            assert parent.stdout.readline() == "correct False\n"
            children = graders(psutil.Process(parent.pid))
        finally:
            parent.send_signal(signal.SIGKILL)
    assert children

    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    for _ in range(600):
        if not any(map(running, children)):
            break
        psutil.wait_procs(children, timeout=0.1)
    assert not any(map(running, children))
