"""Which columns of a file hold the question and the gold."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from stepmine.problems.cells import AnswerKind, gold_texts, question_text, structured
from stepmine.problems.columns import (
    Cells,
    column_names,
    filled_cells,
    find_columns,
    first_filled,
    key_of,
    listed,
    lookup,
    spellings,
)
from stepmine.problems.identity import as_typed
from stepmine.problems.option_columns import are_other_data, find_option_columns
from stepmine.problems.parts import Parts, find_parts, may_be_part
from stepmine.problems.read_options import ReadOptions
from stepmine.problems.rows import Record, Rejection, UnreadableFile, is_blank
from stepmine.problems.solutions import has_marker

_CHATS = ("messages", "conversations")
# The first tier that a file has is used. Within a tier no name outranks another, so a file that
# has two of them with different contents is ambiguous.
_QUESTION_TIERS = (
    (
        *("question", "problem", "questions", "problems", "question_text", "problem_text"),
        "question.stem",
    ),
    ("query", "problem_statement"),
    ("prompt",),
    ("instruction",),
    ("input", "inputs"),
    _CHATS,
)
_WORKED = ("solution", "solutions", "response", "output", "completion")
_POINTERS = (
    *("label", "correct", "correct_option", "correct_choice", "answer_key", "answer_letter"),
    *("answer_index", "answer_idx", "correct_index", "gold_index"),
)
"""Golds only where they point at an option. Elsewhere they are a class or a verdict."""
_ANSWER_TIERS = (
    ("final_answer",),
    (
        *("answer", "answers", "gold", "gold_answer", "ground_truth", "gt", "gt_answer"),
        *("expected_answer", "correct_answer", "target", "targets", "reward_model.ground_truth"),
        "ground_truth.answer",
    ),
    ("extra_info.answer",),
    ("answer_number", "answer_value"),
    _POINTERS[:6],
    _POINTERS[6:],
    _WORKED,
    _CHATS,
    ("ans", "golden"),
)
_LETTER = re.compile(r"\(?[A-Ja-j]\)?")


@dataclass(frozen=True)
class ColumnLayout:
    """Column names as the file spells them. Of several, the first that a row fills is read."""

    question: tuple[str, ...]
    answer: tuple[str, ...]
    answer_kind: AnswerKind
    parts: Parts
    columns: dict[str, str]
    """Every column's name, by its key."""

    def record(self, cells: Cells) -> Record:
        return Record(cells, self.columns)

    def widened(self, cells: Cells, options: ReadOptions) -> "ColumnLayout":
        """With the parts in a later row. The question and the gold stay where they were found."""
        every, known = column_names([cells]), self.parts
        taken = (*self.question, *self.answer, *known.options, *known.refused)
        names = [name for name in heeded(every, options) if name not in taken]
        choices = known.options or find_option_columns([cells], names, has_other_golds=False)
        named = [*known.before, self.question[0], *known.after]
        parts = find_parts([cells], names, self.question, named, choices)
        pictures = tuple(dict.fromkeys((*known.pictures, *parts.pictures)))
        columns = {key_of(name): name for name in every} | self.columns
        parts = replace(parts, pictures=pictures, refused=(*known.refused, *parts.refused))
        return replace(self, parts=parts, columns=columns)


def expected_columns(*chosen: str | None) -> set[str]:
    """The column keys by which a header row can be told from a title or from data."""
    names = [name for tier in (*_QUESTION_TIERS, *_ANSWER_TIERS) for name in tier]
    own = [name for each in chosen if each for name in (each, *each.split(","))]
    return set(map(key_of, (*names, *own)))


def detect_layout(sample: Sequence[Cells], options: ReadOptions) -> ColumnLayout:
    """Work out the layout from the first rows. Raises `UnreadableFile` rather than guess."""
    every = column_names(sample)
    names = heeded(every, options)
    asked, named = _question_columns(sample, names, options.question)
    choices = find_columns(sample, options.options) or find_option_columns(
        sample, [name for name in names if name not in asked], _other_golds(sample, names, options)
    )
    rest = [name for name in names if name not in choices]
    golds = _gold_columns(sample, rest, options.answer, bool(choices)) if options.task else ()
    is_doubted = not (options.options or options.gold_is) and are_other_data(sample, choices, golds)
    if is_doubted:  # With no options, a `label` is no gold.
        golds = _gold_columns(sample, rest, options.answer, has_options=False)
    is_chat = any(isinstance(structured(cell), list) for cell in filled_cells(sample, asked[0]))
    if (both := [name for name in (asked[0], *named, *choices) if name in golds]) and not is_chat:
        raise UnreadableFile(
            f"`{both[0]}` cannot be both the question and the answer. "
            "Name two columns with --question and --answer."
        )
    others = [name for name in rest if name not in golds]
    parts = find_parts(sample, others, asked, named, () if is_doubted else choices)
    if is_doubted:
        parts = replace(parts, refused=(*parts.refused, *choices))
    columns = {key_of(name): name for name in reversed(every)}
    return ColumnLayout(asked, golds, _answer_kind(sample, golds), parts, columns)


