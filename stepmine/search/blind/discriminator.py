"""Mutual reasoning's check: a second model finishes a solution from its beginning."""

import random
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from stepmine.prompts import words
from stepmine.schemas.errors import PromptTooLong
from stepmine.schemas.job import MutualSpec
from stepmine.schemas.model_specs import PolicySpec
from stepmine.schemas.protocols import Policy
from stepmine.schemas.records import Action
from stepmine.search.blind.answers import Answers
from stepmine.search.blind.ballots import agrees, mutual_ballots
from stepmine.search.prose_steps import ProseSteps, candidate
from stepmine.search.seeds import derive_seed
from stepmine.search.tree import Node


@dataclass(frozen=True)
class Discriminator:
    model: Policy
    spec: PolicySpec
    templates: Mapping[str, str]

    async def check(self, steps: ProseSteps, spec: MutualSpec, answers: Answers) -> None:
        """Go down the solutions by score. The first survivor wins, so the rest need no check."""
        ballots = await mutual_ballots(steps.tree, answers)
        for ballot in sorted(ballots, key=lambda ballot: -ballot.score):
            if ballot.group is not None:
                steps.tree.add(ballot.end, await self._finish(steps, ballot.end, spec.shown))
                if await agrees(ballot.end, answers) and not spec.check_all:
                    return

    async def _finish(self, steps: ProseSteps, leaf: Node, shown: tuple[float, float]) -> Node:
        seed = derive_seed(steps.seed, leaf.node_id, "check")
        start = words.masked(steps.tree.text(leaf), shown, random.Random(seed).random())
        template = self.templates["decompose" if words.SUBQUESTION in start else "solve"]
        request = steps.request(self.spec, steps.rendered(template, start), words.END_OF_SOLUTION)
        check = Node(Action.CHECK, start)
        with suppress(PromptTooLong):
            (completion,) = await self.model.sample(replace(request, seed=seed))
            steps.prompt_tokens += completion.prompt_tokens
            written = candidate(Action.REST, start, completion)
            check.text, check.answer = written.text, written.answer
            check.generated_tokens, check.endpoint = written.generated_tokens, written.endpoint
        return check
