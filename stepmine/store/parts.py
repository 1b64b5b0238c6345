"""An attempt's files as a series of parts, so that a large one need never be in memory as rows.

A part holds all the rows of some problems. Part i is row group i of every table's file.
"""

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from stepmine.store.totals import totals

Tables = Mapping[str, pa.Table]

_PARTS_KEY = b"stepmine_parts"


class Draft:
    """The files of an attempt that is still to be committed. It needs one part or more."""

    def __init__(self, parts: Iterable[Tables] = ()) -> None:
        self.run = self.status = ""
        self.problems: list[str] = []
        self.totals: Counter[str] = Counter()
        self._files: dict[str, _File] = {}
        self._parts = 0
        for part in parts:
            self.add(part)

    def add(self, part: Tables) -> None:
        outcomes = part["outcomes"]
        self.run, self.status = (outcomes[column][0].as_py() for column in ("run", "status"))
        self.problems += outcomes["problem_id"].to_pylist()
        self.totals.update(totals(part))
        for table, rows in part.items():
            if table not in self._files:
                self._files[table] = _File(rows.schema)
                for _ in range(self._parts):
                    self._files[table].add(None)
        for table, file in self._files.items():
            file.add(part.get(table))
        self._parts += 1

    @property
    def tables(self) -> list[str]:
        return list(self._files)

    def encoded(self, table: str, footer: Mapping[bytes, str] | None = None) -> bytes:
        """A table's file. No part can be added after this."""
        return self._files[table].encoded({_PARTS_KEY: str(self._parts), **(footer or {})})


class _File:
    def __init__(self, schema: pa.Schema) -> None:
        self._schema = schema
        self._begin()

    def add(self, rows: pa.Table | None) -> None:
        rows = self._schema.empty_table() if rows is None else rows
        self._writer.write_table(rows, row_group_size=max(1, len(rows)))

    def encoded(self, footer: Mapping[bytes, str]) -> bytes:
        if not self._writer.is_open:  # Its footer is written, so another needs a new file.
            earlier = pq.ParquetFile(pa.BufferReader(self._sink.getvalue()))
            self._begin()
            for group in range(earlier.num_row_groups):
                self.add(earlier.read_row_group(group).cast(self._schema))
        self._writer.add_key_value_metadata(footer)
        self._writer.close()
        return self._sink.getvalue()

    def _begin(self) -> None:
        self._sink = io.BytesIO()
        self._writer = pq.ParquetWriter(
            self._sink, self._schema, compression="zstd", write_page_checksum=True
        )


class PartedFile:
    """One table's file. Those of the first release are one part, whatever their row groups."""

    def __init__(self, source: bytes | IO[bytes]) -> None:
        reader = pa.BufferReader(source) if isinstance(source, bytes) else source
        self._file = pq.ParquetFile(reader, page_checksum_verification=True)
        self.footer: Mapping[bytes, bytes] = self._file.metadata.metadata or {}
        self.parts = self._file.num_row_groups if _PARTS_KEY in self.footer else 1

    def __iter__(self) -> Iterator[pa.Table]:
        return map(self.part, range(self.parts))

    def part(self, index: int) -> pa.Table:
        return self._file.read() if self.parts == 1 else self._file.read_row_group(index)

    def lengths(self) -> list[int]:
        """How many rows each part has."""
        metadata = self._file.metadata
        if self.parts == 1:
            return [metadata.num_rows]
        return [metadata.row_group(index).num_rows for index in range(self.parts)]

    def columns(self, names: list[str]) -> pa.Table:
        return self._file.read(names)


def parts_of(files: Mapping[str, PartedFile]) -> Iterator[dict[str, pa.Table]]:
    for tables in zip(*files.values(), strict=True):
        yield dict(zip(files, tables, strict=True))
