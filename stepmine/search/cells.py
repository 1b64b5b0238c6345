"""Running code as a notebook does, on a sandbox that runs scripts."""

import ast
from functools import lru_cache

from stepmine.schemas.records import Execution, Status
from stepmine.search.source import parse

_SHOWN_TO_THE_MODEL = (Status.EXCEPTION, Status.SYNTAX_ERROR)
_ECHO = "(lambda value: value is None or print(repr(value)))"
"""It binds no name, which would count among the cell's effects."""
_CHECKS = ("True", "False", "np.True_", "np.False_")
_REPLAY_FAULT = "earlier step"
"""How the sandbox begins the error of a step that had worked before."""


@lru_cache(maxsize=4096)
def echoing(code: str) -> str:
    """The code, made to print the value of its last expression unless that is None."""
    module = parse(code)
    last = module.body[-1] if module and module.body else None
    match last:
        case ast.Expr(ast.Call(ast.Name("print"))):
            return code
        case ast.Expr() if last.end_lineno and last.end_col_offset is not None:
            lines = code.encode().splitlines(keepends=True)  # Offsets count bytes.
            start = sum(map(len, lines[: last.lineno - 1])) + last.col_offset
            end = sum(map(len, lines[: last.end_lineno - 1])) + last.end_col_offset
            source = b"".join(lines)
            if not source[end:].lstrip(b" \t").startswith(b";"):
                before, value = source[:start].decode(), source[start:end].decode()
                return f"{before}{_ECHO}(({value}))\n"
    return code


def replaying_to_its_error(code: str) -> str:
    """A cell that raised, as later cells need it: what it did before the error stays done."""
    return f"try: exec({code!r})\nexcept BaseException: pass\n"


def raised(execution: Execution) -> bool:
    """Whether the cell failed in a way that the model is told of, and may recover from."""
    return execution.status in _SHOWN_TO_THE_MODEL and not execution.error.startswith(_REPLAY_FAULT)


def shown(stdout: str, error: str | None, most_chars: int) -> str:
    """What the model sees of a cell. A long output loses its middle, and never its error."""
    if len(stdout := stdout.rstrip().lstrip("\n")) > most_chars:
        half = most_chars // 2
        left_out = len(stdout) - 2 * half
        stdout = f"{stdout[:half]}\n[{left_out} characters left out]\n{stdout[-half:]}"
    return "\n".join(filter(None, (stdout, error)))


def single_value(output: str) -> str | None:
    """The output if it is one value. A list, a table or a check is no statement of the answer."""
    is_several = any(sign in output for sign in ",\n")
    return None if not output or is_several or output in _CHECKS else output
