"""Running a program against hidden tests.

The program and the tests never share a process. The program is given inputs, and all that it can
do is to choose its outputs. So no exit, message or patch can make a test pass.
"""

import json
import math
import re
from functools import cache
from importlib.resources import files
from typing import Any

from async_lru import alru_cache
from more_itertools import chunked

from stepmine.concurrency import together
from stepmine.schemas.protocols import Sandbox
from stepmine.schemas.records import Execution, Status, Verdict
from stepmine.tasks.code.suites import Assertions, Cases, from_gold

_MOST_PASSES = 200
"""Each call whose arguments depend on an earlier result takes another pass over the tests."""
_CASES_AT_ONCE = 4
_TOLERANCE = 1e-6
_OWN_IMPORT = re.compile(r"^from stepmine\..*$", re.MULTILINE)


class Judge:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._first_pass = alru_cache(maxsize=1024)(self._start)

    async def verdict(self, gold: str, program: str) -> Verdict:
        try:
            suite = from_gold(gold)
        except ValueError:
            return Verdict.BAD_GOLD
        if isinstance(suite, Cases):
            return await self._by_cases(suite, program)
        outcome = await self._first_pass(gold)
        for _ in range(_MOST_PASSES):
            if isinstance(outcome, Verdict):
                return outcome
            run = await self._run(
                "solution", "answer_calls", suite.given, program, suite.functions, outcome
            )
            results = _last_line(run)
            if not (isinstance(results, list) and len(results) == len(outcome)):
                return _failure(run)
            outcome = await self._check(suite, outcome, results)
        return Verdict.UNDECIDED

    async def _start(self, gold: str) -> Verdict | list[Any]:
        """What the tests do with no result at hand is the same for every solution."""
        suite = from_gold(gold)
        assert isinstance(suite, Assertions)
        return await self._check(suite, [], [])

    async def _check(
        self, suite: Assertions, calls: list[Any], results: list[Any]
    ) -> Verdict | list[Any]:
        arguments = suite.given, suite.source, list(suite.functions), calls, results
        outcome = _last_line(await self._run("checker", "check", *arguments))
        if outcome is None:  # The tests ran out of time or memory.
            return Verdict.UNDECIDED if calls else Verdict.BAD_GOLD
        return outcome if isinstance(outcome, list) else Verdict(outcome)

    async def _by_cases(self, suite: Cases, program: str) -> Verdict:
        for some in chunked(suite.cases, _CASES_AT_ONCE):
            runs = await together(
                self._run("solution", "run_on_input", program, c[0]) for c in some
            )
            for run, (_, wanted) in zip(runs, some, strict=True):
                if run.status is not Status.OK or not _matches(run.stdout, wanted):
                    return _failure(run)
        return Verdict.CORRECT

    async def _run(self, script: str, function: str, *arguments: Any) -> Execution:
        call = f"{function}(*json.loads({json.dumps(arguments)!r}))"
        return await self._sandbox.run([_script(script), call])


@cache
def _script(name: str) -> str:
    folder = files(__package__) / "harness"
    sources = ((folder / f"{each}.py").read_text("utf-8") for each in ("values", name))
    return _OWN_IMPORT.sub("", "".join(sources))


def _last_line(run: Execution) -> Any:
    try:
        return (
            json.loads(run.stdout.rstrip().rpartition("\n")[2]) if run.status is Status.OK else None
        )
    except (ValueError, RecursionError):
        return None


def _failure(run: Execution) -> Verdict:
    """A library that the sandbox lacks says nothing of the program."""
    return Verdict.UNDECIDED if run.error.startswith("ModuleNotFoundError") else Verdict.WRONG


def _matches(printed: str, wanted: str) -> bool:
    """Word by word. A number with a decimal point may be off by the tolerance."""
    ours, theirs = printed.split(), wanted.split()
    return len(ours) == len(theirs) and all(map(_same_word, ours, theirs))


def _same_word(ours: str, theirs: str) -> bool:
    if ours == theirs or "." not in theirs:
        return ours == theirs
    try:
        return math.isclose(float(ours), float(theirs), rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
    except ValueError:
        return False
