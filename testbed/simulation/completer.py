"""A simulated model that adds up numbers in paragraphs, so that every first error is known.

Problems differ in length and difficulty, and a problem's difficulty lies mostly in a few of its
steps. The model writes the solutions and completes them. After a wrong step it carries on from the
wrong sum, unless it notices and starts again from there.
"""

import json
import random
import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

import stepmine
from testbed.completions_server import CompletionsServer, on_a_thread

_QUESTION = re.compile(r"Sum [\w-]+\. Add up ([\d, ]+)\.")
_STEP = re.compile(r"(?:makes |\\boxed\{)(\d+)")
_VERBS = "Adding Summing Joining Counting Including Taking Bringing Putting".split()  # noqa: SIM905
_LEADS = ("Now,", "Next,", "Then,", "So,", "After that,", "Here,", "Good.", "Right.")


@dataclass(frozen=True)
class World:
    steps: tuple[int, int] = (4, 16)
    """The fewest and the most in a solution, the answer included."""
    solve_rates: tuple[float, float] = (0.1, 0.9)
    """A problem's chance of a solution with no wrong step is uniform in this range."""
    recoveries: tuple[float, ...] = (0.0, 0.05, 0.1, 0.2)
    """Its chance that a completion notices a wrong step in its prefix is one of these."""
    cut_off: float = 0.02
    """Completions that run on to the token limit."""

    def problem(self, name: str) -> dict[str, str]:
        rng = random.Random(name)
        terms = [rng.randint(2, 99) for _ in range(rng.randint(*self.steps))]
        question = f"Sum {name}. Add up {', '.join(map(str, terms))}."
        return {"question": question, "answer": str(sum(terms))}

    def solution(self, question: str, rng: random.Random) -> list[str]:
        return self._write(question, [], rng)

    def complete(self, prompt: str, rng: random.Random) -> str:
        question = _QUESTION.search(prompt)
        written = [int(value) for value in _STEP.findall(prompt, question.end())]
        return "\n\n".join(self._write(question[0], written, rng))

    def _write(self, question: str, written: list[int], rng: random.Random) -> list[str]:
        (terms, sums), (error_rates, recovery) = _sums(question), self._nature(question)
        done, value = len(written), written[-1] if written else terms[0]
        error = _first_difference(written, sums)
        steps = []
        if error >= 0 and rng.random() < recovery:
            done, value = error, [terms[0], *sums][error]
            steps.append("Wait, that was wrong. I will do it again.")
        for term, rate in list(zip([*terms[1:], 0], error_rates, strict=True))[done:]:
            value += term + (rng.random() < rate) * rng.randint(1, 9)
            steps.append(f"{rng.choice(_LEADS)} {rng.choice(_VERBS).lower()} {term} makes {value}.")
        steps[-1] = f"{rng.choice(_LEADS)} the sum is \\boxed{{{value}}}."
        return steps

    @lru_cache(maxsize=4096)  # noqa: B019
    def _nature(self, question: str) -> tuple[list[float], float]:
        rng = random.Random(question)
        solve_rate = rng.uniform(*self.solve_rates)
        weights = [rng.gammavariate(0.5, 1) for _ in _sums(question)[1]]
        weights[-1] /= 10  # Copying the answer is easy.
        error_rates = [1 - solve_rate ** (weight / sum(weights)) for weight in weights]
        return error_rates, rng.choice(self.recoveries)


def import_written(folder: Path, world: World, problems: int, each: int, seed: int = 0) -> Path:
    """Import `each` solutions to each problem as the run `solutions-sums` of a workspace."""
    file, workspace = folder / f"sums-{seed}-{problems}-{each}.jsonl", folder / "workspace"
    with file.open("w") as lines:
        for index in range(problems):
            problem, rng = world.problem(f"{seed}-{index}"), random.Random(f"{seed} {index}")
            for _ in range(each):
                steps = world.solution(problem["question"], rng)
                print(json.dumps(problem | {"steps": steps}), file=lines)
    stepmine.import_solutions(
        file, solution="steps", format="prose", name="sums", workspace=workspace
    )
    return workspace


def first_error(question: str, steps: list[str]) -> int:
    """From 0, or -1 if every step is right."""
    return _first_difference([int(_STEP.search(step)[1]) for step in steps], _sums(question)[1])


def _sums(question: str) -> tuple[list[int], list[int]]:
    """The terms, and the right value after each step."""
    terms = [int(term) for term in _QUESTION.search(question)[1].split(",")]
    return terms, [*accumulate(terms), sum(terms)][1:]


def _first_difference(written: list[int], right: list[int]) -> int:
    return next((i for i, (a, b) in enumerate(zip(written, right, strict=False)) if a != b), -1)


class _Server(CompletionsServer):
    world: World
    completions = 0

    async def _complete(self, request):
        self._prompts.clear()  # Searching them for a cached prefix would take quadratic time.
        return await super()._complete(request)

    def _choice(self, body, index, room):
        if body["max_tokens"] == 1:
            return super()._choice(body, index, room)
        self.completions += 1
        rng = random.Random(body["seed"] + index)
        text, finish = self.world.complete(body["prompt"], rng), "stop"
        if rng.random() < self.world.cut_off:
            text, finish = text[: len(text) // 2], "length"
        tokens = len(text.split())
        choice = {"index": index, "text": text, "tokens": tokens, "finish_reason": finish}
        return choice | {"stop_reason": None}


def serving(world: World, **quirks):
    """The model behind a completions endpoint on loopback, which counts its `completions`."""
    server = _Server(**quirks)
    server.world = world
    return on_a_thread(server)
