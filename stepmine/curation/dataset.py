"""A recipe's rows as the split files of an export."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
from more_itertools import peekable

from stepmine.curation.examples import COLUMNS, Shape, shape_of
from stepmine.curation.forms import Asking, Askings
from stepmine.curation.json_values import with_plain_types
from stepmine.curation.lengths import Lengths
from stepmine.curation.scope import SOURCE_RUNS
from stepmine.curation.sinks import write_json, write_parquet
from stepmine.curation.trainers import FORMATS, PLAIN, TRAINERS, ExampleLayout
from stepmine.curation.views import Connection, batches, quote
from stepmine.formats import FORMATS as SOLUTION_FORMATS
from stepmine.formats import RSTAR, Format
from stepmine.schemas.errors import UsageError
from stepmine.schemas.problem_tables import TRAINABLE

SPLIT_RULE = "md5_number_lower('split:' || family_id) / 2 ** 64 < {share}"
"""The SQL condition for the validation split. It depends on the problem's family alone."""

_BATCH_ROWS = 8192
_ORDER = (
    "rank", "round", "run", "tree", "kind", "leaf_id", "node_id", "chosen_id", "rejected_id",
)  # fmt: skip
_RETRIEVED = """
FROM retrievals ANTI JOIN (FROM internal.runs WHERE kind = 'drafts') USING (round, run)
WHERE len(passages) > 0
"""
_RUN_FORMAT = "(SELECT format FROM internal.runs f WHERE (f.round, f.run) = (r.round, r.run))"
_ROUND_FORMATS = f"""
SELECT DISTINCT format FROM internal.runs SEMI JOIN ({SOURCE_RUNS}) USING (round, run)
"""
_SOURCES = """
SELECT problem_set, source, count(*) AS problems FROM problems SEMI JOIN exported USING (problem_id)
GROUP BY ALL ORDER BY ALL
"""


@dataclass
class Written:
    rows: Counter[str] = field(default_factory=Counter)
    """By split."""
    files: dict[str, str] = field(default_factory=dict)
    """The file of each split that has rows."""
    json_schema: pa.Schema | None = None
    """The columns, if the files are JSON and so do not hold their types."""
    rounds: set[int] = field(default_factory=set)
    runs: set[str] = field(default_factory=set)
    sources: list[dict[str, Any]] = field(default_factory=list)
    """How many of the problems came from each problem set and file."""
    formats: dict[str, Format] = field(default_factory=dict)
    """The solution formats of the examples, by name."""
    untrainable: int = 0
    """Rows that the recipe kept, but that no trainer may be given."""


def validation_families(family_ids: Sequence[str], share: float) -> set[str]:
    """Those of the ids that SPLIT_RULE puts in the validation split."""
    with duckdb.connect() as connection:
        connection.register("families", pa.table({"family_id": pa.array(family_ids, pa.string())}))
        rows = connection.sql(f"FROM families WHERE {SPLIT_RULE.format(share=share)}").fetchall()
    return {family_id for (family_id,) in rows}


def check_shape(recipe: str, columns: Sequence[str], format: str) -> Shape | None:
    """The kind of example that these columns make. Raises if the format cannot hold that kind."""
    if "problem_id" not in columns:
        raise UsageError(
            f"The recipe {recipe} must return `problem_id`, by which rows are split. "
            "To save any other result, use `stepmine sql --file FILE --out FILE`."
        )
    shape = shape_of(columns)
    if format in PLAIN or shape in TRAINERS[format].layouts:
        return shape
    if shape is None:
        needs = "; ".join(f"{', '.join(COLUMNS[s])} for {s}" for s in TRAINERS[format].layouts)
        raise UsageError(
            f"The recipe {recipe} returns no training examples. Use --format parquet or jsonl, or "
            f"return the columns that {format} needs: {needs}."
        )
    fitting = [name for name in FORMATS if name in PLAIN or shape in TRAINERS[name].layouts]
    raise UsageError(
        f"The recipe {recipe} returns {shape}, which the format {format} cannot hold. "
        f"Use one of {', '.join(fitting)}."
    )


