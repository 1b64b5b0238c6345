"""Documented Arrow columns, and the version of the format that they make up."""

import pyarrow as pa

FORMAT_VERSION = 1


def column(name: str, kind: pa.DataType, doc: str) -> pa.Field:
    """A field that carries its own description."""
    return pa.field(name, kind, metadata={"doc": doc})


def table(doc: str, *columns: pa.Field) -> pa.Schema:
    """A schema that carries its description and the format version."""
    return pa.schema(columns, metadata={"doc": doc, "stepmine_format": str(FORMAT_VERSION)})
