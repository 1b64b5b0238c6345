"""`stepmine import`."""

from typing import Annotated, Literal

import typer

from stepmine.cli.import_report import require_problems, show, show_dry_run
from stepmine.cli.options import DEFAULT_WORKSPACE, WorkspaceOption

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE", help="JSON Lines, JSON, CSV, TSV, Excel or Parquet: paths, globs or URIs."
    ),
]
Question = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COL",
        help="The question's column. Repeat it to join several.",
        show_default="detected",
    ),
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
    str, typer.Option(metavar="NAME", help="math, code, any (for a verifier), or file.py:Class.")
]
Encoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Such as mac_roman or gb18030.", show_default="detected"),
]
Options = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COL",
        help="The options' column. Repeat it if each has its own.",
        show_default="detected",
    ),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option(metavar="COL", help="A column that is no part of the problem. Repeatable."),
]
GoldIs = Annotated[
    Literal["letter", "value", "index0", "index1"] | None,
    typer.Option(help="How a gold points at an option.", show_default="detected"),
]
GoldList = Annotated[
    Literal["one", "any"] | None,
    typer.Option(help="A list of golds is one answer, or any is right.", show_default="detected"),
]
Columns = Annotated[
    str | None,
    typer.Option(metavar="NAMES", help="For a table with no header: question,answer."),
]
Sheet = Annotated[
    str | None, typer.Option(metavar="NAME", help="A workbook's sheet.", show_default="detected")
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
    options: Options = None,
    ignore: Ignore = None,
    gold_is: GoldIs = None,
    gold_list: GoldList = None,
    columns: Columns = None,
    sheet: Sheet = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the first problems, and store nothing.")
    ] = False,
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
        options=options,
        ignore=ignore,
        gold_is=gold_is,
        gold_list=gold_list,
        columns=columns,
        sheet=sheet,
        dry_run=dry_run,
    )
    (show_dry_run if dry_run else show)(report)
    require_problems(report)
