"""A table, a passage or any other cell, as text for a model to read."""

from typing import Any

from stepmine.problems.cells import question_text, structured
from stepmine.problems.json_rows import WrittenFloat
from stepmine.problems.rows import is_blank, is_null

_BOOKKEEPING = {"id", "uid", "order"}


def context_text(cell: Any) -> str:
    """A table has a line for each row, with ` | ` between its cells."""
    if is_null(cell):
        return ""
    cell = structured(cell)
    if isinstance(cell, str):
        return question_text(cell) or cell.strip()
    if isinstance(cell, dict):
        return _mapping(cell)
    if not isinstance(cell, list):
        return scalar_text(cell)
    if all(isinstance(row, dict) and row.keys() - _BOOKKEEPING == {"text"} for row in cell):
        return "\n".join(scalar_text(row["text"]) for row in cell)
    if all(isinstance(row, dict) and row.keys() == cell[0].keys() for row in cell):
        return _table([list(cell[0]), *(list(map(row.get, cell[0])) for row in cell)])
    if all(isinstance(row, list) for row in cell):
        return _table(cell)
    if all(isinstance(item, int | float) for item in cell):
        return ", ".join(map(scalar_text, cell))
    return "\n".join(filter(None, map(scalar_text, cell)))


def scalar_text(cell: Any) -> str:
    """A cell as written, be it the word `None` or the number `1.50`."""
    if is_blank(cell):
        return ""
    if isinstance(cell, list | dict):
        return context_text(cell)
    return cell.text if isinstance(cell, WrittenFloat) else str(cell).strip()


def _mapping(cell: dict[Any, Any]) -> str:
    if cell.keys() - _BOOKKEEPING in ({"text"}, {"table"}):
        return context_text(cell.get("text", cell.get("table")))
    columns = list(cell.values())
    if all(
        isinstance(column, list)
        and len(column) == len(columns[0])
        and not any(isinstance(item, list | dict) for item in column)
        for column in columns
    ):
        return _table([list(cell), *map(list, zip(*columns, strict=True))])
    texts = {name: text for name, value in cell.items() if (text := scalar_text(value))}
    return "\n".join(
        f"{name}:\n{text}" if "\n" in text else f"{name}: {text}" for name, text in texts.items()
    )


def _table(rows: list[list[Any]]) -> str:
    return "\n".join(" | ".join(map(scalar_text, row)) for row in rows)
