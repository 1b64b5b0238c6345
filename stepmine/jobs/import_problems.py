"""Import problem files into a workspace."""

from collections.abc import Sequence

from stepmine.problems.candidates import ReadOptions
from stepmine.problems.importer import ImportReport, ImportRequest, held_out_questions, import_files
from stepmine.problems.sources import Locations, find_sources
from stepmine.schemas.errors import UsageError
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.tasks import MATH, TASKS


def import_problems(
    *files: Locations,
    workspace: Location = DEFAULT_WORKSPACE,
    question: str | None = None,
    answer: str | None = None,
    decontaminate: Locations = (),
    name: str | None = None,
    role: str = "train",
    no_answers: bool = False,
    update_golds: bool = False,
    encoding: str | None = None,
    task: str = MATH,
) -> ImportReport:
    """Add problems to a workspace, which is started if there is none. All of it happens, or none.

    Every row ends in `problems` or `rejects`, and importing a file again adds nothing.

    Args:
        files: Paths, globs, folders or fsspec URIs; or one list of them.
        question: The question's column, or a path such as `a.b`. By default it is detected.
        answer: The same for the gold.
        decontaminate: Evaluation sets. No problem that matches one is trained on, whether it is
            imported now, was before, or will be later.
        name: The problem set. By default it is each file's name.
        role: `train`, or `eval` for a set that is protected as `decontaminate` would protect it.
        no_answers: Take the questions alone, with no golds.
        update_golds: Give problems that are already in the workspace the golds of these files.
        encoding: The text encoding of `files`, such as `mac_roman`. By default it is detected.
        task: What judges the golds: `math`, or a class of your own as in a job's `task.name`.
    """
    request = import_request(
        files, question, answer, decontaminate, name, role, no_answers, update_golds, encoding, task
    )
    return import_files(request, workspace)


def import_request(
    files: Sequence[Locations],
    question: str | None,
    answer: str | None,
    decontaminate: Locations,
    name: str | None,
    role: str,
    no_answers: bool,
    update_golds: bool,
    encoding: str | None,
    task: str,
) -> ImportRequest:
    """The arguments of `import_problems`, checked."""
    if role not in ("train", "eval"):
        raise UsageError(f"--role must be train or eval, not {role!r}.")
    if no_answers and (answer or update_golds):
        other = "--answer" if answer else "--update-golds"
        raise UsageError(f"--no-answers reads no golds, so {other} cannot apply. Drop one of them.")
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, UnicodeError):
        raise UsageError(f"There is no encoding {encoding!r}. Try cp1252 or gb18030.") from None
    if not (sources := find_sources(files)):
        raise UsageError("No problem file was named. Give a path, a glob, a folder or a URI.")
    held_out = [q for s in find_sources([decontaminate]) for q in held_out_questions(s, question)]
    options = ReadOptions(
        None if no_answers else TASKS.find(task).create(), question, answer, name, encoding
    )
    return ImportRequest(sources, options, held_out, role, update_golds)