def write_splits(
    connection: Connection,
    query: str,
    format: str,
    shape: Shape | None,
    layout: ExampleLayout | None,
    askings: Askings,
    validation: float,
    folder: Path,
    lengths: Lengths | None = None,
) -> Written:
    """Stream the query's rows into a file for each split, in an order that is always the same."""
    extension = TRAINERS[format].extension if layout else format
    ordered = connection.sql(_ordered(connection, query, format, shape, validation))
    if format == "jsonl":
        ordered = with_plain_types(ordered)
    written = Written()
    problems = []

    def converted(rows: pa.Table, split: str) -> pa.Table:
        part = rows.drop_columns(["_round", "_run", "_trainable", "_split"])
        if not layout:
            return part
        asked = list(map(askings.of, rows["_round"].to_pylist(), rows["_run"].to_pylist()))
        return _convert(part, layout, asked, written, split)

    def parts(stream: pa.RecordBatchReader) -> Iterator[tuple[str, pa.Table]]:
        for batch in stream:
            rows = pa.table(batch)
            if layout:
                rows = rows.filter(rows["_trainable"])
                written.untrainable += len(batch) - len(rows)
            for split in pc.unique(rows["_split"]).to_pylist():
                own = rows.filter(pc.equal(rows["_split"], split))
                part = converted(own, split)
                if lengths and layout and not all(fits := lengths.fitting(part, layout)):
                    if not (own := own.filter(fits)):
                        continue
                    part = converted(own, split)  # A row may hold its place in the split.
                problems.append(pc.unique(own["problem_id"].cast(pa.string())))
                written.rounds.update(pc.unique(own["_round"]).drop_null().to_pylist())
                written.runs.update(pc.unique(own["_run"]).drop_null().to_pylist())
                yield split, part
                written.rows[split] += len(part)

    with batches(connection, ordered, _BATCH_ROWS) as stream:
        for split, group in groupby(parts(stream), itemgetter(0)):
            tables = peekable(part for _, part in group)
            path = folder / f"{split}.{extension}"
            written.files[split] = path.name
            if extension == "parquet":
                write_parquet(tables, tables.peek().schema, path)
                continue
            written.json_schema = tables.peek().schema
            with path.open("w", encoding="ascii", newline="") as file:
                records = (row for part in tables for row in part.to_pylist())
                write_json(records, file, as_array=extension == "json")
    exported = pa.table({"problem_id": pa.chunked_array(problems, pa.string())})
    connection.register("exported", exported)
    written.sources = connection.sql(_SOURCES).to_arrow_table().to_pylist()
    return written


def _ordered(
    connection: Connection, query: str, format: str, shape: Shape | None, validation: float
) -> str:
    """A sorted query for the columns to write, plus `_` columns that say where each row goes."""
    returned = connection.sql(query).columns
    names, extra = returned, ""
    if shape and format in TRAINERS:
        names = ["problem_id", *COLUMNS[shape]]
        extra = ", r.question" if "question" in returned else ", p.question"
        if (format, shape) == ("rstar", Shape.PAIRS):
            extra += _side_counts(returned)
        extra += f", {_format_column(connection, returned, shape)} AS format"
    passages = _passages(connection, query, returned, shape)
    if passages and (format in TRAINERS or "passages" not in returned):
        extra += ", coalesce(_passages, []) AS passages"
    columns = ", ".join('r."' + name.replace('"', '""') + '"' for name in names)
    # An id is a hash, so this order is a fixed shuffle of the problems. The last key settles ties.
    keys = ["r.problem_id", *(f"r.{key}" for key in _ORDER if key in returned), f"hash({columns})"]
    return f"""
        SELECT {columns}{extra},
            TRY_CAST({"r.round" if "round" in returned else "NULL"} AS INTEGER) AS _round,
            {"r.run" if "run" in returned else "NULL"}::VARCHAR AS _run,
            coalesce(p.trainable, false) AS _trainable,
            if(p.validation, 'validation', 'train') AS _split
        FROM ({query}) r {passages} LEFT JOIN (
            SELECT problem_id, question, {TRAINABLE} AS trainable,
                {SPLIT_RULE.format(share=validation)} AS validation
            FROM problems
        ) p USING (problem_id)
        ORDER BY _split, {", ".join(keys)}
    """


