"""`stepmine import-solutions`."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from stepmine.cli import import_problems as problems
from stepmine.cli import terminal
from stepmine.cli.generate import show_next
from stepmine.cli.import_report import detected
from stepmine.cli.options import DEFAULT_WORKSPACE, WorkspaceOption, workspace_flag
from stepmine.schemas.errors import UsageError

if TYPE_CHECKING:
    from stepmine.jobs.import_solutions import SolutionsImport
    from stepmine.runs.solutions.files import SolutionFile

_LISTS = {"steps": "the steps of one solution", "texts": "whole solutions"}


def command(
    files: problems.Files,
    solution: Annotated[
        str,
        typer.Option(
            metavar="COL", help="The column with a text, a list of steps or of texts, or messages."
        ),
    ],
    format: Annotated[
        str,
        typer.Option(
            "--format", metavar="FORMAT", help="prose, fenced, tool_calls, rstar, or file.py:Class."
        ),
    ],
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="The run becomes solutions-NAME.")
    ],
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    first_error: Annotated[
        str | None,
        typer.Option(metavar="COL", help="The first wrong step's column: from 0, or -1 for none."),
    ] = None,
    lists: Annotated[
        Literal["steps", "texts"] | None,
        typer.Option(help="What a list of strings holds.", show_default="detected"),
    ] = None,
    round: Annotated[int, typer.Option(min=1, help="The round that the run belongs to.")] = 1,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A sandbox, task or policy key of a job."),
    ] = None,
    question: problems.Question = None,
    answer: problems.Answer = None,
    decontaminate: problems.Decontaminate = None,
    role: problems.Role = "train",
    no_answers: problems.NoAnswers = False,
    update_golds: problems.UpdateGolds = False,
    task: problems.TaskName = "math",
    encoding: problems.Encoding = None,
    options: problems.Options = None,
    ignore: problems.Ignore = None,
    gold_is: problems.GoldIs = None,
    gold_list: problems.GoldList = None,
    columns: problems.Columns = None,
    sheet: problems.Sheet = None,
) -> None:
    """Add solutions that you already have. Their code is run again, and their answers graded."""
    from stepmine.jobs.import_solutions import import_solutions

    result = import_solutions(
        *files,
        solution=solution,
        format=format,
        name=name,
        workspace=workspace,
        first_error=first_error,
        lists=lists,
        round=round,
        overrides=overrides or (),
        question=question,
        answer=answer,
        decontaminate=decontaminate or (),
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
    _show_files(result.files)
    terminal.show_facts(f"\nRun {result.run}, in round {result.round}", _facts(result))
    if not (result.added or result.present):
        raise UsageError(
            "No solution was imported: each was skipped, for the reasons above. Check --format, "
            "and the columns that --solution, --question and --answer name."
        )
    show_next(_next(result, workspace, role), workspace, has_failures=False)


def _show_files(files: "tuple[SolutionFile, ...]") -> None:
    """Files that were read alike are shown as one."""
    groups = defaultdict(list)
    for file in files:
        columns = f"{detected(file)}; solutions in `{file.solution_column}`"
        if file.first_error_column:
            columns += f"; first errors in `{file.first_error_column}`"
        groups[columns, file.lists].append(file)
    for (columns, lists), (first, *others) in groups.items():
        lines = [first.source + f" and {len(others):,} more" * bool(others), columns]
        lines += dict.fromkeys(note for file in (first, *others) for note in file.notes)
        if lists:
            lines.append(f"A list is read as {_LISTS[lists]}: {first.why}")
        terminal.out.print(terminal.plain("\n  ".join(lines)))


def _facts(result: "SolutionsImport") -> dict[str, str]:
    facts = {
        "Solutions": f"{result.added:,} added, {result.present:,} already in the run, "
        f"{sum(result.skipped.values()):,} skipped"
    }
    for reason, count in result.skipped.items():
        facts[f"  {reason}"] = f"{count:,}, such as {' '.join(result.examples[reason].split())}"
    facts["Verdicts"] = _listed(result.verdicts)
    if result.unboxed:
        facts["Answers"] = f"{result.unboxed:,} were stated in words, with no box"
    if result.cells:
        cells = terminal.share(result.cells_replayed, result.cells)
        facts["Outputs"] = f"{cells} are as recorded"
    if result.changed:
        changed = terminal.counted(result.changed, "solution")
        facts["Left out"] = f"{changed} whose code now prints something else"
    if result.dropped:
        facts["Dropped"] = f"{_listed(result.dropped)}; these have no verdict"
    if result.golds_updated:
        facts["Golds"] = f"{result.golds_updated:,} updated"
    if result.earlier_set_aside:
        earlier = terminal.counted(result.earlier_set_aside, "earlier problem")
        facts["Set aside"] = (
            f"{earlier}, as misread, for a conflicting gold or as evaluation questions"
        )
    return facts


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def _next(result: "SolutionsImport", workspace: str, role: str) -> list[str]:
    where, steps = workspace_flag(workspace), []
    if result.golds_updated:
        steps.append(f"regrade{where}")
    if result.skipped:
        steps.append(f'sql{where} "SELECT source, row, reason, detail FROM rejects"')
    if result.changed or result.dropped:
        query = "SELECT row, recorded_output, new_output FROM solutions WHERE NOT replays"
        steps.append(f'sql{where} "{query}"')
    steps.append(f"report{where}")
    if role == "train":
        steps.append(f"export sft{where} --run {result.run} --format trl --out sft-data")
    return steps
