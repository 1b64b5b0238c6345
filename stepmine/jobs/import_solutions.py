"""Import solutions that were written elsewhere, as a run of trees like any other."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from stepmine.concurrency import wait_for
from stepmine.formats import FORMATS
from stepmine.jobs.import_problems import import_request
from stepmine.jobs.job_file import Overrides, load_job
from stepmine.problems.read_options import GoldIs, GoldList, Names
from stepmine.problems.rows import Reason
from stepmine.problems.sources import Locations
from stepmine.runs.imports.intake import take_in
from stepmine.runs.imports.storing import open_run
from stepmine.runs.solutions.files import SolutionFile, SolutionReader
from stepmine.runs.solutions.shapes import Lists
from stepmine.runs.solutions.trees import SolutionTrees
from stepmine.schemas.errors import UsageError
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.store.run_states import note_size
from stepmine.store.workspace import Workspace
from stepmine.tasks.registry import MATH, TASKS, job_task

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,69}")
_POLICY_KEYS = [
    f"policy.{key}"
    for key in ("model", "api", "system", "thinking", "prompt", "prompt_file", "max_output_chars")
]
_SET_ASIDE = ("in_doubt", "eval_match", "role", "newly_misread")
_ORIGIN = "imported solutions"
"""Stands in the manifest for the policy, unless `policy.model` names it."""


@dataclass(frozen=True)
class SolutionsImport:
    """What became of the files' solutions. Each is added, present or skipped."""

    round: int
    run: str
    files: tuple[SolutionFile, ...]
    skipped: Mapping[str, int]
    """By reason."""
    examples: Mapping[str, str]
    """For each reason, its first row and the particulars."""
    present: int
    """Those that an earlier call stored."""
    added: int
    """Those that this call stored. The other counts are of these."""
    verdicts: Mapping[str, int]
    dropped: Mapping[str, int]
    """Those with a step that the sandbox stopped, by its status. They have no verdict."""
    golds_updated: int
    earlier_set_aside: int
    """Problems of earlier imports that these files took out of training."""
    changed: int = 0
    """Those whose code now prints something else. They are graded, and are no trajectories."""
    cells: int = 0
    """Steps with a recorded output."""
    cells_replayed: int = 0
    unboxed: int = 0
    """Answers that were stated in words, with no box."""


def import_solutions(
    *files: Locations,
    solution: str,
    format: str,
    name: str,
    workspace: Location = DEFAULT_WORKSPACE,
    first_error: str | None = None,
    lists: Lists | None = None,
    round: int = 1,
    overrides: Overrides = (),
    question: Names = None,
    answer: str | None = None,
    decontaminate: Locations = (),
    role: str = "train",
    no_answers: bool = False,
    update_golds: bool = False,
    encoding: str | None = None,
    task: str = MATH,
    options: Names = None,
    ignore: Names = None,
    gold_is: GoldIs | None = None,
    gold_list: GoldList | None = None,
    columns: Names = None,
    sheet: str | None = None,
) -> SolutionsImport:
    """Add the problems in some files to a workspace, and their solutions to `solutions-NAME`.

    Solutions of one problem share a tree. Their code is run again and their answers are graded.
    A second call adds only what is new. The arguments from `question` on are `import_problems`'.

    Args:
        files: Paths, globs, folders or fsspec URIs; or one list of them.
        solution: The column, or a path such as `a.b`, with a text, a list of steps, messages, or a
            list of solutions.
        format: The format that they are written in, as in a job's `policy.format`.
        name: Of the run, after `solutions-`, and of the problem set.
        first_error: The column with each solution's first wrong step: from 0, or -1 for none.
        lists: Whether a list of strings is `steps` or `texts`. By default it is detected.
        overrides: Keys of a job's `sandbox`, `task` and `policy`, as in `load_job`.
    """
    if not _NAME.fullmatch(name):
        raise UsageError(f"--name takes up to 70 letters, digits, `.`, `_` and `-`, not {name!r}.")
    if lists not in (None, "steps", "texts"):
        raise UsageError(f"--lists must be steps or texts, not {lists!r}.")
    keys = (key.partition("=")[0].strip() for key in overrides)
    if unused := [
        key for key in keys if not (key.startswith(("sandbox.", "task.")) or key in _POLICY_KEYS)
    ]:
        raise UsageError(
            f"An import has no use for {unused[0]}. --set takes the keys of a job's `sandbox` and "
            f"`task`, and {', '.join(_POLICY_KEYS)}."
        )
    policy = {"model": _ORIGIN, "format": format}
    job = load_job(
        {"round": round, "task": {} if task == MATH else {"name": task}, "policy": policy},
        overrides,
    )
    request = import_request(
        files,
        question=question,
        answer=answer,
        decontaminate=decontaminate,
        name=name,
        role=role,
        no_answers=no_answers,
        update_golds=update_golds,
        encoding=encoding,
        task=job.task.name,
        options=options,
        ignore=ignore,
        gold_is=gold_is,
        gold_list=gold_list,
        columns=columns,
        sheet=sheet,
    ).recalling(workspace)
    job_task(job)  # A verifier that cannot be loaded stops this before anything is stored.
    written_in = FORMATS.find(job.policy.format).create()
    readers = [
        SolutionReader(written_in, request.options_for(source), solution, first_error, lists)
        for source in request.sources
    ]
    pairs = zip(readers, request.sources, strict=True)
    with take_in(row for reader, source in pairs for row in reader.read(source)) as intake:
        store = Workspace.open(workspace, create=True)
        with open_run(store, job, f"solutions-{name}") as run:
            judge = TASKS.find(job.task.name).create()
            problems = intake.commit_problems(store, request, judge, expected=[Reason.DUPLICATE])
            note_size(store, job.round, run.name, len({*problems, *run.stored.problems}))
            trees = SolutionTrees(job, intake, run)
            wait_for(run.store(trees.pending(problems)))
    return SolutionsImport(
        job.round,
        run.name,
        tuple(file for reader in readers for file in reader.files),
        dict(intake.skipped.counts.most_common()),
        intake.skipped.examples,
        verdicts=dict(trees.verdicts.most_common()),
        dropped=dict(trees.dropped.most_common()),
        golds_updated=intake.changes["answers"],
        earlier_set_aside=sum(intake.changes[key] for key in _SET_ASIDE),
        **trees.counts,
    )
