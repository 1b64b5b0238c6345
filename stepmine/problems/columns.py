"""A row's cells by their column's name in any spelling, or by a path such as `a.b`."""

from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from stepmine.problems.cells import structured
from stepmine.problems.rows import UnreadableFile, column_key, is_blank

Cells = dict[str, Any]

key_of = lru_cache(maxsize=4096)(column_key)


def lookup(cells: Any, column: str) -> Any:
    if not isinstance(cells, dict):
        return None
    if column in cells:
        return cells[column]
    parent, dot, rest = column.partition(".")
    if dot and parent in cells:
        return lookup(structured(cells[parent]), rest)
    return next((cells[name] for name in cells if key_of(str(name)) == key_of(column)), None)


def first_filled(cells: Cells, columns: Sequence[str]) -> Any:
    """The first of these columns' values that is not blank."""
    for column in columns:
        if not is_blank(cell := lookup(cells, column)):
            return cell
    return None


def filled_cells(sample: Sequence[Cells], column: str) -> list[Any]:
    return [cell for cells in sample if not is_blank(cell := lookup(cells, column))]


def with_cell(cells: Cells, column: str, value: Any) -> Cells:
    """A row with another value in a column, which may be a path. None takes the column away."""
    parent, _, rest = column.partition(".")
    if column not in cells and isinstance(inner := structured(cells.get(parent)), dict):
        return cells | {parent: with_cell(inner, rest, value)}
    others = {name: cell for name, cell in cells.items() if key_of(str(name)) != key_of(column)}
    return others if value is None else others | {column: value}


def column_names(sample: Sequence[Cells]) -> list[str]:
    """The rows' columns, and the paths one level into them."""
    names: dict[str, None] = {}
    for cells in sample:
        for name, cell in cells.items():
            names[name] = None
            if isinstance(inner := structured(cell), dict):
                names.update(dict.fromkeys(f"{name}.{child}" for child in inner))
    return list(names)


def spellings(sample: Sequence[Cells], chosen: str) -> list[str]:
    """The columns that a user's name may mean. Raises `UnreadableFile` if there is none."""
    names = column_names(sample)
    if chosen in names or ("." in chosen and filled_cells(sample, chosen)):
        return [chosen]
    if found := [name for name in names if key_of(name) == key_of(chosen)]:
        return found
    close = get_close_matches(chosen, names, n=1)
    hint = f" Did you mean `{close[0]}`?" if close else ""
    raise UnreadableFile(f"it has no column `{chosen}`. Its columns are {listed(names)}.{hint}")


def find_column(sample: Sequence[Cells], chosen: str) -> str:
    """A column's name as the file spells it. Raises `UnreadableFile` if it has no such column."""
    found = spellings(sample, chosen)
    return next((name for name in found if filled_cells(sample, name)), found[0])


def find_columns(sample: Sequence[Cells], chosen: Sequence[str]) -> list[str]:
    """Likewise for several. `a,b` names two, unless a column has that name."""
    known = set(column_names(sample))
    names = [name for each in chosen for name in ([each] if each in known else each.split(","))]
    return list(dict.fromkeys(find_column(sample, name.strip()) for name in names))


def listed(names: Sequence[str]) -> str:
    return ", ".join(f"`{name[:40]}`" for name in names[:30]) or "none"
