"""`doctor`: check that this machine can run a job, before any GPU time is spent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from stepmine.concurrency import wait_for
from stepmine.jobs.job_file import JobSource, Overrides, is_for_review, load_job, load_review_job
from stepmine.runs import checks
from stepmine.sandbox import open_sandbox, self_tests
from stepmine.schemas.errors import StepmineError
from stepmine.schemas.job import SandboxSpec
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location

_TIMEOUT_SECONDS = 1.0
"""In place of the job's limit, which the self-test of the time limit would have to sit out."""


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
    only_reviews = job is not None and is_for_review(job, overrides)
    load = load_review_job if only_reviews else load_job
    spec = load("demo" if job is None else job, overrides)
    record = _Record(on_check)
    if not only_reviews:
        wait_for(_check_sandbox(spec.sandbox, record))
    record.run("grader", checks.grader)
    if ":" in spec.task.name + spec.search.strategy or spec.task.verifier:
        record.run("classes", checks.classes, spec)
    for model in (None if job is None or only_reviews else spec.policy, spec.discriminator):
        if model:
            record.run(model.section, checks.policy, spec, model, workspace)
    if spec.reward:
        record.run("reward", checks.reward, spec, spec.reward, workspace)
    if spec.reviewer:
        record.run("reviewer", checks.reviewer, spec, spec.reviewer, workspace)
    if spec.retrieval.mode != "never":
        record.run("retrieval", checks.retrieval, spec, workspace)
    record.run("storage", checks.storage, workspace)
    return Diagnosis(tuple(record.checks))


class _Record:
    def __init__(self, on_check: Callable[[Check], None]) -> None:
        self.checks: list[Check] = []
        self._on_check = on_check

    def passed(self, name: str, detail: str) -> None:
        self._add(Check(name, True, detail))

    def run(self, name: str, check: Callable[..., str], *arguments: object) -> None:
        with self.failures(name):
            self.passed(name, check(*arguments))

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
            if spec.packages:
                record.passed("sandbox packages", f"it imports {', '.join(spec.packages)}")
            for self_test in self_tests.SELF_TESTS:
                name = f"sandbox {self_test.__name__}"
                with record.failures(name):
                    record.passed(name, await self_test(sandbox))
