"""Running the solution. It is given inputs, and never a test or a result that is wanted."""

import json
import os
import sys
from types import ModuleType
from typing import Any

from stepmine.tasks.code.harness.values import decode, encode


def answer_calls(given: str, program: str, functions: dict[str, str], calls: list[Any]) -> None:
    """Print what each call returns or raises, and what it leaves of its arguments."""
    out, dumps = sys.stdout, json.dumps
    sys.stdout = sys.stderr
    namespace = _module("solution")
    is_body = program.startswith((" ", "\t"))
    for source in [given + program] if is_body else [given, program]:
        exec(compile(source, "<solution>", "exec"), namespace)
    results = []
    for name, encoded in calls:
        function, (args, options) = eval(functions[name], namespace), decode(encoded)
        try:
            result = {"returned": encode(function(*args, **options))}
        except Exception as error:
            result = {"raised": [kind.__name__ for kind in type(error).__mro__]}
        after = encode((args, options))
        results.append(result if after == encoded else result | {"after": after})
    out.write(f"\n{dumps(results)}\n")
    out.flush()


def run_on_input(program: str, text: str) -> None:
    """Run it as a script, whose standard input is the text."""
    with open("input", "w") as file:
        file.write(text)
    os.dup2(os.open("input", os.O_RDONLY), 0)
    os.remove("input")
    sys.stdin = open(0, closefd=False)  # noqa: SIM115 - It lasts as long as the process.
    try:
        exec(compile(program, "<solution>", "exec"), _module("__main__"))
    except SystemExit as end:
        if end.code:
            raise


def _module(name: str) -> dict[str, Any]:
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(exit=sys.exit, quit=sys.exit)
    return vars(module)
