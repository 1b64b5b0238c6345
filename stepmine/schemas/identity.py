"""What makes two runs the same run: every setting that is not marked operational."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any, get_args

from pydantic import BaseModel

from stepmine.schemas.spec import Mark

Identity = dict[str, Any]
"""Settings by their dotted keys, and facts such as the fingerprint of a model's files."""

_SIZING = frozenset(
    {
        *("gpu_memory_utilization", "kv_cache_memory_bytes", "swap_space", "cpu_offload_gb"),
        *("tensor_parallel_size", "pipeline_parallel_size", "data_parallel_size"),
        *("max_num_seqs", "max_num_batched_tokens", "enable_chunked_prefill", "enforce_eager"),
        *("enable_prefix_caching", "distributed_executor_backend", "download_dir"),
    }
)
"""Those of vLLM's arguments that fit an engine to its hardware. They count as resumable."""


def identity(spec: type[BaseModel], settings: Mapping[str, Any], *, resuming: bool) -> Identity:
    """`settings` is some of a spec's JSON form. `resuming` leaves out resumable ones too."""
    ignored = {Mark.OPERATIONAL, Mark.RESUMABLE} if resuming else {Mark.OPERATIONAL}
    return dict(_flatten(spec, settings, ignored, ""))


def digest(identity: object) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:6]


def changed(before: Identity, now: Identity) -> list[str]:
    """The keys whose values differ. What either side did not record cannot be compared."""
    return [key for key in now if key in before and before[key] != now[key]]


def _flatten(
    spec: type[BaseModel], settings: Mapping[str, Any], ignored: set[Mark], prefix: str
) -> Iterator[tuple[str, Any]]:
    for name, field in spec.model_fields.items():
        if name not in settings or ignored.intersection(
            m for m in field.metadata if isinstance(m, Mark)
        ):
            continue
        key, value = prefix + name, settings[name]
        kinds = get_args(field.annotation) or [field.annotation]
        section = next((k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)), None)
        if section and value is None:
            yield f"{key}.model", None
        elif section:
            yield from _flatten(section, value, ignored, f"{key}.")
        elif name == "engine_args" and Mark.RESUMABLE in ignored:
            yield key, {argument: value[argument] for argument in value.keys() - _SIZING}
        else:
            yield key, value
