"""What a kind of run settles before a launch, with no model loaded and no server asked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from stepmine.curation.backlog import Scope
from stepmine.pipelines.run_kind import RunKind
from stepmine.pipelines.tools import Toolset
from stepmine.plugins import Plugin
from stepmine.schemas.job import Job
from stepmine.schemas.records import Selection

_ALWAYS = ("round", "seed", "task", "policy", "reward", "run")


@dataclass(frozen=True)
class RunPlan:
    kind: RunKind
    job: Job
    scope: Scope
    toolset: Toolset
    settings: Mapping[str, Any]
    """The part of the job that the run uses. Its manifest records this."""
    selection: Selection | None = None
    """Set if the run chooses its own answers."""
    plugins: Mapping[str, Plugin[Any]] = field(default_factory=dict)
    """The classes that the run loads besides its format and task, by their key in the job."""
    source_run: str | None = None
    """Set if the run holds no trees, but notes on those of this run."""


def used_settings(job: Job, keys: Iterable[str], **sections: BaseModel | None) -> dict[str, Any]:
    """The settings that all runs use, and those with the given dotted keys, in their JSON form.

    `sections` replace the job's own, where the run departs from them.
    """
    include: dict[str, Any] = {}
    for section, _, key in (dotted.partition(".") for dotted in (*_ALWAYS, *keys)):
        include[section] = {*include.get(section, ()), key} if key else True
    return job.model_copy(update=sections).model_dump(mode="json", include=include)
