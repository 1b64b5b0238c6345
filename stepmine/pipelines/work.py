"""What a run does with one problem. This is where the gold is kept from the search."""

import asyncio
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial

from stepmine.pipelines.meters import MeteredTools
from stepmine.pipelines.order import WorkOrder
from stepmine.pipelines.tools import Tools
from stepmine.schemas.purposes import Purpose
from stepmine.schemas.records import Passage, Problem, Row, Rows
from stepmine.search.blind import gate
from stepmine.search.blind.discriminator import Discriminator
from stepmine.search.blind.think import Draft, Thinker
from stepmine.search.judge import gold_reward
from stepmine.search.labels import labelled_rows
from stepmine.search.retrievals import decision_rows, passages_of, with_retrievals
from stepmine.search.rows import done_rows, unlabelled_trees
from stepmine.search.solve import Solver
from stepmine.search.steps import together
from stepmine.search.tree import Tree


@dataclass
class _Start:
    """What is there before the search."""

    retrievals: list[Row] = field(default_factory=list)
    trees: list[Tree] = field(default_factory=list)
    prompt_tokens: int = 0


class Work:
    def __init__(
        self, problem: Problem, order: WorkOrder, tools: Tools, counts: defaultdict[str, float]
    ) -> None:
        self._problem = problem
        self._order = order
        self._tools = tools
        self._metered = metered = MeteredTools(tools, counts, order.job.policy.model)
        discriminator = None
        if spec := order.job.discriminator:
            model = MeteredTools(replace(tools, policy=tools.discriminator), counts, spec.model)
            discriminator = Discriminator(model, spec, order.check_prose)
        self._thinker = Thinker(
            job=order.job,
            template=order.template,
            prose=order.prose,
            policy=metered,
            sandbox=metered,
            same=metered.same,
            reward_model=metered if tools.reward_model else None,
            discriminator=discriminator,
        )
        self._draft = partial(self._thinker.draft, problem.problem_id, problem.question)

    async def rows(self) -> Rows:
        problem, order, tools = self._problem, self._order, self._metered
        if order.purpose is Purpose.DRAFTS:
            return await self._drafts()
        start = await (self._stored() if self._tools.samples else self._retrieved())
        asked, passages = (problem.problem_id, problem.question), passages_of(start.retrievals)
        if order.selection is None:
            solver = Solver(order.job, order.template, tools, tools, self._thinker.reward_model)
            trees, spent = await solver.solve(*asked, gold_reward(tools, problem.answers), passages)
            rows = done_rows(order.run, problem, trees, start.prompt_tokens + spent)
        else:
            trees, spent = await self._thinker.think(
                *asked, order.selection, passages=passages, sampled=start.trees
            )
            spent += start.prompt_tokens
            rows = await labelled_rows(order.run, problem, trees, spent, tools, order.selection)
        return with_retrievals(rows, start.retrievals)

    async def _stored(self) -> _Start:
        """Another run's trees, without their scores."""
        assert self._tools.samples is not None
        stored = await asyncio.to_thread(self._tools.samples.rows, self._problem.problem_id)
        retrievals = stored.get("retrievals", [])
        nodes = (row | {"prior": None} for row in stored["nodes"])
        trees = unlabelled_trees(self._problem.question, nodes, passages_of(retrievals))
        return _Start(retrievals, trees, stored["outcomes"][0]["prompt_tokens"])

    async def _retrieved(self) -> _Start:
        job, question = self._order.job, self._problem.question
        spec = job.retrieval
        if spec.mode == "never":
            return _Start()
        if spec.mode == "always":
            return _Start(decision_rows(await gate.retrieve_once(question, self._retrieve)))
        assert spec.threshold is not None
        decisions = await gate.retrieve_in_doubt(
            question, self._retrieve, self._draft, self._probe, spec.threshold, spec.limit
        )
        drafts = [each.draft for each in decisions if each.draft]
        start = _Start(decision_rows(decisions), [], sum(draft.prompt_tokens for draft in drafts))
        is_greedy = self._order.selection and (job.evaluate.method, job.evaluate.seeds) == (
            "greedy",
            1,
        )
        if is_greedy and not decisions[-1].passages:  # The search would write the same again.
            start.trees, start.retrievals[-1]["generated_tokens"] = [drafts[-1].tree], 0
        return start

    async def _drafts(self) -> Rows:
        problem, order = self._problem, self._order
        assert order.tap is not None
        retrievals = decision_rows(await gate.retrieve_once(problem.question, self._retrieve))
        drafts = await together(map(self._draft, ([], passages_of(retrievals))))
        pooled = await together(self._metered.hidden_states(d.prompt, d.text) for d in drafts)
        states = [
            {"tree": tree, "layers": order.tap.layers, "states": own.ravel()}
            for tree, own in enumerate(pooled)
        ]
        trees, spent = [d.tree for d in drafts], sum(d.prompt_tokens for d in drafts)
        rows = await labelled_rows(order.run, problem, trees, spent, self._metered, None)
        return with_retrievals(rows, retrievals, states)

    async def _retrieve(self, query: str, seen: Collection[str]) -> list[Passage]:
        assert self._tools.index is not None
        count = self._order.job.retrieval.passages
        return await asyncio.to_thread(self._tools.index.search, self._problem, query, count, seen)

    async def _probe(self, draft: Draft) -> tuple[float, float]:
        assert self._tools.prober is not None
        states = await self._metered.hidden_states(draft.prompt, draft.text)
        return self._tools.prober.read(states)
