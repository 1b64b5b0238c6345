"""Query results for a person to read: a grid where it fits, else one record under another."""

import json
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from stepmine.cli import terminal

_NARROWEST_WRAP = 40
"""A grid may wrap its widest column down to this many characters."""


def show(
    columns: Sequence[str], result: Iterable[list[Any]], console: Console, max_rows: int
) -> None:
    """Print the first `max_rows` rows, or all if that is 0. No value is cut short."""
    names = [terminal.plain(name) for name in columns]
    values = list(islice(result, max_rows + 1 if max_rows else None))
    rows = [[_text(value) for value in row] for row in values[: max_rows or None]]
    has_lines = any("\n" in text for row in rows for text in row)
    *others, widest = sorted(max(map(_width, own)) for own in zip(names, *rows, strict=True))
    least_width = sum(others) + (widest if has_lines else min(widest, _NARROWEST_WRAP))
    if not rows:
        console.print("  ".join(names), style="bold")
    elif least_width <= console.width - 3 * len(names) - 1:
        table = Table(box=box.SQUARE, show_lines=has_lines)
        for place, name in enumerate(names):
            is_number = any(type(row[place]) in (int, float) for row in values)
            table.add_column(Text(name), justify="right" if is_number else "left", overflow="fold")
        for row in rows:
            table.add_row(*map(Text, row))
        console.print(table, soft_wrap=False)
    else:
        _records(console, names, rows)
    if len(values) > len(rows):
        note = f"The first {max_rows:,} rows are shown. For all, use --max-rows 0 or --format csv."
    else:
        note = terminal.counted(len(rows), "row")
    terminal.err.print(note, style="dim")


def _records(console: Console, names: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Lines are left whole for the terminal to wrap, so that code can be copied."""
    width = max(map(cell_len, names)) + 2
    for number, row in enumerate(rows, 1):
        record = Text()
        record.append(f"── row {number} ".ljust(min(console.width, 80), "─"), "dim")
        for name, text in zip(names, row, strict=True):
            record.append("\n" + name + " " * (width - cell_len(name)), "bold")
            record.append(text.replace("\n", "\n" + " " * width))
        console.print(record)


def _text(value: Any) -> str:
    match value:
        case None:
            return "NULL"
        case str():
            return terminal.plain(value).expandtabs(4).rstrip("\n")
        case float():
            return f"{value:.4g}" if abs(value) < 0.01 else str(round(value, 4))
        case list():
            items = [_text(each) for each in value]
            if any("\n" in item for item in items):
                return "\n".join(
                    f"{number:>2}: " + item.replace("\n", "\n    ")
                    for number, item in enumerate(items, 1)
                )
            return f"[{', '.join(items)}]"
        case dict():
            return "{" + ", ".join(f"{_text(k)}: {_text(v)}" for k, v in value.items()) + "}"
        case _:
            return json.dumps(value)


def _width(text: str) -> int:
    return max(map(cell_len, text.split("\n")))
