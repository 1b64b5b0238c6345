"""Which columns of a file hold the question and the gold."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from stepmine.problems.cells import AnswerKind, gold_texts, question_text, structured
from stepmine.problems.identity import as_typed
from stepmine.problems.rows import Record, Rejection, UnreadableFile, column_key, is_blank
from stepmine.problems.solutions import has_marker

Cells = dict[str, Any]

_CHATS = ("messages", "conversations")
# The first tier that a file has is used. Within a tier no name outranks another, so a file that
# has two of them with different contents is ambiguous.
_QUESTION_TIERS = (
    ("question", "problem", "questions", "problems", "question_text", "problem_text"),
    ("query", "problem_statement"),
    ("prompt",),
    ("input", "instruction", "inputs"),
    _CHATS,
)
_WORKED = ("solution", "solutions", "response", "output", "completion")
_ANSWER_TIERS = (
    ("final_answer",),
    (
        *("answer", "answers", "gold", "gold_answer", "ground_truth", "gt", "gt_answer"),
        *("expected_answer", "correct_answer", "target", "targets", "reward_model.ground_truth"),
        "ground_truth.answer",
    ),
    ("extra_info.answer",),
    _WORKED,
    _CHATS,
)
_key = lru_cache(maxsize=4096)(column_key)


@dataclass(frozen=True)
class ColumnLayout:
    """Column names as the file spells them. Of several, the first that a row fills is read."""

    question: tuple[str, ...]
    answer: tuple[str, ...]
    answer_kind: AnswerKind
    columns: dict[str, str]
    """Every column's name, by its key."""

    def record(self, cells: Cells) -> Record:
        return Record(cells, self.columns, _key(self.question[0]))


def expected_columns(*chosen: str | None) -> set[str]:
    """The column keys by which a header row can be told from a title or from data."""
    names = [name for tier in (*_QUESTION_TIERS, *_ANSWER_TIERS) for name in tier]
    return {column_key(name) for name in (*names, *filter(None, chosen))}


def detect_layout(
    sample: Sequence[Cells], question: str | None, answer: str | None, *, answers: bool
) -> ColumnLayout:
    """Work out the layout from the first rows. Raises `UnreadableFile` rather than guess."""
    names = _column_names(sample)
    asked = _choose(sample, names, "question", question, _QUESTION_TIERS, question_text)
    # The scripts of ToRA and Qwen add `gt`, a stripped copy of a set's own `answer`.
    is_copy = not answer and {"gt", "gt_cot", "answer"} <= {*names}
    own = [name for name in names if not (is_copy and name == "gt")]
    golds = _choose(sample, own, "answer", answer, _ANSWER_TIERS, _golds) if answers else ()
    if asked[0] in golds and not any(_is_chat(cells, asked[0]) for cells in sample):
        raise UnreadableFile(
            f"`{asked[0]}` cannot be both the question and the answer. "
            "Name two columns with --question and --answer."
        )
    columns = {_key(name): name for name in reversed(names)}
    return ColumnLayout(asked, golds, _answer_kind(sample, golds), columns)


def find_column(sample: Sequence[Cells], chosen: str) -> str:
    """A column's name as the file spells it. Raises `UnreadableFile` if it has no such column."""
    return _choose(sample, _column_names(sample), "column", chosen, (), lambda _: "")[0]


def with_cell(cells: Cells, column: str, value: Any) -> Cells:
    """A row with another value in a column, which may be a path. None takes the column away."""
    parent, _, rest = column.partition(".")
    if column not in cells and isinstance(inner := structured(cells.get(parent)), dict):
        return cells | {parent: with_cell(inner, rest, value)}
    others = {name: cell for name, cell in cells.items() if _key(str(name)) != _key(column)}
    return others if value is None else others | {column: value}


def first_filled(cells: Cells, columns: Sequence[str]) -> Any:
    """The first of these columns' values that is not blank."""
    for column in columns:
        if not is_blank(cell := _lookup(cells, column)):
            return cell
    return None


