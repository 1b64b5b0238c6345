"""The Hugging Face dataset card of an export."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import yaml

_SIZES = ("n<1K", "1K<n<10K", "10K<n<100K", "100K<n<1M", "1M<n<10M", "10M<n<100M", "100M<n<1B")
_MARKUP = re.compile(r"[\\`*\[\]<>|&]")


def card(manifest: Mapping[str, Any], summary: str, usage: str) -> str:
    """Markdown whose header tells `datasets.load_dataset` where the splits are."""
    splits, recipe, lineage = manifest["splits"], manifest["recipe"], manifest["lineage"]
    total = sum(split["rows"] for split in splits.values())
    files = [{"split": name, "path": split["file"]} for name, split in splits.items()]
    header = {
        "task_categories": ["text-generation"],
        "tags": ["math", "reasoning", "synthetic", "stepmine"],
        "size_categories": [_SIZES[min(max(len(str(total)) - 3, 0), len(_SIZES) - 1)]],
        "configs": [{"config_name": "default", "data_files": files}],
    }
    funnel = manifest["funnel"]
    sections = [
        f"---\n{yaml.safe_dump(header, sort_keys=False)}---",
        f"# {_text(recipe['name'])} ({manifest['format']})",
        _text(summary),
        f"Made by stepmine {manifest['stepmine_version']}. A model wrote the solutions, their code "
        "was run, and a program graded their answers; no person checked them. The problems keep "
        "the licences of their sources. `manifest.json` holds the SQL, checksums and lineage.",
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
            ("Round", "Policy"),
            ((run["round"], _policy(run)) for run in lineage["runs"]),
        ),
        _table(
            ("Problem set", "Source", "Problems exported"),
            (each.values() for each in lineage["sources"]),
        ),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _policy(run: Mapping[str, Any]) -> str:
    return str(run.get("job", {}).get("policy", {}).get("model") or "not recorded")


def _table(names: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    body = [[f"{cell:,}" if isinstance(cell, int) else _text(cell) for cell in row] for row in rows]
    lines = [names, ["---"] * len(names), *body] if body else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _text(value: object) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(str(value).replace("`", "").split()))
