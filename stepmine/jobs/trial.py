"""Before a run: one real step from each endpoint, to show that it can follow the prompt."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

from stepmine.models import open_policy
from stepmine.pipelines.order import WorkOrder
from stepmine.pipelines.usability import Failure, explain
from stepmine.schemas.errors import PolicyUnavailable, RequestRejected, StepmineError
from stepmine.schemas.model_specs import PolicySpec, public_url
from stepmine.schemas.protocols import Policy
from stepmine.schemas.records import Execution, Status, drop_cause
from stepmine.search.code_steps import CodeSteps
from stepmine.search.prose_steps import ProseSteps
from stepmine.search.source import parse
from stepmine.search.steps import Steps
from stepmine.search.tree import Node, Tree

log = logging.getLogger(__name__)

TRIES = 16
"""A sound model writes a bad step now and then. After one, this many more are drawn at once."""
_OUTAGE_SECONDS = 3


class UnusableSteps(StepmineError):
    """An endpoint answers, but with no step."""


class _SyntaxCheck:
    """Stands in for the sandbox, which the driver's machine may lack. It runs nothing."""

    async def run(self, steps: Sequence[str]) -> Execution:
        if parse(steps[-1]) is None:
            return Execution(Status.SYNTAX_ERROR, error="It is not Python.")
        return Execution(Status.OK)


def expanders(order: WorkOrder, spec: PolicySpec) -> Callable[[Policy, str, int], Steps]:
    job = order.job.model_copy(update={"policy": spec})

    def expander(policy: Policy, question: str, seed: int) -> Steps:
        if job.evaluate.style == "code":
            code = {"template": order.template, "sandbox": _SyntaxCheck(), "merge": False}
            return CodeSteps(Tree(), question, seed=seed, job=job, policy=policy, **code)  # type: ignore[arg-type]
        templates = order.prose if spec.section == "policy" else order.check_prose
        return ProseSteps(Tree(), question, seed=seed, job=job, policy=policy, templates=templates)

    return expander


async def first_step(
    order: WorkOrder, spec: PolicySpec, url: str, questions: Sequence[str]
) -> Node:
    """A usable first step from one endpoint. Raises UnusableSteps, or as `Policy.sample` does."""
    alone = {"url": (url,), "outage_seconds": min(spec.outage_seconds, _OUTAGE_SECONDS)}
    async with open_policy(spec.model_copy(update=alone)) as policy:

        async def draw(index: int) -> Node | StepmineError:
            expander = expanders(order, spec)(policy, questions[index % len(questions)], index)
            try:
                return (await expander.sample(expander.tree.root, 1))[0]
            except (RequestRejected, PolicyUnavailable) as error:
                return error

        drawn = [await draw(0)]
        if isinstance(drawn[0], PolicyUnavailable):
            raise drawn[0]
        if not (isinstance(drawn[0], Node) and drawn[0].status is Status.OK):
            drawn += await asyncio.gather(*map(draw, range(1, TRIES + 1)))
    steps = [each for each in drawn if isinstance(each, Node)]
    if usable := [step for step in steps if step.status is Status.OK]:
        return usable[0]
    if not steps:
        raise next(each for each in drawn if isinstance(each, StepmineError))
    failures = [Failure(drop_cause(s.status, s.error), str(s.error), s.text) for s in steps]
    raise UnusableSteps(
        f"{public_url(url)} wrote no usable step in {len(steps)} tries.\n{explain(failures)}"
    )


async def without_unusable_endpoints(order: WorkOrder, questions: Sequence[str]) -> WorkOrder:
    """Raises UnusableSteps if a model has no other endpoint. Other faults are left to the run."""
    job = order.job
    for spec in (None if job.evaluate.samples_from else job.policy, job.discriminator):
        if spec is None or spec.backend != "server":
            continue
        trials = (first_step(order, spec, url, questions) for url in spec.url)
        results = await asyncio.gather(*trials, return_exceptions=True)
        kept = Node | RequestRejected | PolicyUnavailable
        urls = [url for url, each in zip(spec.url, results, strict=True) if isinstance(each, kept)]
        for result in results:
            if isinstance(result, UnusableSteps) and urls:
                log.warning("%s\nThe run goes on without it.", result)
            elif not isinstance(result, kept):
                raise result
        job = job.model_copy(update={spec.section: spec.model_copy(update={"url": tuple(urls)})})
    return replace(order, job=job)
