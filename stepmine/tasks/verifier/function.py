"""A reward function with verl's signature."""

import asyncio
import inspect
import json
import math
from collections.abc import Mapping
from typing import Any

from stepmine.plugins import Plugin, loading, locate
from stepmine.schemas.errors import UsageError
from stepmine.schemas.problem_tables import GOLD_IS_JSON

KEY = "task.verifier"
_ARGUMENTS = ("data_source", "solution_str", "ground_truth", "extra_info")


def find_function(name: str) -> Plugin[Any]:
    """Its module is run here, so that its faults show before any model loads."""
    with loading(KEY, name):
        function = (plugin := locate(name)).load()
    try:
        inspect.signature(function).bind(**dict.fromkeys(_ARGUMENTS))
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"{KEY} {name} must be a function of {', '.join(_ARGUMENTS)}: {error}."
        ) from None
    return plugin


def arguments(details: str, gold: str, solution: str) -> dict[str, Any]:
    """The function's, from a problem's `details`. A gold has the type that it had in its file."""
    row, truth = json.loads(details), gold
    if row.get(GOLD_IS_JSON):
        try:
            truth = json.loads(gold)
        except ValueError:
            truth = gold  # It was replaced by a text.
    values = row.get("data_source", ""), solution, truth, row.get("extra_info") or {}
    return dict(zip(_ARGUMENTS, values, strict=True))


def score(function: Any, given: Mapping[str, Any]) -> float:
    """Raises if the function does, or if it returns no finite number."""
    result = function(**given)
    if inspect.iscoroutine(result):
        result = asyncio.run(result)
    value = result["score"] if isinstance(result, Mapping) else result
    if isinstance(value, str | bytes) or not math.isfinite(value := float(value)):
        raise ValueError(f"its score is {value!r}, and must be a finite number")
    return float(value)
