"""A problem's hidden tests, which are its gold."""

import json
from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class Assertions:
    """Python that calls the solution's functions, and raises if they are wrong."""

    source: str
    functions: dict[str, str]
    """For each name that the tests call, the expression that finds it in the solution."""
    given: str = ""
    """Code that the question shows. It is run before the tests, and before the solution."""


@dataclass(frozen=True)
class Cases:
    """Each is a standard input, and the output that it must give."""

    cases: list[list[str]]


Suite = Assertions | Cases


def as_gold(suite: Suite) -> str:
    return json.dumps(asdict(suite), ensure_ascii=False)


def from_gold(gold: str) -> Suite:
    """Raises ValueError for a gold that another task has stored."""
    try:
        fields = json.loads(gold)
        return Cases(**fields) if "cases" in fields else Assertions(**fields)
    except (TypeError, ValueError, RecursionError):
        raise ValueError("it holds no tests") from None
