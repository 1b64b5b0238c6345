"""Rows whose golds a task reads itself."""

from collections.abc import Sequence
from dataclasses import replace

from stepmine.problems.columns import Cells, column_names, first_filled, key_of, listed
from stepmine.problems.read_options import ReadOptions
from stepmine.problems.rows import Reason, Rejection, UnreadableFile, intact, is_blank
from stepmine.schemas.protocols import RowReader


def with_tasks_columns(task: RowReader, sample: Sequence[Cells], asked: ReadOptions) -> ReadOptions:
    """The options, with the columns that the task knows wherever the user named none."""
    names = {key_of(name): name for name in column_names(sample)}
    questions, golds = (
        [names[key] for key in map(key_of, known) if key in names]
        for known in (task.question_columns, task.gold_columns)
    )
    if task.gold_columns and not (golds or asked.answer):
        raise UnreadableFile(
            f"this task looks for one of {', '.join(task.gold_columns)} among its columns "
            f"({listed(list(names.values()))}). Name the column with --answer."
        )
    answer = asked.answer or next(iter(golds), None)
    return replace(asked, question=asked.question or tuple(questions[:1]), answer=answer)


def read_by_task(
    task: RowReader, question: str, cells: Cells, columns: Sequence[str]
) -> tuple[str, str]:
    """A row's question and gold, as they are to be stored. Raises Rejection."""
    if is_blank(gold := first_filled(cells, columns)):
        raise Rejection(Reason.NO_ANSWER, f"it has nothing in `{columns[0]}`")
    try:
        question, stored = task.read(question, gold, cells)
    except ValueError as error:
        raise Rejection(Reason.BAD_GOLD, f"its `{columns[0]}` is unusable: {error}") from None
    return question, intact(stored)
