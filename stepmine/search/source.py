"""What can be told about a step's Python by parsing it. Nothing here runs it."""

import ast
import warnings
from functools import lru_cache

_FILENAME = "<model step>"

# Parsing warns of bad escapes in the model's strings, which are no concern of the job's user.
warnings.filterwarnings("ignore", module=_FILENAME)


def parse(code: str) -> ast.Module | None:
    try:
        return ast.parse(code, _FILENAME)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


@lru_cache(maxsize=4096)
def syntax(code: str) -> str:
    """The code without comments or layout; empty if it is only comments."""
    module = parse(code)
    try:
        return code if module is None else "\n".join(map(ast.dump, module.body))
    except (RecursionError, ValueError):
        return code