def heeded(names: Sequence[str], options: ReadOptions) -> list[str]:
    """The columns that are not to be ignored."""
    ignored = {key_of(name) for each in options.ignore for name in (each, *each.split(","))}
    return [name for name in names if ignored.isdisjoint(map(key_of, (name, name.split(".")[0])))]


def gold_disagreement(cells: Cells, columns: Sequence[str]) -> str | None:
    """Name a row's gold columns and their values, if these differ."""
    return _disagreement(cells, columns, _golds)


def _question_columns(
    sample: Sequence[Cells], names: list[str], chosen: Sequence[str]
) -> tuple[tuple[str, ...], list[str]]:
    """The column that asks, with its twins; and in order all that are known to be read."""
    if len(chosen) == 1 and "," not in chosen[0]:
        return _agreed(sample, [spellings(sample, chosen[0])], "question", question_text), []
    if named := find_columns(sample, chosen):
        texts = [name for name in named if not may_be_part(name)] or named
        return (next(iter(_present(named, _QUESTION_TIERS)), texts)[-1],), named
    if not (present := _present(names, _QUESTION_TIERS)):
        raise UnreadableFile(
            f"found no question among its columns ({listed(names)}). "
            "Name the column with --question, and the gold's with --answer."
        )
    asked = _agreed(sample, present, "question", question_text)
    if len(sample) == 1 and _is_whole_column(lookup(sample[0], asked[0])):
        raise UnreadableFile(
            f"`{asked[0]}` holds a whole column of questions. Save one object for each problem, "
            'as pandas does with orient="records".'
        )
    inputs = [name for name in names if key_of(name) == "input"]
    if inputs and key_of(asked[0]) == "instruction":  # Alpaca's layout: one question in two cells.
        return (*asked, *inputs), [asked[0], *inputs]
    return asked, []


def _is_whole_column(cell: Any) -> bool:
    if isinstance(cell, dict):
        return bool(cell) and all(str(name).isdigit() for name in cell)
    return isinstance(cell, list) and len(cell) > 1 and all(isinstance(q, str) for q in cell)


def _other_golds(sample: Sequence[Cells], names: list[str], options: ReadOptions) -> bool:
    """Whether a column says which is right, so that a list of `answers` would be the options."""
    if options.answer:
        return key_of(options.answer) != "answers"
    found = _present(names, [(*_POINTERS, "correct_answer")])
    return any(_points(sample, name, has_options=True) for tier in found for name in tier)


def _gold_columns(
    sample: Sequence[Cells], names: list[str], chosen: str | None, has_options: bool
) -> tuple[str, ...]:
    if chosen:
        return _agreed(sample, [spellings(sample, chosen)], "answer", _golds)
    # The scripts of ToRA and Qwen add `gt`, a stripped copy of a set's own `answer`.
    skipped = {"gt"} if {"gt", "gt_cot", "answer"} <= {*names} else set()
    for tier in _present(names, [_POINTERS]):
        skipped.update(name for name in tier if not _points(sample, name, has_options))
    if not (present := _present([name for name in names if name not in skipped], _ANSWER_TIERS)):
        raise UnreadableFile(
            f"found no answer among its columns ({listed(names)}). "
            "Name the column with --answer, or pass --no-answers."
        )
    return _agreed(sample, present, "answer", _golds)


def _points(sample: Sequence[Cells], column: str, has_options: bool) -> bool:
    texts = [str(cell).strip() for cell in filled_cells(sample, column)]
    if all(text.lower() in ("true", "false") for text in texts):
        return False
    return has_options or all(map(_LETTER.fullmatch, texts))


def _present(names: Sequence[str], tiers: Sequence[Sequence[str]]) -> list[list[str]]:
    """The file's columns in each tier that it has. A path stands for the column it reaches into."""
    return [
        [name for name in found if not any(inner.startswith(f"{name}.") for inner in found)]
        for tier in tiers
        if (found := [name for name in names if key_of(name) in map(key_of, tier)])
    ]


def _agreed(
    sample: Sequence[Cells], tiers: list[list[str]], part: str, read: Callable[[Any], str]
) -> tuple[str, ...]:
    """The filled columns of the first tier that has any. They must say the same."""
    filled = ([name for name in tier if filled_cells(sample, name)] for tier in tiers)
    columns = next(filter(None, filled), tiers[0])
    for cells in sample:
        if doubt := _disagreement(cells, columns, read):
            both = ", or give it twice if the question is in both" * (part == "question")
            raise UnreadableFile(f"the {part} could be in {doubt}. Choose one with --{part}{both}.")
    return tuple(columns)


def _disagreement(cells: Cells, columns: Sequence[str], read: Callable[[Any], str]) -> str | None:
    if len(columns) < 2:
        return None
    texts = {name: " ".join(as_typed(read(lookup(cells, name))).split()) for name in columns}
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
    named = columns and key_of(columns[0]) in (*_WORKED, *_CHATS)
    return AnswerKind.EITHER if named else AnswerKind.ANSWERS


def _golds(cell: Any) -> str:
    with suppress(Rejection):
        return " or ".join(gold.removesuffix(".0") for gold in gold_texts(cell, AnswerKind.ANSWERS))
    return ""
