"""`stepmine import`."""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from stepmine.cli import terminal
from stepmine.cli.options import DEFAULT_WORKSPACE, WorkspaceOption, workspace_flag
from stepmine.schemas.errors import UsageError

if TYPE_CHECKING:
    from stepmine.problems.importer import FileReport, ImportReport
    from stepmine.runs.solutions.files import SolutionFile

_MAX_FILES_LISTED = 12

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE", help="JSON Lines, JSON, CSV, TSV or Parquet: paths, globs or URIs."
    ),
]
Question = Annotated[
    str | None, typer.Option(metavar="COL", help="The question's column.", show_default="detected")
]
Answer = Annotated[
    str | None, typer.Option(metavar="COL", help="The gold's column.", show_default="detected")
]
Decontaminate = Annotated[
    list[str] | None,
    typer.Option(metavar="FILE", help="An evaluation set to keep out of training. Repeatable."),
]
Role = Annotated[
    Literal["train", "eval"],
    typer.Option(help="An eval set and its look-alikes are never trained on."),
]
NoAnswers = Annotated[
    bool, typer.Option("--no-answers", help="Take the questions alone, with no golds.")
]
UpdateGolds = Annotated[
    bool, typer.Option("--update-golds", help="Replace the golds of problems already imported.")
]
TaskName = Annotated[
    str, typer.Option(metavar="NAME", help="What judges the golds: math, or file.py:Class.")
]
Encoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Such as mac_roman or gb18030.", show_default="detected"),
]


def command(
    files: Files,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    question: Question = None,
    answer: Answer = None,
    decontaminate: Decontaminate = None,
    name: Annotated[
        str | None,
        typer.Option(metavar="SET", help="The problem set's name.", show_default="the file's"),
    ] = None,
    role: Role = "train",
    no_answers: NoAnswers = False,
    update_golds: UpdateGolds = False,
    task: TaskName = "math",
    encoding: Encoding = None,
) -> None:
    """Add problems to the workspace. Every row ends in `problems` or in `rejects`."""
    from stepmine.jobs.import_problems import import_problems

    report = import_problems(
        *files,
        workspace=workspace,
        question=question,
        answer=answer,
        decontaminate=decontaminate or (),
        name=name,
        role=role,
        no_answers=no_answers,
        update_golds=update_golds,
        encoding=encoding,
        task=task,
    )
    show(report)
    require_problems(report)


def require_problems(report: "ImportReport") -> None:
    """Fail unless the workspace now holds some row's problem, as it does a duplicate's."""
    if not any(file.added or file.present or "duplicate" in file.rejected for file in report.files):
        raise UsageError(
            "No problem was imported: every row was rejected, for the reasons above. Mend the "
            "rows, or name the right columns with `stepmine import --question COL --answer COL`."
        )


def show(report: "ImportReport") -> None:
    """Print what was detected, what became of the rows, and what to do next."""
    groups: dict[str, list[FileReport]] = defaultdict(list)
    for file in report.files:
        many = len(report.files) > _MAX_FILES_LISTED
        groups[detected(file) if many else file.source].append(file)
    lines = [line for files in groups.values() for line in _describe(files)]
    terminal.out.print(terminal.plain("\n".join([*lines, *_summary(report)])))


def detected(file: "FileReport | SolutionFile") -> str:
    if file.answer_column is None:
        gold = "no golds"
    elif file.answer_in_solution:
        gold = f"gold from the solution in `{file.answer_column}`"
    else:
        gold = f"gold in `{file.answer_column}`"
    return f"{file.format}; question in `{file.question_column}`; {gold}"


def _describe(files: "list[FileReport]") -> list[str]:
    first = files[0]
    sets = list(dict.fromkeys(file.problem_set for file in files))
    named = f"set {', '.join(sets)}" if len(sets) <= 5 else f"{len(sets):,} sets"
    title = first.source if len(files) == 1 else f"{len(files):,} files, such as {first.source}"
    rejected = sum((Counter(file.rejected) for file in files), Counter[str]())
    counts = [f"{sum(file.added for file in files):,} added to {named}"]
    if present := sum(file.present for file in files):
        counts.append(f"{present:,} already imported")
    counts.append(f"{rejected.total():,} rejected")
    rows = terminal.counted(sum(file.rows for file in files), "row")
    lines = [title, f"  {detected(first)}", f"  {rows}: {', '.join(counts)}"]
    for reason, count in rejected.most_common():
        file = next(file for file in files if reason in file.examples)
        example = " ".join(file.examples[reason].replace(f"{file.source} row", "row").split())
        where = f"{file.source} " if len(files) > 1 else ""
        lines.append(f"  {count:>9,} {reason:<13}{where}{example}")
    return lines


def _summary(report: "ImportReport") -> list[str]:
    at = workspace_flag(report.workspace)
    kind = "evaluation problem" if report.role == "eval" else "problem"
    lines = [f"Added {terminal.counted(report.added, kind)} to {report.workspace}."]
    if report.golds_updated:
        lines.append(
            f"Updated {terminal.counted(report.golds_updated, 'gold')}. "
            f"Bring stored trees up to date with: stepmine regrade{at}"
        )
    if report.earlier_held_out:
        earlier = terminal.counted(report.earlier_held_out, "earlier problem")
        lines.append(f"Took {earlier} out of training for matching an evaluation question.")
    if report.golds_in_doubt:
        doubted = terminal.counted(report.golds_in_doubt, "problem")
        lines.append(
            f"Set aside {doubted} with conflicting golds. "
            "Import the right golds with --update-golds to use them."
        )
    if report.rejected:
        query = "SELECT source, row, reason, detail FROM rejects"
        lines.append(f'See the rejects with: stepmine sql{at} "{query}"')
    return lines
