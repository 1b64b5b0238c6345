"""Retrieving for one problem on a worker, before its search."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from stepmine.labeling.retrievals import with_retrievals
from stepmine.pipelines.tools import Tools
from stepmine.retrieval.gate import Decision, Draft, retrieve_in_doubt
from stepmine.schemas.job import Job
from stepmine.schemas.protocols import Introspective
from stepmine.schemas.records import Passage, Problem, Row, Rows
from stepmine.search.seeds import evaluation_seed
from stepmine.search.tree import Tree


@dataclass
class Retrieved:
    decisions: Sequence[Decision]

    def __post_init__(self) -> None:
        self.passages = [passage.text for each in self.decisions for passage in each.passages]
        self.prompt_tokens = sum(
            each.draft.tree.prompt_tokens for each in self.decisions if each.draft
        )
        self._rows = [each.row(hop) for hop, each in enumerate(self.decisions)]

    def take_last_draft(self) -> Tree | None:
        """The draft that was written with all the passages, if any. Its cost moves with it."""
        last = self.decisions[-1] if self.decisions else None
        if last is None or last.draft is None or last.passages:
            return None
        self.prompt_tokens -= last.draft.tree.prompt_tokens
        self._rows[-1]["generated_tokens"] = 0
        return last.draft.tree

    def added_to(self, rows: Rows, states: Sequence[Row] = ()) -> Rows:
        return with_retrievals(rows, self._rows, states)


async def retrieve(problem: Problem, tools: Tools, job: Job) -> Retrieved:
    """Nothing if the run has no index; else the best passages, or those that a prober asks for."""
    if (retriever := tools.retriever) is None:
        return Retrieved(())
    spec, prober, question = retriever.setup.spec, retriever.prober, problem.question

    async def search(query: str, seen: Collection[str]) -> list[Passage]:
        return await asyncio.to_thread(retriever.index.search, problem, query, spec.passages, seen)

    if prober is None:
        return Retrieved([Decision(question, await search(question, ()))])

    async def probe(draft: Draft) -> tuple[float, float]:
        return prober.read(await hidden_states(tools, draft))

    assert spec.threshold is not None
    draft = partial(write_draft, problem, tools, job)
    return Retrieved(
        await retrieve_in_doubt(question, search, draft, probe, spec.threshold, spec.limit)
    )


async def write_draft(problem: Problem, tools: Tools, job: Job, passages: Sequence[str]) -> Draft:
    tree = Tree(problem.question, passages)
    return await Draft.write(tools.expander(tree, job.search, evaluation_seed(job, problem, 0)))


async def hidden_states(tools: Tools, draft: Draft) -> np.ndarray:
    policy = cast(Introspective, tools.generators["policy"].policy)
    return await policy.hidden_states(draft.prompt, draft.text)
