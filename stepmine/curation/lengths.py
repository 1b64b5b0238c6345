"""How many tokens the rows of an export take, as a trainer will read them."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import accumulate
from typing import Any

import pyarrow as pa

from stepmine.curation.trainers import ExampleLayout
from stepmine.formats.rstar import Rstar
from stepmine.formats.templates import render
from stepmine.models.hub import load_tokenizer, summary
from stepmine.schemas.errors import UsageError
from stepmine.schemas.model_specs import PolicySpec

_PROMPTS = ("prompt", "instruction", "input")
_COMPLETIONS = ("completion", "output", "response", "chosen", "rejected", "pos", "neg")
_SHAREGPT_ROLES = {"system": "system", "human": "user", "observation": "tool"}


@dataclass(frozen=True)
class TokenCounts:
    """Of the rows that were written. A pair counts as its longer side."""

    tokenizer: str
    total: int
    median: int
    percentile_95: int
    longest: int
    limit: int | None
    """The trainer's own default, beyond which it cuts or drops a row; None if it has none."""
    limit_name: str | None
    over_limit: int
    """How many rows are longer than `limit`."""


class Lengths:
    """Counts the tokens of rows as they pass, and takes out those over `most`."""

    def __init__(self, model: str, most: int | None) -> None:
        if most is not None and most < 1:
            raise UsageError(f"--max-tokens must be at least 1, not {most}.")
        if find_spec("transformers") is None:
            raise UsageError("--tokenizer needs `pip install transformers jinja2`.")
        self._model, self.most = model, most
        self._tokenizer = load_tokenizer(PolicySpec(model=model))
        self._kept: Counter[int] = Counter()
        self.dropped = 0

    def fitting(self, rows: pa.Table, layout: ExampleLayout) -> list[bool]:
        """Whether each row of a trainer's layout is short enough."""
        template = layout.files.get("chat_template.jinja")
        read = [self._texts(row, template) for row in rows.to_pylist()]
        texts = [text for sides in read for text in sides]
        # A chat template writes the special tokens itself.
        is_chat = any(_messages(row) for row in rows.slice(0, 1).to_pylist())
        tokens = self._tokenizer(texts, add_special_tokens=not is_chat, verbose=False)
        sizes = map(len, tokens["input_ids"])
        lengths = [max(next(sizes) for _ in sides) for sides in read]
        fits = [self.most is None or length <= self.most for length in lengths]
        self._kept.update(length for length, is_kept in zip(lengths, fits, strict=True) if is_kept)
        self.dropped += fits.count(False)
        return fits

    def counts(self, default_limit: tuple[str, int] | None) -> TokenCounts:
        lengths = sorted(self._kept)
        ranks = list(accumulate(map(self._kept.__getitem__, lengths)))

        def quantile(share: float) -> int:
            return next(
                n for n, rank in zip(lengths, ranks, strict=True) if rank >= share * ranks[-1]
            )

        name, limit = default_limit or (None, None)
        over = sum(rows for length, rows in self._kept.items() if limit and length > limit)
        total = sum(length * rows for length, rows in self._kept.items())
        quantiles = quantile(0.5), quantile(0.95), lengths[-1]
        return TokenCounts(self._model, total, *quantiles, limit, name, over)

    def _texts(self, row: Mapping[str, Any], template: str | None) -> list[str]:
        """What the trainer tokenises: one text, or one for each side of a pair."""
        if messages := _messages(row):
            return [self._chat(messages, row, template)]
        prompt = "".join(row.get(name, "") for name in _PROMPTS)
        if "query" in row:  # rStar's trainer adds the prompt.
            prompt = render(Rstar.tuned_prompt, row["query"])
        if "completions" in row:
            return [prompt + "".join(row["completions"])]
        end = self._tokenizer.eos_token or ""
        return [prompt + row[name] + end for name in _COMPLETIONS if name in row] or [prompt]

    def _chat(self, messages: Sequence[Any], row: Mapping[str, Any], template: str | None) -> str:
        try:
            text: str = self._tokenizer.apply_chat_template(
                messages,
                tools=_decoded(row.get("tools")),
                chat_template=template,
                add_generation_prompt=messages[-1]["role"] == "user",
                tokenize=False,
                **_decoded(row.get("chat_template_kwargs")) or {},
            )
        except Exception as error:  # A template is a program, and may raise anything.
            raise UsageError(
                f"These rows are chats, and the chat template of {self._model} cannot show them: "
                f"{summary(error)}"
            ) from None
        return text


def _messages(row: Mapping[str, Any]) -> list[dict[str, Any]]:
    if "conversations" in row:
        return [
            {"role": _SHAREGPT_ROLES.get(turn["from"], "assistant"), "content": turn["value"]}
            for turn in row["conversations"]
        ]
    found = row.get("messages") or row.get("prompt")
    if not isinstance(found, list):
        return []
    return [{k: v for k, v in _decoded(each).items() if v is not None} for each in found]


def _decoded(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value
