"""The Hugging Face dataset card of an export."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import yaml

from stepmine.store.manifests import IMPORT

_SIZES = ("n<1K", "1K<n<10K", "10K<n<100K", "100K<n<1M", "1M<n<10M", "10M<n<100M", "100M<n<1B")
_CONSENSUS = (
    "Some problems have no gold answer. Their solutions are in words, and their labels rest on the "
    "agreement of two models, which can both be wrong."
)
_IMPORTED = (
    "Some solutions were written elsewhere and imported. They keep the licences and the credit of "
    "their sources, which may have had people write or label them."
)
_MARKUP = re.compile(r"[\\`*\[\]<>|&]")


class _Untyped(Exception):
    """A column has a type that a card cannot name."""


def card(manifest: Mapping[str, Any], summary: str, usage: str, schema: pa.Schema | None) -> str:
    """Markdown whose header tells `datasets.load_dataset` where the splits are.

    JSON files need a `schema`. Without one the loader guesses types from the first rows, and fails
    on a column that is null or empty there and filled later.
    """
    splits, recipe, lineage = manifest["splits"], manifest["recipe"], manifest["lineage"]
    total = sum(split["rows"] for split in splits.values())
    files = [{"split": name, "path": split["file"]} for name, split in splits.items()]
    header: dict[str, Any] = {
        "task_categories": ["text-generation"],
        "tags": ["math", "reasoning", "synthetic", "stepmine"],
        "size_categories": [_SIZES[min(max(len(str(total)) - 3, 0), len(_SIZES) - 1)]],
        "configs": [{"config_name": "default", "data_files": files}],
    }
    if schema:
        with suppress(_Untyped):
            header["dataset_info"] = {"features": _features(schema)}
    funnel = manifest["funnel"]
    sections = [
        f"---\n{yaml.safe_dump(header, sort_keys=False)}---",
        f"# {_text(recipe['name'])} ({manifest['format']})",
        _text(summary),
        f"Made by stepmine {manifest['stepmine_version']}. A model wrote the solutions, any code "
        "in them was run, and a program graded their answers; no person checked them. The problems "
        "keep the licences of their sources. `manifest.json` holds the SQL, checksums and lineage.",
        _CONSENSUS if _rests_on_consensus(recipe, lineage) else "",
        _IMPORTED if any(run["kind"] == IMPORT for run in lineage["runs"]) else "",
        "## Use",
        '```python\nsplits = datasets.load_dataset("path/to/this/folder")\n```',
        usage,
        _table(("Split", "File", "Rows"), ((k, v["file"], v["rows"]) for k, v in splits.items())),
        "A problem and its rewrites are in one split, the same in every round and recipe.",
        "## Selection",
        _table(("Parameter", "Value"), ((k, json.dumps(v)) for k, v in recipe["values"].items())),
        _table(
            ("Rule", "Rows", "Meaning"),
            [
                ("candidates", funnel["candidates"], ""),
                *((each["reason"], -each["rows"], each["meaning"]) for each in funnel["drops"]),
                ("kept", total, ""),
            ],
        ),
        "## Origin",
        _table(
            ("Round", "Run", "Policy"),
            ((run["round"], run["run"], _policy(run)) for run in lineage["runs"]),
        ),
        _table(
            ("Problem set", "Source", "Problems exported"),
            (each.values() for each in lineage["sources"]),
        ),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _rests_on_consensus(recipe: Mapping[str, Any], lineage: Mapping[str, Any]) -> bool:
    is_asked = "consensus" in str(recipe["values"].get("label_sources"))
    return is_asked and any(run["kind"] == "consensus" for run in lineage["runs"])


def _features(fields: Iterable[pa.Field]) -> list[dict[str, Any]]:
    return [{"name": field.name, **_feature(field.type)} for field in fields]


def _feature(kind: pa.DataType) -> dict[str, Any]:
    if pa.types.is_struct(kind):
        return {"struct": _features(kind)}
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        item = _feature(kind.value_type)
        return {"list": item.get("dtype") or item.get("struct") or item}
    if pa.types.is_nested(kind):
        raise _Untyped
    # DuckDB's HUGEINT comes as a decimal, and may not fit int64.
    is_real = pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    return {"dtype": "float64" if is_real else str(kind)}


def _policy(run: Mapping[str, Any]) -> str:
    return str(run.get("job", {}).get("policy", {}).get("model") or "not recorded")


def _table(names: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    body = [[f"{cell:,}" if isinstance(cell, int) else _text(cell) for cell in row] for row in rows]
    lines = [names, ["---"] * len(names), *body] if body else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _text(value: object) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(str(value).replace("`", "").split()))
