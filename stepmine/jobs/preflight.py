"""What is settled before any model loads: that the policy is there, and the prompt it will get."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from stepmine.models import chat_frame
from stepmine.prompts.templates import QUESTION, TUNED, packaged_templates
from stepmine.schemas.errors import UsageError
from stepmine.schemas.job import PolicySpec

T = TypeVar("T")


def wait_for(coroutine: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, but also where a loop is already running, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, coroutine).result()
    return asyncio.run(coroutine)


def policy_template(spec: PolicySpec) -> str:
    """The text before the policy's first step, with a field for the question."""
    template = TUNED if spec.prompt == "tuned" else _bootstrap(spec.prompt_file or "competition")
    if spec.chat_template:
        before, after = wait_for(chat_frame(spec))
        return before + template.rstrip() + after
    return template


def _bootstrap(name: str) -> str:
    packaged = packaged_templates()
    try:
        text = packaged.get(name) or Path(name).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8")
        raise UsageError(
            f"Cannot read policy.prompt_file {name}: {cause}. "
            f"Name a text file, or one of {', '.join(sorted(packaged))}."
        ) from None
    if text.count(QUESTION) != 1:
        raise UsageError(f"policy.prompt_file {name} must hold {QUESTION} exactly once.")
    return text.rstrip() + "\n"
