"""Running the tests, with a record of the solution's results in place of the solution.

A call that the record lacks is noted, and returns a stand-in that cannot be used. The tests go on
as far as they can without it, so that one pass finds most of the calls that they will make.
"""

import ast
import builtins
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

from stepmine.tasks.code.harness.values import Unsupported, decode, encode

_SPECIAL = "bool eq ne lt le gt ge len iter getitem contains hash int float index str repr getattr"
_FAULTS_OF_TESTS = (NameError, ImportError)


class _NotYetKnown(BaseException):
    """The tests have used a result that the record lacks."""


class _SolutionLacksModule(BaseException):
    """That says nothing of whether it is right."""


def _unknown(*_: object) -> NoReturn:
    raise _NotYetKnown


_Pending = type("_Pending", (), {f"__{name}__": _unknown for name in _SPECIAL.split()})


class _Record:
    def __init__(self, calls: list[Any], results: list[Any]) -> None:
        self._known = list(zip(calls, results, strict=True))
        self.calls: list[Any] = []
        self.is_incomplete = False
        self.raised: BaseException | None = None

    def call(self, name: str, /, *args: Any, **options: Any) -> Any:
        try:
            call = [name, encode((args, options), strict=True)]
        except Unsupported:
            raise _NotYetKnown if self.is_incomplete else Unsupported from None
        index = len(self.calls)
        self.calls.append(call)
        # As text, so that a NaN equals itself.
        is_known = index < len(self._known) and repr(self._known[index][0]) == repr(call)
        if self.is_incomplete or not is_known:
            self.is_incomplete = True
            return _Pending()
        return self._replay(self._known[index][1], args, options)

    def _replay(self, result: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if "after" in result:
            new_args, new_options = decode(result["after"])
            olds, news = [*args, *options.values()], [*new_args, *new_options.values()]
            for old, new in zip(olds, news, strict=True):
                if isinstance(old, list | dict | set):
                    old.clear()
                    old.extend(new) if isinstance(old, list) else old.update(new)
        if "returned" in result:
            return decode(result["returned"])
        if "ModuleNotFoundError" in result["raised"]:
            raise _SolutionLacksModule
        kinds = (getattr(builtins, name, None) for name in result["raised"])
        kind = next(k for k in kinds if isinstance(k, type) and issubclass(k, Exception))
        self.raised = kind.__new__(kind)
        raise self.raised

    @contextmanager
    def around_assertion(self) -> Iterator[None]:
        try:
            yield
        except _FAULTS_OF_TESTS:
            raise
        except (Exception, _NotYetKnown):
            if not self.is_incomplete:
                raise


class _Guard(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> ast.With:
        guard = ast.Call(ast.Name("_around_assertion", ast.Load()), [], [])
        return ast.copy_location(ast.With([ast.withitem(guard)], [node]), node)


def check(given: str, tests: str, names: list[str], calls: list[Any], results: list[Any]) -> None:
    """Print the outcome as JSON: a word, or the calls whose results are needed."""
    out, record = sys.stdout, _Record(calls, results)
    sys.stdout = sys.stderr
    outcome = _outcome(given, tests, names, record)
    out.write(f"\n{json.dumps(outcome or record.calls)}\n")
    out.flush()


def _outcome(given: str, tests: str, names: list[str], record: _Record) -> str | None:
    namespace: dict[str, Any] = {"__name__": "__main__"}
    try:
        exec(compile(given, "<given>", "exec"), namespace)
        namespace |= {name: partial(record.call, name) for name in names}
        namespace["_around_assertion"] = record.around_assertion
        guarded = ast.fix_missing_locations(_Guard().visit(ast.parse(tests)))
        exec(compile(guarded, "<tests>", "exec"), namespace)
    except (Unsupported, _SolutionLacksModule):
        return None if record.is_incomplete else "undecided" if record.calls else "bad_gold"
    except (Exception, SystemExit, _NotYetKnown) as error:
        is_tests_own = isinstance(error, _FAULTS_OF_TESTS) and error is not record.raised
        if is_tests_own or not record.calls:
            return "bad_gold"
        is_clean_exit = isinstance(error, SystemExit) and not error.code
        return None if record.is_incomplete else "correct" if is_clean_exit else "wrong"
    return None if record.is_incomplete else "correct" if record.calls else "bad_gold"
