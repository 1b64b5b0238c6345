"""What is asked of the models before a launch: that they are there, and can write a step."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace

from stepmine.concurrency import together
from stepmine.formats import Format
from stepmine.formats.thinking import left_to_the_model
from stepmine.models import chat_frame, check_policy, check_reward, continues_turns, open_policy
from stepmine.models.server.inquiry import await_servers
from stepmine.pipelines.tools import GeneratorSetup, Toolset
from stepmine.pipelines.usability import Failure, explain
from stepmine.schemas.errors import PolicyUnavailable, RequestRejected, StepmineError, UsageError
from stepmine.schemas.job import SearchSpec
from stepmine.schemas.model_specs import public_url
from stepmine.schemas.records import Execution, Status, drop_cause
from stepmine.search.expander import Expander
from stepmine.search.generator import Generator
from stepmine.search.source import parse
from stepmine.search.tree import Node, Tree

log = logging.getLogger(__name__)

TRIES = 16
"""A sound model writes a bad step now and then. After one, this many more are drawn at once."""
_OUTAGE_SECONDS = 3


class UnusableSteps(StepmineError):
    """An endpoint answers, but with no step."""


async def preflight(toolset: Toolset, questions: Sequence[str]) -> tuple[Toolset, str | None]:
    """The toolset with chat templates applied and unusable endpoints left out.

    The main model's revision comes with it, if that is known.
    """
    await together(await_servers(spec) for spec in toolset.models if spec.backend == "server")
    revisions = {
        key: (await check_policy(each.spec)).revision for key, each in toolset.generators.items()
    }
    if toolset.reward:
        await check_reward(toolset.reward.spec, toolset.reward.calibration)
    format = toolset.format.create()
    generators = {
        key: await _usable_endpoints(await ready(each, format), format, questions)
        if each.solves
        else each
        for key, each in toolset.generators.items()
    }
    return replace(toolset, generators=generators), next(iter(revisions.values()), None)


async def ready(setup: GeneratorSetup, format: Format) -> GeneratorSetup:
    """The setup, with what only its model can say: its chat template, and how it takes turns."""
    spec, continues = setup.spec, await continues_turns(setup.spec)
    if not continues and format.needs_continuation:
        raise UsageError(
            f"{spec.model} was not seen to go on with a message that it has begun, which this "
            f"format needs. Use {spec.section}.api: completions, or the format tool_calls or "
            f"prose. If its server does take continue_final_message, set "
            f"{spec.section}.continues_turns: true."
        )
    if not continues and setup.given_prefixes and not format.tools:
        raise UsageError(
            f"{spec.model} was not seen to go on with a message that it has begun, so it cannot "
            f"complete a prefix. Use {spec.section}.api: completions. If its server does take "
            f"continue_final_message, set {spec.section}.continues_turns: true."
        )
    if not continues and spec.continues_turns is None and not format.tools:
        log.warning("%s writes only whole turns, so each solution is one step.", spec.model)
    spec = spec.model_copy(update={"continues_turns": continues})
    return await in_chat_template(replace(setup, spec=spec), format)


async def in_chat_template(setup: GeneratorSetup, format: Format) -> GeneratorSetup:
    if not setup.spec.chat_template:
        return setup
    before, after = await chat_frame(setup.spec)
    after = left_to_the_model(after) if format.conversational else after
    framed = {k: before + v.rstrip() + after for k, v in setup.prompts.items()}
    return replace(setup, prompts=framed, unframed=setup.prompts)


async def first_step(
    setup: GeneratorSetup, format: Format, url: str, questions: Sequence[str]
) -> Node:
    """A usable first step from one endpoint. Raises UnusableSteps, or as `Policy.sample` does."""
    alone = {"url": (url,), "outage_seconds": min(setup.spec.outage_seconds, _OUTAGE_SECONDS)}
    async with open_policy(setup.spec.model_copy(update=alone)) as policy:

        async def draw(index: int) -> Node | StepmineError:
            expander = Expander(
                tree := Tree(questions[index % len(questions)]),
                SearchSpec(),
                seed=index,
                format=format,
                generator=Generator(policy, setup.spec, setup.prompts, format),
                find_answer=lambda _: None,
                sandbox=_SyntaxCheck(),
            )
            try:
                return (await expander.sample(tree.root, 1))[0]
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


async def _usable_endpoints(
    setup: GeneratorSetup, format: Format, questions: Sequence[str]
) -> GeneratorSetup:
    """Raises UnusableSteps if none is left. Other faults are for the run to deal with."""
    if setup.spec.backend != "server":
        return setup
    trials = (first_step(setup, format, url, questions) for url in setup.spec.url)
    results = await asyncio.gather(*trials, return_exceptions=True)
    kept = Node | RequestRejected | PolicyUnavailable
    urls = [
        url for url, each in zip(setup.spec.url, results, strict=True) if isinstance(each, kept)
    ]
    for result in results:
        if isinstance(result, UnusableSteps) and urls:
            log.warning("%s\nThe run goes on without it.", result)
        elif not isinstance(result, kept):
            raise result
    return replace(setup, spec=setup.spec.model_copy(update={"url": tuple(urls)}))


class _SyntaxCheck:
    """Stands in for the sandbox, which the driver's machine may lack. It runs nothing."""

    async def run(self, steps: Sequence[str]) -> Execution:
        if parse(steps[-1]) is None:
            return Execution(Status.SYNTAX_ERROR, error="It is not Python.")
        return Execution(Status.OK)