def gold_disagreement(cells: Cells, columns: Sequence[str]) -> str | None:
    """Name a row's gold columns and their values, if these differ."""
    return _disagreement(cells, columns, _golds)


def _lookup(cells: Any, column: str) -> Any:
    """A value by its name in any spelling, or by a path such as `reward_model.ground_truth`."""
    if not isinstance(cells, dict):
        return None
    if column in cells:
        return cells[column]
    parent, dot, rest = column.partition(".")
    if dot and parent in cells:
        return _lookup(structured(cells[parent]), rest)
    return next((cells[name] for name in cells if _key(str(name)) == _key(column)), None)


def _is_chat(cells: Cells, column: str) -> bool:
    return isinstance(structured(_lookup(cells, column)), list)


def _column_names(sample: Sequence[Cells]) -> list[str]:
    names: dict[str, None] = {}
    for cells in sample:
        for name, cell in cells.items():
            names[name] = None
            if isinstance(inner := structured(cell), dict):
                names.update(dict.fromkeys(f"{name}.{child}" for child in inner))
    return list(names)


def _choose(
    sample: Sequence[Cells],
    names: list[str],
    part: str,
    chosen: str | None,
    tiers: Sequence[Sequence[str]],
    read: Callable[[Any], str],
) -> tuple[str, ...]:
    def is_filled(column: str) -> bool:
        return any(not is_blank(_lookup(cells, column)) for cells in sample)

    if chosen and (chosen in names or ("." in chosen and is_filled(chosen))):
        return (chosen,)
    present = [
        [name for name in found if not any(inner.startswith(f"{name}.") for inner in found)]
        for tier in ([[chosen]] if chosen else tiers)
        if (found := [name for name in names if _key(name) in map(_key, tier)])
    ]
    if not present:
        raise UnreadableFile(_missing(part, chosen, names))
    columns = next((found for tier in present if (found := list(filter(is_filled, tier)))), None)
    for cells in sample:
        if doubt := _disagreement(cells, columns or (), read):
            raise UnreadableFile(f"the {part} could be in {doubt}. Choose one with --{part}.")
    return tuple(columns or present[0])


def _disagreement(cells: Cells, columns: Sequence[str], read: Callable[[Any], str]) -> str | None:
    if len(columns) < 2:
        return None
    texts = {name: " ".join(as_typed(read(_lookup(cells, name))).split()) for name in columns}
    texts = {name: text for name, text in texts.items() if text}
    if len(set(texts.values())) < 2:
        return None
    by_position = enumerate(zip_longest(*texts.values()))
    start = max(0, next(at for at, letters in by_position if len(set(letters)) > 1) - 20)
    cut = "..." if start else ""
    return " and ".join(f"`{name}` ({cut + texts[name][start : start + 40]!r})" for name in texts)


def _answer_kind(sample: Sequence[Cells], columns: Sequence[str]) -> AnswerKind:
    filled = [cell for cells in sample if not is_blank(cell := first_filled(cells, columns))]
    if 2 * sum(map(has_marker, filled)) > len(filled):
        return AnswerKind.SOLUTIONS
    named = columns and _key(columns[0]) in (*_WORKED, *_CHATS)
    return AnswerKind.EITHER if named else AnswerKind.ANSWERS


def _golds(cell: Any) -> str:
    with suppress(Rejection):
        return " or ".join(gold.removesuffix(".0") for gold in gold_texts(cell, AnswerKind.ANSWERS))
    return ""


def _missing(part: str, chosen: str | None, names: list[str]) -> str:
    listed = ", ".join(f"`{name[:40]}`" for name in names[:30]) or "none"
    if chosen:
        close = get_close_matches(chosen, names, n=1)
        hint = f" Did you mean `{close[0]}`?" if close else ""
        return f"it has no column `{chosen}`. Its columns are {listed}.{hint}"
    remedy = ", or pass --no-answers." if part == "answer" else ", or give a table a header row."
    return f"found no {part} among its columns ({listed}). Name the column with --{part}{remedy}"
