"""Questions and tests, as HumanEval, MBPP and APPS lay them out. No code is run here.

Each function raises ValueError for a row that gives no usable tests.
"""

import ast
import builtins
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from stepmine.tasks.code.programs import DEFINITIONS, bound_names, parsed, read_names
from stepmine.tasks.code.suites import Assertions, Cases, Suite

QUESTION_COLUMNS = ("question", "prompt", "text", "problem", "description")
TEST_COLUMNS = ("input_output", "test_list", "test", "tests", "test_cases")
_REFERENCES = ("code", "canonical_solution", "reference")
_BY_CALLS = """
import json
def plain(value):
    return json.loads(json.dumps(value, default=list))
for arguments, expected in json.loads({cases!r}):
    # The value that is wanted may stand alone in a list.
    is_wrapped = isinstance(expected, list) and len(expected) == 1
    assert plain(candidate(*arguments)) in [expected, *(expected if is_wrapped else ())]
"""


def read_problem(question: str, tests: Any, row: Mapping[str, Any]) -> tuple[str, Suite]:
    """The question as the policy is to see it, which shows none of the tests."""
    tests = _decoded(tests)
    if isinstance(tests, list) and tests and all(isinstance(each, dict) for each in tests):
        tests = {f"{side}s": [each.get(side) for each in tests] for side in ("input", "output")}
    if isinstance(tests, dict):
        return _with_cases(question, tests, row)
    lines = tests if isinstance(tests, list) else [tests]
    if not all(isinstance(line, str) for line in lines):
        raise ValueError("it is neither Python, nor inputs with their outputs")
    setup = [*_texts(row.get("test_imports")), *_texts(row.get("test_setup_code"))]
    source = "\n".join([*setup, *lines, *_texts(row.get("challenge_test_list"))])
    if (module := parsed(source)) is None:
        raise ValueError("the tests are not valid Python")
    if entry := str(row.get("entry_point") or "").strip():
        return _with_entry_point(question, source, module, entry, row)
    return _with_assertions(question, source, module, row)


def _with_entry_point(
    question: str, source: str, module: ast.Module, entry: str, row: Mapping[str, Any]
) -> tuple[str, Suite]:
    if parsed(entry) is None:
        raise ValueError(f"the entry point {entry[:40]!r} is no name")
    if "check" in bound_names(module) and "check" not in read_names(module):
        source += "\ncheck(candidate)\n"
    functions = dict.fromkeys(["candidate", *[entry] * entry.isidentifier()], entry)
    if (stub := parsed(question)) and any(isinstance(each, DEFINITIONS) for each in stub.body):
        asked = f"Complete this Python code.\n\n{_fenced(question)}"
        return asked, Assertions(source, functions, question + "\n")
    if starter := "".join(_texts(row.get("starter_code"))):
        question += f"\n\nStart from this code.\n\n{_fenced(starter)}"
    elif entry not in question:
        question += f"\n\nCall the Python function `{entry}`."
    given = "".join(_texts(row.get("prompt")))
    return question, Assertions(source, functions, given + "\n" if parsed(given) else "")


def _with_assertions(
    question: str, source: str, module: ast.Module, row: Mapping[str, Any]
) -> tuple[str, Suite]:
    """The tests alone say what the functions are called, so the question must say it too."""
    solved = parsed("".join(text for name in _REFERENCES for text in _texts(row.get(name))))
    defined = {d.name: d for d in solved.body if isinstance(d, DEFINITIONS)} if solved else {}
    unbound = read_names(module) - bound_names(module)
    calls = {
        node.func.id: node
        for node in ast.walk(module)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
    }
    names = [n for n in calls if n in unbound and (n in defined or not hasattr(builtins, n))]
    if not names:
        raise ValueError("the tests call no function of the solution's")
    if classes := [name for name in names if isinstance(defined.get(name), ast.ClassDef)]:
        raise ValueError(f"the tests need the class {classes[0]}, and can pass only plain values")
    signatures = [_signature(name, defined.get(name), calls[name]) for name in names]
    asked = f"{question}\n\nUse this signature.\n\n{_fenced(chr(10).join(signatures))}"
    imports = (
        [e for e in solved.body if isinstance(e, ast.Import | ast.ImportFrom)] if solved else []
    )
    needed = [ast.unparse(each) for each in imports if bound_names(each) & unbound]
    return asked, Assertions("\n".join([*needed, source]), {name: name for name in names})


def _signature(name: str, definition: ast.stmt | None, call: ast.Call) -> str:
    if isinstance(definition, ast.FunctionDef):
        return f"def {name}({ast.unparse(definition.args)}):"
    positional = [f"arg{number}" for number, _ in enumerate(call.args, 1)]
    return f"def {name}({', '.join([*positional, *(str(each.arg) for each in call.keywords)])}):"


def _with_cases(
    question: str, tests: Mapping[str, Any], row: Mapping[str, Any]
) -> tuple[str, Suite]:
    inputs, outputs = tests.get("inputs"), tests.get("outputs")
    if not (isinstance(inputs, list) and isinstance(outputs, list) and inputs):
        raise ValueError("it has no list of inputs, with a list of outputs")
    if len(inputs) != len(outputs):
        raise ValueError(f"it has {len(inputs)} inputs and {len(outputs)} outputs")
    if starter := "".join(_texts(row.get("starter_code"))):
        question += f"\n\nStart from this code.\n\n{_fenced(starter)}"
    if not (name := tests.get("fn_name")):
        cases = [[_lines(each) for each in case] for case in zip(inputs, outputs, strict=True)]
        return f"{question}\n\nRead from standard input, and write to standard output.", Cases(
            cases
        )
    if not (str(name).isidentifier() and all(isinstance(each, list) for each in inputs)):
        raise ValueError("with fn_name, each input must be a list of arguments")
    if name not in question:
        question += f"\n\nCall the Python function `{name}`."
    source = _BY_CALLS.format(cases=json.dumps(list(zip(inputs, outputs, strict=True))))
    entry = f"Solution().{name} if 'Solution' in globals() else {name}"
    return question, Assertions(source, {"candidate": entry}, "from typing import *\n")


def _lines(side: Any) -> str:
    if isinstance(side, list) and all(isinstance(line, str) for line in side):
        return "\n".join(side) + "\n"
    if isinstance(side, str | int | float):
        return str(side)
    raise ValueError("an input or an output is no text")


def _decoded(cell: Any) -> Any:
    """A table's cell may hold a list or an object as JSON, or as Python wrote it."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        for decode in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
                return decode(cell.strip())
    return cell


def _texts(cell: Any) -> list[str]:
    cell = _decoded(cell)
    return [
        each
        for each in (cell if isinstance(cell, list) else [cell])
        if each and isinstance(each, str)
    ]


def _fenced(code: str) -> str:
    return f"```python\n{code.strip(chr(10)).rstrip()}\n```"
