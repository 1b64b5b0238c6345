"""The checks of `doctor`. Each returns what it showed, or raises with the cause and remedy."""

import os
from contextlib import closing, suppress

from stepmine.concurrency import wait_for
from stepmine.curation.backlog import Backlog, Scope
from stepmine.evaluation.methods import METHODS
from stepmine.formats import FORMATS, LINES, Format
from stepmine.models import check_policy, check_reward
from stepmine.pipelines.tools import GeneratorSetup
from stepmine.problems.sources import find_sources
from stepmine.reviewing.critic_prompt import CriticPrompt
from stepmine.reviewing.step_scorer import require_chances
from stepmine.runs.models import S, locate, needs_folder, prompts
from stepmine.runs.preflight import TRIES, first_step, ready
from stepmine.runs.retrieval import fitting_prober
from stepmine.schemas.errors import GraderUnavailable, StepmineError, StorageError, UsageError
from stepmine.schemas.job import Job
from stepmine.schemas.locations import Location, resolve
from stepmine.schemas.model_specs import PolicySpec, RewardSpec, public_url
from stepmine.schemas.records import Verdict
from stepmine.schemas.review_spec import ReviewerSpec
from stepmine.search.strategies import MUTUAL, STRATEGIES
from stepmine.store.workspace import MARKER, Workspace, unique_name
from stepmine.tasks.math import open_grader
from stepmine.tasks.registry import job_task

_QUESTION = "What is 17 plus 25?"
_GRADED = (
    (r"\frac{1}{2}", "0.5", Verdict.CORRECT),
    (r"2\sqrt{2}", "sqrt(8)", Verdict.CORRECT),
    ("5", "500", Verdict.WRONG),
)


def grader() -> str:
    return wait_for(_grader())


async def _grader() -> str:
    async with open_grader() as grader:
        for gold, predicted, expected in _GRADED:
            if (verdict := await grader.grade([gold], predicted)) is not expected:
                raise GraderUnavailable(
                    f"{predicted} for {gold} was graded {verdict}, not {expected}. "
                    "Install stepmine again in a fresh environment."
                )
    return "it tells right answers from wrong ones"


def generator(job: Job, spec: PolicySpec, workspace: Location) -> tuple[GeneratorSetup, Format]:
    """A model of the job, with the prompts and the format that it writes in."""
    spec = _located(spec, job.round, workspace)
    in_words = spec.section != "policy" or _writes_in_words(job)
    format = FORMATS.find(LINES if in_words else spec.format).create()
    return GeneratorSetup(spec, prompts(job, spec, format, in_words)), format


def policy(job: Job, spec: PolicySpec, workspace: Location) -> str:
    setup, format = generator(job, spec, workspace)
    found = wait_for(check_policy(setup.spec))
    setup = wait_for(ready(setup, format))
    revision = f" at {found.revision[:12]}" if found.revision else ""
    lines = [f"the {spec.backend} back end finds {found.model}{revision}"]
    urls = spec.url if spec.backend == "server" else ()
    asked = questions(job, workspace) if urls else []
    for url in urls:
        step = wait_for(first_step(setup, format, url, asked))
        lines.append(f"{public_url(url)} writes a step: {step.text[:120]!r}")
    return "\n".join(lines)


def _writes_in_words(job: Job) -> bool:
    in_words = METHODS[job.evaluate.method].in_words or job.evaluate.style == "prose"
    return in_words or job.search.strategy == MUTUAL


def classes(job: Job) -> str:
    task = job_task(job)
    found = [job.task.verifier.rpartition(":")[2] if job.task.verifier else task.name]
    found += [] if job.search.strategy == MUTUAL else [STRATEGIES.find(job.search.strategy).name]
    return f"{' and '.join(found)} can be loaded"


def questions(job: Job, workspace: Location) -> list[str]:
    """Some of the workspace's problems, or else one of our own."""
    with (
        suppress(StepmineError),
        closing(Backlog(Workspace.open(workspace), job.run, (), Scope())) as backlog,
    ):
        return backlog.questions(TRIES) or [_QUESTION]
    return [_QUESTION]


def reward(job: Job, spec: RewardSpec, workspace: Location) -> str:
    found = wait_for(check_reward(_located(spec, job.round, workspace)))
    poor = ", which did not beat chance" if found.beats_chance is False else ""
    return f"the {spec.backend} back end finds {spec.model}{poor}"


def reviewer(job: Job, spec: ReviewerSpec, workspace: Location) -> str:
    if spec.kind == "reward":
        require_chances(spec, wait_for(check_reward(_located(spec, job.round, workspace))))
    else:
        CriticPrompt.of(spec)
        wait_for(check_policy(_located(spec.as_critic(), job.round, workspace)))
    return f"the {spec.backend} back end finds {spec.model}"


def retrieval(job: Job, workspace: Location) -> str:
    """It builds no index."""
    spec = job.retrieval
    if spec.mode == "probe":
        format = FORMATS.find(LINES if _writes_in_words(job) else job.policy.format)
        fitting_prober(Workspace.open(workspace), job, format)
    files = len(find_sources(spec.corpus, texts=True))
    return f"files in the corpus: {files}" + "; the prober fits" * (spec.mode == "probe")


def _located(spec: S, round: int, workspace: Location) -> S:
    return locate(Workspace.open(workspace), spec, round) if needs_folder(spec) else spec


def storage(location: Location) -> str:
    try:
        fs, root = resolve(location, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise UsageError(f"Cannot open the workspace {location}: {error}") from error
    place = Workspace(fs, root.rstrip("/"))
    uri, exists = place.uri(), place.exists(MARKER)
    if exists:
        Workspace.open(location)  # Refuses a newer format.
    # A folder that is not there yet is judged by the one in which it would be made.
    while place.is_local and place.root and not os.path.lexists(place.root):
        place = Workspace(fs, os.path.dirname(place.root).rstrip("/"))

    name = f"doctor-{unique_name()}.json"
    try:
        place.write_json(name, name)
        if place.read_json([name]) != {name: name}:
            raise StorageError(f"A file written under {uri} does not read back.")
    except FileExistsError:
        raise StorageError(f"{place.uri()} is not a folder. Name another --workspace.") from None
    finally:
        with suppress(StorageError):
            place.delete([name])
    if place.exists(name):
        raise StorageError(f"Cannot delete {place.uri(name)}. A run must be allowed to delete.")
    return f"{uri} can be written, read and cleared{'' if exists else ' (no workspace there yet)'}"
