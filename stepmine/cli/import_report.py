"""What an import prints."""

from collections import Counter, defaultdict
from textwrap import indent
from typing import TYPE_CHECKING

from stepmine.cli import terminal
from stepmine.cli.options import workspace_flag
from stepmine.schemas.errors import UsageError

if TYPE_CHECKING:
    from stepmine.problems.importer import FileReport, ImportReport
    from stepmine.runs.solutions.files import SolutionFile


_MAX_FILES_LISTED = 12


def require_problems(report: "ImportReport") -> None:
    """Fail unless the workspace now holds some row's problem, as it does a duplicate's."""
    if not any(file.added or file.present or "duplicate" in file.rejected for file in report.files):
        raise UsageError(
            "No problem was imported: every row was rejected, for the reasons above. Mend the "
            "rows, or give `stepmine import` the flag that a reason names. If the wrong columns "
            "were read, name the right ones with --question and --answer."
        )


def show(report: "ImportReport") -> None:
    """Print what was detected, what became of the rows, and what to do next."""
    _print(report, _summary(report))


def show_dry_run(report: "ImportReport") -> None:
    from stepmine.problems.importer import DRY_RUN_ROWS

    scope = f"up to {DRY_RUN_ROWS:,} rows of each file, as if the workspace were empty"
    _print(report, [f"Dry run: nothing was stored. The counts are of {scope}."])


def _print(report: "ImportReport", summary: list[str]) -> None:
    groups: dict[str, list[FileReport]] = defaultdict(list)
    for file in report.files:
        many = len(report.files) > _MAX_FILES_LISTED
        groups[detected(file) if many else file.source].append(file)
    lines = [line for files in groups.values() for line in _describe(files)]
    terminal.out.print(terminal.plain("\n".join([*lines, *summary])))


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
    notes = dict.fromkeys(f"  {note}" for file in files for note in file.notes)
    lines = [title, f"  {detected(first)}", *notes, f"  {rows}: {', '.join(counts)}"]
    for reason, count in rejected.most_common():
        file = next(file for file in files if reason in file.examples)
        example = " ".join(file.examples[reason].replace(f"{file.source} row", "row").split())
        where = f"{file.source} " if len(files) > 1 else ""
        lines.append(f"  {count:>9,} {reason:<13}{where}{example}")
    for problem in first.preview:
        golds = "  or  ".join(problem.answers) or "none"
        lines += ["", indent(problem.question, "  | ", lambda _: True), f"  Gold: {golds}"]
    return lines + [""] * bool(first.preview)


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
    if report.earlier_misread:
        earlier = terminal.counted(report.earlier_misread, "earlier problem")
        lines.append(
            f"Set aside {earlier} whose rows are now read otherwise. See them with: "
            f'stepmine sql{at} "SELECT question, misread FROM problems WHERE misread IS NOT NULL"'
        )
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
