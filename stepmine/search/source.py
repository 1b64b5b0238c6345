"""What can be told about a step's Python by parsing it. Nothing here runs it."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

_FILENAME = "<model step>"
_FIGURE = re.compile(r"(?<!Step )(?<![\w.])\d+(?:\.\d+)?")
_NOT_FIGURES = re.compile(r"^[\s*#]*\d+[.)](?!\d)|(?<=\d)(?:,|\{,\})(?=\d{3}\b)", re.MULTILINE)
_NUMBER = re.compile(r"\d*\.\d+|\d+", re.ASCII)
_THOUSANDS = re.compile(r"(?<=\d)(?:,|\{,\})(?=\d{3}\b)")
_COUNTING = "two three four five six seven eight nine ten eleven twelve"
_WORDS = {word: value for value, word in enumerate(_COUNTING.split(), start=2)}
_WORDS |= {"half": 2, "twice": 2, "double": 2, "third": 3, "triple": 3, "quarter": 4, "dozen": 12}
_LARGEST = 1e15

# Parsing warns of bad escapes in the model's strings, which are no concern of the job's user.
warnings.filterwarnings("ignore", module=_FILENAME)


def parse(code: str) -> ast.Module | None:
    try:
        return ast.parse(code, _FILENAME)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def statements(code: str) -> list[ast.stmt]:
    """Those at the top level, or under `if __name__ == "__main__"`."""
    found = []
    for statement in module.body if (module := parse(code)) else []:
        match statement:
            case ast.If(ast.Compare(ast.Name("__name__")), body, []):
                found += body
            case _:
                found.append(statement)
    return found


def comments(code: str) -> list[tuple[int, str]]:
    """Each comment with its line number. A `#` inside a string is taken for one too."""
    lines = enumerate(code.splitlines(), start=1)
    return [(number, line.partition("#")[2].strip()) for number, line in lines if "#" in line]


def figures(text: str) -> set[str]:
    """The numbers that a text mentions, but for a step's own number and digits in names."""
    return set(_FIGURE.findall(text))


@lru_cache(maxsize=4096)
def stated_figures(paragraph: str) -> frozenset[float]:
    """Likewise by value, and without the numbers of a list's items. `1,200` is 1200."""
    return frozenset(map(float, figures(_NOT_FIGURES.sub("", paragraph))))


def stated_numbers(question: str) -> frozenset[float]:
    """The numbers in a question. `1,200` counts as 1200, and as 1 and 200."""
    return frozenset(map(float, _NUMBER.findall(f"{question} {question.replace(',', '')}")))


def spelt_numbers(question: str) -> list[float]:
    """The numbers from 2 to 12 that a question has in words."""
    return [
        float(_WORDS[word]) for word in re.findall(r"[a-z]+", question.lower()) if word in _WORDS
    ]


def written_numbers(question: str) -> list[float]:
    """The numbers that a question has in digits. `1,200` is 1200."""
    return list(map(float, _NUMBER.findall(_THOUSANDS.sub("", question))))


def stated_once(question: str) -> frozenset[float]:
    """The numbers that can stand for only one thing in a question."""
    counts = Counter(written_numbers(question) + spelt_numbers(question))
    return frozenset(number for number, count in counts.items() if count == 1)


@lru_cache(maxsize=4096)
def syntax(code: str) -> str:
    """The code without comments or layout; empty if it is only comments."""
    module = parse(code)
    try:
        return code if module is None else "\n".join(map(ast.dump, module.body))
    except (RecursionError, ValueError):
        return code


@lru_cache(maxsize=4096)
def constants(code: str) -> frozenset[complex]:
    """The numbers that the code itself spells out."""
    nodes = ast.walk(module) if (module := parse(code)) else ()
    values = (node.value for node in nodes if isinstance(node, ast.Constant))
    return frozenset(value for value in values if isinstance(value, int | float | complex))


def computes(code: str) -> bool:
    """Whether the code works something out, and does not merely name given values."""
    module = parse(code)
    return module is not None and any(
        isinstance(node, ast.BinOp | ast.AugAssign | ast.Call) for node in ast.walk(module)
    )


def shape(statements: Iterable[ast.stmt]) -> str:
    """Code with its names numbered in order of use, so that renaming changes nothing."""
    names: dict[str, int] = {}
    parts = []
    for node in (node for statement in statements for node in ast.walk(statement)):
        match node:
            case ast.Expr() | ast.Constant(str()):
                pass  # A docstring, or the label of a printed value.
            case ast.Name(name):
                parts.append(f"${names.setdefault(name, len(names))}")
            case ast.Constant(int() | float() as number) if abs(number) < _LARGEST:
                parts.append(f"{number:g}")
            case _:
                parts.append(type(node).__name__)
    return " ".join(parts)
