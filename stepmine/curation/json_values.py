"""A query's values as JSON can hold them."""

import math
from decimal import Decimal
from typing import Any

import duckdb

_NUMBERS = ("tinyint", "smallint", "integer", "bigint", "hugeint")
_PLAIN = {"varchar", "boolean", "null", "float", "double", "decimal", *_NUMBERS}
_PLAIN |= {f"u{name}" for name in _NUMBERS}
_NESTED = ("list", "array", "struct", "map")


def with_plain_types(relation: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """The same rows, with DuckDB's own text for each column of a type that JSON lacks.

    Converted by Python instead, an interval or a blob would show as a `repr`, and some dates fail.
    """
    if all(map(_is_plain, relation.types)):
        return relation
    columns = []
    for place, (name, kind) in enumerate(zip(relation.columns, relation.types, strict=True), 1):
        cast, quoted = "" if _is_plain(kind) else "::VARCHAR", name.replace('"', '""')
        columns.append(f'#{place}{cast} AS "{quoted}"')
    return relation.project(", ".join(columns))


def simple(value: Any, *, finite: bool = True) -> Any:
    """A value of a plain type as Python's own. With `finite`, NaN and infinity become None."""
    match value:
        case float() if finite and not math.isfinite(value):
            return None
        case Decimal():  # As DuckDB's sums of integers are.
            return int(value) if value.as_tuple().exponent == 0 else float(value)
        case list() | tuple():
            return [simple(each, finite=finite) for each in value]
        case dict():
            return {str(key): simple(each, finite=finite) for key, each in value.items()}
        case _:
            return value


def _is_plain(kind: Any) -> bool:
    if kind.id in _NESTED:
        return all(_is_plain(child) for _, child in kind.children if not isinstance(child, int))
    return kind.id in _PLAIN
