"""Word problems of graded difficulty, and the half-taught solutions that start a policy off.

A story is a stock and one to five events. Each event's verb adds, subtracts or multiplies. The
teacher knows only the commonest verbs and guesses at the rest, so what those mean can be learnt
only from the answers.
"""

import json
import random
from dataclasses import dataclass
from pathlib import Path

from stepmine.formats import markers
from stepmine.formats.rstar import Rstar
from stepmine.formats.templates import render
from stepmine.schemas.records import Action, Step

_ADDING = (
    "buys finds gets wins earns picks receives collects borrows harvests inherits orders bakes "
    "catches gathers builds fetches rescues grows recovers brings obtains acquires imports crafts "
    "salvages adopts claims unearths secures"
)
_SUBTRACTING = (
    "sells loses gives drops eats breaks spends lends donates returns discards wastes burns ships "
    "mails trades misplaces smashes pawns recycles spoils exports forfeits abandons scraps "
    "surrenders auctions shreds buries dumps"
)
_MULTIPLYING = (
    "multiplies scales magnifies amplifies replicates clones copies breeds expands inflates boosts "
    "compounds duplicates propagates enlarges reprints mirrors swells leverages reproduces "
    "stretches escalates mushrooms balloons proliferates augments intensifies snowballs "
    "upscales cascades"
)
_BY_RANK = list(zip(_ADDING.split(), _SUBTRACTING.split(), _MULTIPLYING.split(), strict=True))
OPERATORS = {verb: op for verbs in _BY_RANK for verb, op in zip(verbs, "+-*", strict=True)}
_WEIGHTS = [1 / (3 + index // 3) for index in range(len(OPERATORS))]
KNOWN = set(list(OPERATORS)[:12])
"""The verbs that the teacher knows."""
EVENTS = (1, 5)
_NAMES = ("Ada", "Bo", "Cy", "Di", "Eli", "Flo", "Gus", "Ivy")
_THINGS = ("pens", "cups", "eggs", "maps", "keys", "hats", "toys", "nuts")


@dataclass(frozen=True)
class Story:
    name: str
    thing: str
    start: int
    events: tuple[tuple[str, int], ...]

    @property
    def question(self) -> str:
        told = ", ".join(f"{verb} {number}" for verb, number in self.events)
        return f"{self.name} has {self.start} {self.thing}, {told}. How many now?"

    def result(self, operators: list[str] | None = None) -> int:
        value = self.start
        for index, (verb, number) in enumerate(self.events):
            operator = operators[index] if operators else OPERATORS[verb]
            value = {"+": value + number, "-": value - number, "*": value * number}[operator]
        return value

    def steps(self, operators: list[str]) -> list[str]:
        pairs = zip(self.events, operators, strict=True)
        lines = [f"# {verb} {number}\nx {op}= {number}" for (verb, number), op in pairs]
        lines[0] = f"x = {self.start}\n{lines[0]}"
        return [f"{line}\n{markers.END_OF_STEP}\n" for line in lines]

    def is_told_by(self, solution: str) -> bool:
        """Whether the solution has each event's own words and operator, and no other step."""
        steps = self.steps([OPERATORS[verb] for verb, _ in self.events])
        return solution.startswith("".join(steps) + "print(x)\n")

    def taught(self, rng: random.Random) -> dict[str, str]:
        """The teacher's solution, as a row of a `trl` export."""
        operators = [OPERATORS[v] if v in KNOWN else rng.choice("+-*") for v, _ in self.events]
        last = Rstar().render(
            Step(Action.RUN, "", "print(x)\n", str(self.result(operators))), Action.STEP
        )
        return self._row("", completion="".join(self.steps(operators)) + last)

    def true_pair(self, rng: random.Random) -> dict[str, str]:
        """A right step against the same with another operator, after right steps."""
        right = [OPERATORS[verb] for verb, _ in self.events]
        wrong = [rng.choice("+-*".replace(operator, "")) for operator in right]
        steps, at = self.steps(right), rng.randrange(len(right))
        return self._row("".join(steps[:at]), chosen=steps[at], rejected=self.steps(wrong)[at])

    def _row(self, prefix: str, **columns: str) -> dict[str, str]:
        prompt = render(Rstar.tuned_prompt, self.question, Rstar.opening + prefix)
        return {"prompt": prompt, "problem_id": self.question} | columns


def make_stories(count: int, seed: int) -> list[Story]:
    """No two have the same start and events, so any parts of the list are disjoint."""
    rng, stories = random.Random(seed), {}
    while len(stories) < count:
        length = rng.randint(*EVENTS)
        verbs = rng.choices(list(OPERATORS), _WEIGHTS, k=length)
        events = tuple(zip(verbs, rng.sample(range(2, 13), length), strict=True))
        story = Story(rng.choice(_NAMES), rng.choice(_THINGS), rng.randint(20, 49), events)
        if len(set(verbs)) == length and story.result() > 0:
            stories.setdefault((story.start, events), story)
    found = list(stories.values())
    rng.shuffle(found)  # Short stories run out, so the first ones made are not a fair sample.
    return found


def write_problems(path: Path, stories: list[Story]) -> Path:
    rows = (
        {"question": s.question, "answer": str(s.result()), "events": len(s.events)}
        for s in stories
    )
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
