"""Runs a program's steps inside a confined runner, as a script would run them."""

import builtins
import sys
from contextlib import suppress
from functools import lru_cache
from os import fstat, ftruncate
from types import CodeType, ModuleType
from typing import Any

from .digests import describe
from .settings import Settings
from .shared_state import SharedState

_MAX_ERROR = 300
_flush = sys.stdout.flush


def run(steps: list[str], state: SharedState, settings: Settings, *, pure: bool) -> None:
    """Report the status of the last step, or of the first that fails; then the variables."""
    namespace = new_namespace()
    if run_steps(steps, namespace, state, settings):
        post_variables(namespace, state, pure=pure)


def new_namespace() -> dict[str, Any]:
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    return vars(main)


def run_steps(
    steps: list[str],
    namespace: dict[str, Any],
    state: SharedState,
    settings: Settings,
    first: int = 0,
) -> bool:
    """Post the status, and return whether it is `ok`. `first` steps of the program came before."""
    output = fstat(1).st_ino
    status, error, printed = "ok", "", 0
    for index, source in enumerate(steps, first):
        if printed:
            ftruncate(1, 0)
        state.begin(index)
        status, error = _execute(source, namespace)
        try:
            printed = _printed(output)
        except OSError:
            printed = 0
            if status == "ok":
                status, error = "exception", "the step closed or replaced its standard output"
        if printed > settings.max_output_bytes:
            status = "too_much_output"
        if status != "ok":
            break
    state.decide(status, error, printed)
    return status == "ok"


def post_variables(namespace: dict[str, Any], state: SharedState, *, pure: bool) -> None:
    with suppress(Exception):  # The step is still `ok`; only its variables are unknown.
        state.complete(describe(namespace, pure=pure))


@lru_cache(maxsize=2048)
def _compile(source: str) -> CodeType:
    return compile(source, "<step>", "exec", dont_inherit=True)


def _execute(source: str, namespace: dict[str, Any]) -> tuple[str, str]:
    try:
        code = _compile(source)
    except Exception as error:  # Also null bytes, lone surrogates and nesting too deep to parse.
        return "syntax_error", _one_line(error)
    try:
        exec(code, namespace)
        _join_threads()
    except MemoryError:
        namespace.clear()
        return "memory", ""
    except BaseException as error:
        return "exception", _one_line(error)
    return "ok", ""


def _join_threads() -> None:
    """Wait as a script does at its end, so that a thread's prints belong to its own step."""
    threading = sys.modules.get("threading")
    while threading and (
        awaited := [
            thread
            for thread in threading.enumerate()
            if not (thread.daemon or thread is threading.main_thread())
            and not thread.name.startswith("ThreadPoolExecutor")  # These idle until exit.
        ]
    ):
        awaited[0].join()


def _printed(output: int) -> int:
    """Flush and measure the output. Raises OSError if the step closed or replaced descriptor 1."""
    with suppress(Exception):  # The step may have put an object of its own there.
        sys.stdout.flush()
    with suppress(ValueError, OSError):  # If closed, it is flushed; if full, its size says so.
        _flush()
    found = fstat(1)
    if found.st_ino != output:
        raise OSError
    return found.st_size


def _one_line(error: BaseException) -> str:
    try:
        message = " ".join(str(error)[:_MAX_ERROR].split())
    except BaseException:
        message = ""
    name = type(error).__name__[:_MAX_ERROR]
    return f"{name}: {message}" if message else name
