"""`doctor`: check that this machine can run a job, before any GPU time is spent."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

from stepmine.concurrency import wait_for
from stepmine.curation.backlog import Backlog, Scope
from stepmine.evaluation.methods import METHODS
from stepmine.formats import FORMATS, LINES
from stepmine.jobs.job_file import JobSource, Overrides, load_job
from stepmine.models import check_policy, check_reward
from stepmine.pipelines.tools import GeneratorSetup
from stepmine.problems.sources import find_sources
from stepmine.runs.models import S, locate, needs_folder, prompts
from stepmine.runs.preflight import TRIES, first_step, in_chat_template
from stepmine.runs.retrieval import fitting_prober
from stepmine.sandbox import open_sandbox, self_tests
from stepmine.schemas.errors import GraderUnavailable, StepmineError, StorageError, UsageError
from stepmine.schemas.job import Job, SandboxSpec
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location, resolve
from stepmine.schemas.model_specs import PolicySpec, RewardSpec, public_url
from stepmine.schemas.records import Verdict
from stepmine.search.strategies import MUTUAL, STRATEGIES
from stepmine.store.workspace import MARKER, Workspace, unique_name
from stepmine.tasks import TASKS
from stepmine.tasks.math import open_grader

_TIMEOUT_SECONDS = 1.0
"""In place of the job's limit, which the self-test of the time limit would have to sit out."""
_QUESTION = "What is 17 plus 25?"
_GRADED = (
    (r"\frac{1}{2}", "0.5", Verdict.CORRECT),
    (r"2\sqrt{2}", "sqrt(8)", Verdict.CORRECT),
    ("5", "500", Verdict.WRONG),
)


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str
    """What was shown; or the cause of the failure, and its remedy."""


@dataclass(frozen=True)
class Diagnosis:
    checks: tuple[Check, ...]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


def doctor(
    job: JobSource | None = None,
    *,
    overrides: Overrides = (),
    workspace: Location = DEFAULT_WORKSPACE,
    on_check: Callable[[Check], None] = lambda _: None,
) -> Diagnosis:
    """Check the sandbox, the grader, the job's models and the workspace's storage.

    Without a job, the demo's sandbox is checked and no policy. A failed check is a result, and the
    others still run; an invalid job raises UsageError. No workspace is created.
    """
    spec = load_job("demo" if job is None else job, overrides)
    record = _Record(on_check)
    wait_for(_check_sandbox(spec.sandbox, record))
    with record.failures("grader"):
        record.passed("grader", wait_for(_check_grader()))
    if spec.task.name not in TASKS.built_in or ":" in spec.search.strategy:
        with record.failures("classes"):
            record.passed("classes", _check_classes(spec))
    if job is not None:
        with record.failures("policy"):
            record.passed("policy", _check_policy(spec, spec.policy, workspace))
    if spec.reward:
        with record.failures("reward"):
            record.passed("reward", _check_reward(_located(spec.reward, spec.round, workspace)))
    if checker := spec.discriminator:
        with record.failures("discriminator"):
            record.passed("discriminator", _check_policy(spec, checker, workspace))
    if spec.retrieval.mode != "never":
        with record.failures("retrieval"):
            record.passed("retrieval", _check_retrieval(spec, workspace))
    with record.failures("storage"):
        record.passed("storage", _check_storage(workspace))
    return Diagnosis(tuple(record.checks))


class _Record:
    def __init__(self, on_check: Callable[[Check], None]) -> None:
        self.checks: list[Check] = []
        self._on_check = on_check

    def passed(self, name: str, detail: str) -> None:
        self._add(Check(name, True, detail))

    @contextmanager
    def failures(self, name: str) -> Iterator[None]:
        try:
            yield
        except StepmineError as error:
            self._add(Check(name, False, str(error)))

    def _add(self, check: Check) -> None:
        self.checks.append(check)
        self._on_check(check)


async def _check_sandbox(spec: SandboxSpec, record: _Record) -> None:
    with record.failures("sandbox"), self_tests.canary():
        brief = spec.model_copy(update={"timeout_seconds": _TIMEOUT_SECONDS})
        async with open_sandbox(brief) as sandbox:
            record.passed("sandbox", f"the {spec.backend} back end starts")
            for self_test in self_tests.SELF_TESTS:
                name = f"sandbox {self_test.__name__}"
                with record.failures(name):
                    record.passed(name, await self_test(sandbox))


async def _check_grader() -> str:
    async with open_grader() as grader:
        for gold, predicted, expected in _GRADED:
            if (verdict := await grader.grade([gold], predicted)) is not expected:
                raise GraderUnavailable(
                    f"{predicted} for {gold} was graded {verdict}, not {expected}. "
                    "Install stepmine again in a fresh environment."
                )
    return "it tells right answers from wrong ones"


def _check_policy(job: Job, spec: PolicySpec, workspace: Location) -> str:
    spec = _located(spec, job.round, workspace)
    found = wait_for(check_policy(spec))
    in_words = spec.section != "policy" or _writes_in_words(job)
    format = FORMATS.find(LINES if in_words else spec.format).create()
    setup = wait_for(in_chat_template(GeneratorSetup(spec, prompts(job, spec, format, in_words))))
    revision = f" at {found.revision[:12]}" if found.revision else ""
    lines = [f"the {spec.backend} back end finds {found.model}{revision}"]
    for url in spec.url if spec.backend == "server" else ():
        step = wait_for(first_step(setup, format, url, _questions(job, workspace)))
        lines.append(f"{public_url(url)} writes a step: {step.text[:120]!r}")
    return "\n".join(lines)


def _writes_in_words(job: Job) -> bool:
    in_words = METHODS[job.evaluate.method].in_words or job.evaluate.style == "prose"
    return in_words or job.search.strategy == MUTUAL


def _check_classes(job: Job) -> str:
    found = [TASKS.find(job.task.name).name]
    found += [] if job.search.strategy == MUTUAL else [STRATEGIES.find(job.search.strategy).name]
    return f"{' and '.join(found)} can be loaded"


def _questions(job: Job, workspace: Location) -> list[str]:
    """Some of the workspace's problems, or else one of our own."""
    with (
        suppress(StepmineError),
        closing(Backlog(Workspace.open(workspace), job.run, (), Scope())) as backlog,
    ):
        return backlog.questions(TRIES) or [_QUESTION]
    return [_QUESTION]


def _check_reward(spec: RewardSpec) -> str:
    found = wait_for(check_reward(spec))
    poor = ", which did not beat chance" if found.beats_chance is False else ""
    return f"the {spec.backend} back end finds {spec.model}{poor}"


def _check_retrieval(job: Job, workspace: Location) -> str:
    """It builds no index."""
    spec = job.retrieval
    if spec.mode == "probe":
        format = FORMATS.find(LINES if _writes_in_words(job) else job.policy.format)
        fitting_prober(Workspace.open(workspace), job, format)
    files = len(find_sources(spec.corpus, texts=True))
    return f"files in the corpus: {files}" + "; the prober fits" * (spec.mode == "probe")


def _located(spec: S, round: int, workspace: Location) -> S:
    return locate(Workspace.open(workspace), spec, round) if needs_folder(spec) else spec


def _check_storage(location: Location) -> str:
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
