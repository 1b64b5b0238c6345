"""Import problem files into a workspace."""

from collections.abc import Sequence
from typing import get_args

from stepmine.problems.importer import (
    ImportReport,
    ImportRequest,
    held_out_questions,
    import_files,
    try_files,
)
from stepmine.problems.read_options import GoldIs, GoldList, Names, ReadOptions, as_names
from stepmine.problems.sources import Locations, find_sources
from stepmine.schemas.errors import UsageError
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.tasks.registry import MATH, TASKS


def import_problems(
    *files: Locations,
    workspace: Location = DEFAULT_WORKSPACE,
    question: Names = None,
    answer: str | None = None,
    decontaminate: Locations = (),
    name: str | None = None,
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
    dry_run: bool = False,
) -> ImportReport:
    """Add problems to a workspace, which is started if there is none. All of it happens, or none.

    Every row ends in `problems` or `rejects`, and importing a file again adds nothing. With none
    of `question`, `answer`, `options`, `ignore`, `gold_is` and `gold_list`, a file keeps those of
    its last import.

    Args:
        files: Paths, globs, folders or fsspec URIs; or one list of them.
        question: The question's column, or a path such as `a.b`. By default it is detected.
            Several are joined in the order given.
        answer: The same for the gold.
        decontaminate: Evaluation sets. No problem that matches one is trained on, whether it is
            imported now, was before, or will be later.
        name: The problem set. By default it is each file's name.
        role: `train`, or `eval` for a set that is protected as `decontaminate` would protect it.
        no_answers: Take the questions alone, with no golds.
        update_golds: Give problems that are already in the workspace the golds of these files.
        encoding: The text encoding of `files`, such as `mac_roman`. By default it is detected.
        task: What reads the golds, as in a job's `task.name`: `math`, `code`, `any` or a class.
        options: The column with a multiple-choice question's options, or a column for each.
        ignore: Columns that are no part of the problem, whatever their names suggest.
        gold_is: How a gold points at an option: `letter`, `value`, `index0` or `index1`.
        gold_list: Whether a list of golds is `one` answer, or `any` of them is right.
        columns: The names of the columns of a table that has no header row.
        sheet: The sheet of a workbook.
        dry_run: Leave the workspace alone, and report on each file's first 1,000 rows as if it
            were empty. Each file's `preview` then has its first problems.
    """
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
        task=task,
        options=options,
        ignore=ignore,
        gold_is=gold_is,
        gold_list=gold_list,
        columns=columns,
        sheet=sheet,
    )
    return (try_files if dry_run else import_files)(request.recalling(workspace), workspace)


def import_request(
    files: Sequence[Locations],
    *,
    question: Names,
    answer: str | None,
    decontaminate: Locations,
    name: str | None,
    role: str,
    no_answers: bool,
    update_golds: bool,
    encoding: str | None,
    task: str,
    options: Names,
    ignore: Names,
    gold_is: GoldIs | None,
    gold_list: GoldList | None,
    columns: Names,
    sheet: str | None,
) -> ImportRequest:
    """The arguments of `import_problems`, checked."""
    if role not in ("train", "eval"):
        raise UsageError(f"--role must be train or eval, not {role!r}.")
    for flag, value, kind in (("gold-is", gold_is, GoldIs), ("gold-list", gold_list, GoldList)):
        if value not in (None, *get_args(kind)):
            raise UsageError(f"--{flag} must be {' or '.join(get_args(kind))}, not {value!r}.")
    if no_answers and (answer or update_golds):
        other = "--answer" if answer else "--update-golds"
        raise UsageError(f"--no-answers reads no golds, so {other} cannot apply. Drop one of them.")
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, UnicodeError):
        raise UsageError(f"There is no encoding {encoding!r}. Try cp1252 or gb18030.") from None
    if not (sources := find_sources(files)):
        raise UsageError("No problem file was named. Give a path, a glob, a folder or a URI.")
    asked = ReadOptions(
        task=None if no_answers else TASKS.find(task).create(),
        question=as_names(question),
        answer=answer,
        name=name,
        encoding=encoding,
        options=as_names(options),
        ignore=as_names(ignore),
        gold_is=gold_is,
        gold_list=gold_list,
        columns=tuple(columns.split(",")) if isinstance(columns, str) else tuple(columns or ()),
    )
    held_out = [q for s in find_sources([decontaminate]) for q in held_out_questions(s, asked)]
    sources = [source.in_sheet(sheet) for source in sources] if sheet else sources
    return ImportRequest(sources, asked, held_out, role, update_golds)
