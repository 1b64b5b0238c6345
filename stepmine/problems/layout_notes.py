"""What a user should know about a file's layout: what joined the question, and what did not."""

import re
import shlex
from collections.abc import Collection, Iterator, Sequence

from stepmine.problems.cells import question_text, structured, user_turns
from stepmine.problems.columns import (
    Cells,
    column_names,
    filled_cells,
    first_filled,
    key_of,
    listed,
    lookup,
)
from stepmine.problems.context import context_text
from stepmine.problems.layout import ColumnLayout, heeded
from stepmine.problems.parts import may_be_part
from stepmine.problems.pictures import is_picture, mentions_figure
from stepmine.problems.read_options import ReadOptions
from stepmine.problems.solutions import has_marker

_LIKE_A_PART = re.compile(
    r"context|passage|table|caption|hint|given|condition|premise|stem$|^units?$|^(?:data|values)$"
    r"|^(?:question|problem|input|instruction)$"
)
_LIKE_NO_PART = re.compile(
    r"solution|rationale|expla|reason|analysis|answer|response|output|completion|steps|cot$|think"
    r"|code|program|equation|formula|pred|score|original|source|url|ids?$|name|tags?$|topic|type"
    r"|subject|categor|domain|skill|meta|system|messages|comment|^gt|gold|target|truth|label"
    r"|knowledge|derivation|^rel"
)
_WRONG_ANSWERS = re.compile(r"(?:distractor|(?:incorrect|wrong)answer)s?\d?|targetscores")
_PROSE_CHARS = 60
_ROWS_SEEN = 20


def layout_notes(
    sample: Sequence[Cells], layout: ColumnLayout, options: ReadOptions, only: Collection[str] = ()
) -> Iterator[str]:
    """With `only`, no other column is said to be left out."""
    parts = layout.parts
    asked = [first_filled(cells, layout.question) for cells in sample]
    adding = {
        name for each in map(parts.adding, sample, map(question_text, asked)) for name in each
    }
    if context := [name for name in (*parts.before, *parts.after) if name in adding]:
        yield f"The question also takes {listed(context)}. To leave a column out, --ignore it."
    if any(filled_cells(sample, name) for name in parts.options):
        yield f"The options in {listed(parts.options)} become part of the question."
    used = {*layout.question, *layout.answer, *parts.before, *parts.after, *parts.options}
    unused = [
        name for name in heeded(list(only) or column_names(sample), options) if name not in used
    ]
    if wrong := [name for name in unused if _WRONG_ANSWERS.fullmatch(key_of(name))]:
        yield (
            f"Left out the wrong answers in {listed(wrong)}. If a question asks to choose among "
            "them, shuffle them with the right one into a column named `options`."
        )
        used.update(wrong)
    roots = {name.partition(".")[0] for name in used}
    for name in unused:
        is_used = name in used or name in roots or name.partition(".")[0] in used
        if not is_used and (note := _left_out(sample, name, layout, options)):
            yield note
    if any(len(user_turns(cell)) > 1 for cell in asked):
        yield "Some chats have several user turns. Only the last is read as the question."
    if not parts.pictures and any(mentions_figure(question_text(cell)) for cell in asked):
        yield "Some questions speak of a figure that the file does not hold. They are kept."


def _left_out(
    sample: Sequence[Cells], name: str, layout: ColumnLayout, options: ReadOptions
) -> str | None:
    """A note, if the column looks like part of the problem by its name or by its cells."""
    key = key_of(name).rpartition(".")[2]
    if _LIKE_NO_PART.search(key_of(name)) and not may_be_part(key):
        return None
    rows = [cells for cells in sample if lookup(cells, name) is not None]
    found = []
    for cells in rows[:: len(rows) // _ROWS_SEEN + 1]:
        cell = structured(lookup(cells, name))
        asked = layout.parts.with_context(
            cells, question_text(first_filled(cells, layout.question))
        )
        text = context_text(cell)
        if name in layout.parts.pictures and (is_picture(cell) or " " not in text):
            continue  # Only a picture's description could join the question.
        words, known = " ".join(text.split()), " ".join(asked.split())
        # A map is judged by the paths into it. A copy of the question adds nothing.
        is_copy = words in known or (known in words and len(words) < len(known) + _PROSE_CHARS)
        if not (is_copy or has_marker(text) or (isinstance(cell, dict) and "." not in name)):
            found.append((cell, words))
    if not found:
        return None
    lists = sum(isinstance(cell, list) and 1 < len(cell) <= 10 for cell, _ in found)
    prose = sum(len(words) >= _PROSE_CHARS and " " in words for _, words in found)
    if not (may_be_part(key) or _LIKE_A_PART.search(key) or 2 * max(lists, prose) > len(found)):
        return None
    own = options.question or (layout.question[0], *layout.parts.after)
    named = (*own, name) if key in ("unit", "hint") else (name, *own)
    flags = " ".join(f"--question {shlex.quote(each)}" for each in named)
    note = f"Left out `{name}`. If the question needs it, pass {flags}."
    if lists and not layout.parts.options:
        note += f" If it holds options, pass --options {shlex.quote(name)}."
    return note
