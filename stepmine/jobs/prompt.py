"""What a job's policy is given for a problem."""

from dataclasses import dataclass
from typing import Any

from stepmine.concurrency import wait_for
from stepmine.jobs.job_file import JobSource, Overrides, load_job
from stepmine.runs import checks
from stepmine.runs.preflight import in_chat_template
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.schemas.records import Message
from stepmine.search.generator import SOLVE, request
from stepmine.search.tree import Tree


@dataclass(frozen=True)
class Prompt:
    text: str | None
    """None with `policy.api: chat`, which sends `messages` and `tools` instead."""
    messages: tuple[Message, ...]
    tools: tuple[dict[str, Any], ...]
    stop: tuple[str, ...]


def prompt(
    job: JobSource,
    *,
    question: str | None = None,
    overrides: Overrides = (),
    workspace: Location = DEFAULT_WORKSPACE,
) -> Prompt:
    """The first request for a question, by default one of the workspace's, without any passages.

    No model is loaded, and a server is asked only for its template, if `chat_template` is set.
    """
    spec = load_job(job, overrides)
    setup, format = checks.generator(spec, spec.policy, workspace)
    tree = Tree(question or checks.questions(spec, workspace)[0])
    prompts = wait_for(in_chat_template(setup, format)).prompts
    first = request(setup.spec, format, prompts[SOLVE], tree, format.opening, format.stop)
    if first.chat is None:
        return Prompt(first.prompt, (), (), first.stop)
    return Prompt(None, first.chat.messages, tuple(map(dict, first.chat.tools)), first.stop)
