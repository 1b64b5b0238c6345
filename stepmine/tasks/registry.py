"""The built-in tasks, and finding the one that a job names."""

from dataclasses import replace
from typing import Any

from stepmine.formats import FORMATS
from stepmine.plugins import Plugin, Seam
from stepmine.schemas.job import ANY, Job, SandboxSpec, TaskSpec
from stepmine.schemas.protocols import Task
from stepmine.tasks.math import GRADER_VERSION
from stepmine.tasks.verifier.function import find_function

MATH, CODE = "math", "code"
TASKS = Seam[Task](
    "task.name",
    Task,
    {
        MATH: "stepmine.tasks.math.task:Math",
        CODE: "stepmine.tasks.code.task:Code",
        ANY: "stepmine.tasks.verifier.task:Verified",
    },
)


def job_task(job: Job) -> Plugin[Task]:
    return find_task(job.task, job.sandbox, job.policy.format)


def find_task(spec: TaskSpec, sandbox: SandboxSpec, format: str) -> Plugin[Task]:
    """A task that is ready to grade. `TASKS.find` gives one that can only read problem files."""
    arguments: tuple[Any, ...] = ()
    if spec.name == CODE:
        arguments = (sandbox,)
    elif spec.verifier:
        arguments = (find_function(spec.verifier), spec, FORMATS.find(format))
    return replace(TASKS.find(spec.name), arguments=arguments)


def grader_version(spec: TaskSpec) -> str:
    """It changes when stored trees may get other verdicts from a regrade."""
    return str(find_function(spec.verifier).version) if spec.verifier else GRADER_VERSION
