"""Simulated problems, and the truth about any solution to one.

A problem is a chain of arithmetic operations. A solution's comments name the operations that it
plans or performs, so its text alone tells how far it has come and whether it has gone wrong.
"""

import json
import random
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

OPERATIONS = (3, 6)
"""The fewest and the most in a problem."""
ERROR_RATES = (0.0, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8)
"""A problem's chance of a mistake per operation is one of these."""
ERROR_SPREAD = (0.5, 1.2)
"""Each operation scales that chance by a factor from this range."""

PHRASES = {
    "+": ("add {}", "increase it by {}", "put on {}", "raise the amount by {}"),
    "-": ("subtract {}", "decrease it by {}", "take away {}", "lower the amount by {}"),
    "*": ("multiply by {}", "scale it by {}", "apply a factor of {}", "repeat the amount {}"),
}
PLAN = "the next thing will be to"

_SYMBOLS = {phrase[:-3]: symbol for symbol, phrases in PHRASES.items() for phrase in phrases}
_NAMED = re.compile(rf"({PLAN} )?({'|'.join(_SYMBOLS)}) (\d+)")
_QUESTION = re.compile(r"Puzzle [\w-]+\. Start with (\d+), then ([^.]+)\. What is the result\?")
_ASSIGNED = re.compile(r"^(\w+) [-+*]?= ", re.MULTILINE)


@dataclass(frozen=True)
class Operation:
    symbol: str
    operand: int

    def apply(self, value: int) -> int:
        if self.symbol == "*":
            return value * self.operand
        return value + self.operand if self.symbol == "+" else value - self.operand


@dataclass(frozen=True)
class Puzzle:
    operations: tuple[Operation, ...]
    values: tuple[int, ...]
    """The start, then the true value after each operation."""
    error_rates: tuple[float, ...]


@dataclass(frozen=True)
class Progress:
    """Where a solution stands."""

    done: int
    value: int
    variable: str | None
    plan: Operation | None
    is_right: bool
    """Whether every operation so far, planned or performed, is the problem's own."""


def make_problems(
    count: int, seed: int, operations: tuple[int, int] = OPERATIONS
) -> list[dict[str, str]]:
    problems = []
    for index in range(count):
        rng = random.Random(f"{seed}-{index}")
        symbols = rng.choices("+-*", k=rng.randint(*operations))
        chain = ", ".join(
            PHRASES[symbol][0].format(rng.randint(2, 9 if symbol == "*" else 99))
            for symbol in symbols
        )
        start = rng.randint(2, 99)
        question = f"Puzzle {seed}-{index}. Start with {start}, then {chain}. What is the result?"
        problems.append({"question": question, "answer": str(split(question)[0].values[-1])})
    return problems


def write_problems(path: Path, count: int, seed: int) -> Path:
    path.write_text("".join(json.dumps(problem) + "\n" for problem in make_problems(count, seed)))
    return path


def split(prompt: str) -> tuple[Puzzle, str]:
    """The puzzle in a prompt, and the text after it."""
    match = _QUESTION.search(prompt)
    if match is None:
        raise ValueError("The prompt holds no simulated problem.")
    return _puzzle(match[0], int(match[1]), match[2]), prompt[match.end() :]


@lru_cache(maxsize=4096)
def _puzzle(question: str, start: int, chain: str) -> Puzzle:
    operations = tuple(Operation(_SYMBOLS[verb], int(n)) for _, verb, n in _NAMED.findall(chain))
    values = [start]
    for operation in operations:
        values.append(operation.apply(values[-1]))
    rng = random.Random(question)
    rate = rng.choice(ERROR_RATES)
    return Puzzle(
        operations, tuple(values), tuple(rate * rng.uniform(*ERROR_SPREAD) for _ in operations)
    )


def progress(puzzle: Puzzle, solution: str) -> Progress:
    done, value, plan, is_right = 0, puzzle.values[0], None, True
    for planned, verb, operand in _NAMED.findall(solution):
        operation = Operation(_SYMBOLS[verb], int(operand))
        is_right &= operation == puzzle.operations[done]
        if planned:
            plan = operation
        else:
            done, value, plan = done + 1, operation.apply(value), None
    variables = _ASSIGNED.findall(solution)
    return Progress(done, value, variables[-1] if variables else None, plan, is_right)


def is_truthful(question: str, prefix: str, chosen: str, rejected: str) -> bool:
    """Whether the solution is right up to and with the chosen step, and the rejected one wrong."""
    puzzle, _ = split(question)
    return (
        progress(puzzle, prefix + chosen).is_right
        and not progress(puzzle, prefix + rejected).is_right
    )
