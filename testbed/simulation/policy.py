"""The simulated policy: a pure function of prompt and seed."""

import random
import re

from stepmine.formats import markers
from stepmine.schemas.records import Completion, Finish, SampleRequest
from testbed.simulation.world import PHRASES, PLAN, Operation, Progress, Puzzle, progress, split

CRASHES = 0.08
RAMBLES = 0.01
"""Steps that run on to the token limit."""
COMMENT_ONLY = 0.12
"""Steps that only plan the next operation, rightly or wrongly. The next step follows the plan."""
TRAILING_PLAN = 0.08
"""Steps whose code is followed by such a plan."""
TWO_OPERATIONS = 0.3
"""Steps that do two operations, half of them in one expression."""
LUCKY = 0.04
"""Steps after a mistake that make a second one, which happens to cancel the first."""
MISCOPIED = 0.02
"""Answers that are not what the code printed."""
MISTAKES = (0.4, 0.3, 0.2, 0.1)
"""How a mistake is shared among the four that an operation allows."""

_NAMES = "total amount result value current running subtotal count x n acc so_far".split()  # noqa: SIM905
_OPENERS = (
    "Following the problem, we",
    "Now we take the value so far and",
    "The statement tells us to",
    "Carry on from the last result and",
)
_TOKEN = re.compile(rf"{markers.END_OF_STEP}\n|\w+|[^\w\s]|\n")
"""A step costs as many tokens in a longer text as when it is asked for alone."""


def count_tokens(text: str) -> int:
    return len(_TOKEN.findall(text))


class SimulatedPolicy:
    async def sample(self, request: SampleRequest) -> list[Completion]:
        return complete(request)


def complete(request: SampleRequest) -> list[Completion]:
    """It goes on to the next step unless the end of a step is among the stops, or none is given."""
    puzzle, solution = split(request.prompt)
    goes_on = bool(request.stop) and markers.END_OF_STEP not in request.stop
    completions = []
    for index in range(request.n):
        rng, text = random.Random(request.seed + index), ""
        while True:
            step, stop = _write(puzzle, progress(puzzle, solution + text), solution + text, rng)
            text += step
            if rng.random() < RAMBLES:
                text += "# and so on" * request.max_tokens
                break
            if not (goes_on and stop == markers.END_OF_STEP):
                break
            text += stop + "\n"
        tokens = count_tokens(text) + 1
        prompt_tokens = 0 if index else len(request.prompt) // 4
        if tokens > request.max_tokens:
            text = text[: list(_TOKEN.finditer(text))[request.max_tokens - 1].end()]
            completion = Completion(text, Finish.LENGTH, None, request.max_tokens, prompt_tokens)
        else:
            completion = Completion(text, Finish.STOP, stop, tokens, prompt_tokens)
        completions.append(completion)
    return completions


def _write(puzzle: Puzzle, state: Progress, solution: str, rng: random.Random) -> tuple[str, str]:
    if markers.END_OF_OUTPUT in solution:
        answer = state.value + (rng.random() < MISCOPIED)
        words = rng.choice(("The result is", "So we end up with", "The final answer is"))
        return f"{markers.ANSWER}{words} \\boxed{{{answer}}}.", markers.END_OF_ANSWER
    if state.done == len(puzzle.operations):
        shown = rng.choice(("{}", "{}", "int({})", "str({})")).format(state.variable)
        comment = rng.choice(("Now print the final answer", "Show the result"))
        return f"# {comment}\nprint({shown})\n{_crash(rng)}", markers.END_OF_CODE
    heading = f"# Step {solution.count(markers.END_OF_STEP) + 1}: "
    if state.plan is None and rng.random() < COMMENT_ONLY:
        plan = _phrase(_attempt(puzzle, state.done, rng), rng)
        return f"{heading}Reading the problem again, {PLAN} {plan}\n", markers.END_OF_STEP
    return heading + _code_step(puzzle, state, rng), markers.END_OF_STEP


def _code_step(puzzle: Puzzle, state: Progress, rng: random.Random) -> str:
    operations = [state.plan or _attempt(puzzle, state.done, rng)]
    if state.value != puzzle.values[state.done] and not state.plan and rng.random() < LUCKY:
        gap = puzzle.values[state.done + 1] - state.value
        operations = [Operation("+" if gap >= 0 else "-", abs(gap))]
    if state.done + 1 < len(puzzle.operations) and rng.random() < TWO_OPERATIONS:
        operations.append(_attempt(puzzle, state.done + 1, rng))

    phrases = " and after that ".join(_phrase(operation, rng) for operation in operations)
    lines = [f"{rng.choice(_OPENERS)} {phrases}"]
    operand = state.variable or str(state.value)
    if len(operations) == 2 and rng.random() < 0.5:
        operand = f"({_spell(operand, operations[0], rng)})"
        assigned = operations[1:]
    else:
        assigned = operations
    for operation in assigned:
        name = rng.choice(_NAMES)
        lines.append(f"{name} = {_spell(operand, operation, rng)}")
        operand = name

    done = state.done + len(operations)
    if done < len(puzzle.operations) and rng.random() < TRAILING_PLAN:
        lines.append(f"# Then {PLAN} {_phrase(_attempt(puzzle, done, rng), rng)}")
    return "\n".join(lines) + "\n" + _crash(rng)


def _attempt(puzzle: Puzzle, index: int, rng: random.Random) -> Operation:
    right = puzzle.operations[index]
    if rng.random() >= puzzle.error_rates[index]:
        return right
    mistakes = [Operation(symbol, right.operand) for symbol in PHRASES if symbol != right.symbol]
    mistakes += [
        Operation(right.symbol, right.operand + 1),
        Operation(right.symbol, right.operand * 2),
    ]
    return rng.choices(mistakes, MISTAKES)[0]


def _phrase(operation: Operation, rng: random.Random) -> str:
    return rng.choice(PHRASES[operation.symbol]).format(operation.operand)


def _spell(value: str, operation: Operation, rng: random.Random) -> str:
    spellings = {
        "+": ("{0} + {1}", "{1} + {0}", "sum([{0}, {1}])"),
        "-": ("{0} - {1}", "-{1} + {0}", "{0} + (-{1})"),
        "*": ("{0} * {1}", "{1} * {0}", "int({0} * {1})"),
    }
    return rng.choice(spellings[operation.symbol]).format(value, operation.operand)


def _crash(rng: random.Random) -> str:
    if rng.random() >= CRASHES:
        return ""
    return rng.choice(("check(answer)\n", "print(1 / 0)\n", "print(\n"))