def _format_column(connection: Connection, returned: Sequence[str], shape: Shape) -> str:
    """An example is in its run's format. A bare prompt, or one with no run, is in the rounds'."""
    if shape is not Shape.PROMPTS and {"round", "run"} <= {*returned}:
        return f"coalesce({_RUN_FORMAT}, {quote(RSTAR)})"
    names = [name for (name,) in connection.sql(_ROUND_FORMATS).fetchall()] or [RSTAR]
    if len(names) > 1:
        raise UsageError(
            f"The runs are in several formats ({', '.join(sorted(names))}). Export one with --run "
            "or --round, or have the recipe return `round` and `run`."
        )
    return quote(names[0])


def _passages(
    connection: Connection, query: str, returned: Sequence[str], shape: Shape | None
) -> str:
    """A join that adds the passages retrieved for each example; "" if there are none."""
    if shape in (None, Shape.PROMPTS) or not connection.sql(f"{_RETRIEVED} LIMIT 1").fetchall():
        return ""
    if {"round", "run"} <= {*returned}:
        return """LEFT JOIN (
            SELECT round AS _r, run AS _n, problem_id AS _p,
                flatten(list(passages ORDER BY hop)) AS _passages
            FROM retrievals GROUP BY ALL
        ) ON (_r, _n, _p) = (r.round, r.run, r.problem_id)"""
    if connection.sql(
        f"FROM ({query}) SEMI JOIN ({_RETRIEVED}) USING (problem_id) LIMIT 1"
    ).fetchall():
        raise UsageError(
            "Some of the recipe's problems were solved with retrieved passages. Return `round` and "
            "`run` too, so that each example can be given those that it was written with."
        )
    return ""


def _side_counts(returned: Sequence[str]) -> str:
    """SQL columns for the numbers of distinct chosen and rejected steps after a pair's prefix."""
    keys = "".join(f", r.{key}" for key in ("round", "tree", "kind") if key in returned)
    rivals = f"PARTITION BY r.problem_id, hash(r.prefix){keys}"
    return (
        f", len(list_distinct(list(hash(r.chosen)) OVER ({rivals}))) AS pos_count"
        f", len(list_distinct(list(hash(r.rejected)) OVER ({rivals}))) AS neg_count"
    )


def _convert(
    rows: pa.Table,
    layout: ExampleLayout,
    askings: Sequence[Asking | None],
    written: Written,
    split: str,
) -> pa.Table:
    for name in rows.column_names:
        if rows[name].null_count:
            raise UsageError(
                f"The recipe returned a null `{name}`, which cannot be trained on. "
                "Give such rows a `drop_reason`."
            )
    for name in set(rows["format"].to_pylist()) - written.formats.keys():
        written.formats[name] = SOLUTION_FORMATS.find(name).create()
    numbered = enumerate(zip(rows.to_pylist(), askings, strict=True), written.rows[split])
    try:
        return layout.convert(
            [
                row | {"index": i, "format": written.formats[row["format"]], "asking": asking}
                for i, (row, asking) in numbered
            ]
        )
    except (AttributeError, IndexError, TypeError, pa.ArrowInvalid) as error:
        kinds = ", ".join(f"{each.name} {each.type}" for each in rows.schema)
        raise UsageError(
            f"The recipe returned an empty list, or a column of the wrong type: {kinds}. "
            "Compare it with the packaged ones: `stepmine recipes`."
        ) from error
