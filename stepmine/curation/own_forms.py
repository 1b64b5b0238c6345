"""Each trainer's layouts for the solutions and prompts of conversational formats."""

import json
from collections.abc import Mapping
from dataclasses import replace
from importlib.resources import files
from typing import Any

import pyarrow as pa

from stepmine.curation import conversations
from stepmine.curation.conversations import conversation, opening, output_spans
from stepmine.curation.examples import Row, Shape, solution
from stepmine.curation.forms import Askings, Form
from stepmine.curation.trainers import TRAINERS, ExampleLayout
from stepmine.schemas.errors import UsageError

_TEXT = pa.string()
_JSON = pa.json_()
"""`datasets` decodes it, so a message has only its own keys. A struct would add nulls."""
_SPANS = pa.list_(pa.list_(pa.int64()))
_SAID = {"role": _TEXT, "content": _TEXT}
_FUNCTION = pa.struct({"name": _TEXT, "arguments": pa.struct({"code": _TEXT})})
_CALLS = pa.list_(pa.struct({"id": _TEXT, "type": _TEXT, "function": _FUNCTION}))
_TURN = _SAID | {"reasoning_content": _TEXT, "tool_calls": _CALLS, "tool_call_id": _TEXT}


def _trl_chat(row: Row) -> list[Any]:
    return [list(map(json.dumps, conversation(row))), json.dumps(row["asking"].template_arguments)]


def _tools(row: Row) -> str:
    return json.dumps(row["format"].tools)


def _sharegpt(row: Row) -> list[dict[str, str]]:
    return list(map(conversations.sharegpt, conversation(row)))


def _verl_prompt(row: Row) -> list[Any]:
    source, _, *rest = _VERL_TEXT_PROMPTS.values(row)
    return [source, opening(row), *rest]


_LOSS_MASK = {"loss_mask.py": (files(__package__) / "loss_mask.py").read_text("utf-8")}
_TOKENIZE = """

```python
tokenize = runpy.run_path("path/to/this/folder/loss_mask.py")["tokenize"]
splits = splits.map(tokenize, fn_kwargs={"tokenizer": tokenizer})
```"""
_TRL_BY_ROLE = (
    "Give the splits to TRL's `SFTTrainer`, with `assistant_only_loss=True` and a `max_length` "
    "above its default of 1024. If TRL cannot mask with the model's chat template, leave "
    "`assistant_only_loss` off and label the tokens first:" + _TOKENIZE
)
_TRL_BY_SPAN = (
    "The sandbox's output lies inside the model's text, at `output_spans`, and TRL alone would "
    "train on it. Label the tokens first, as below. Then give the splits to `SFTTrainer`, with a "
    "`max_length` above its default of 1024, and leave `assistant_only_loss` off." + _TOKENIZE
)
_TRL_CHAT = {"messages": pa.list_(_JSON), "chat_template_kwargs": _JSON}
_TRL_PROMPTS = ExampleLayout(
    {"prompt": pa.list_(pa.struct(_SAID)), "solution": _TEXT},
    lambda row: [opening(row), row["answers"][0]],
    TRAINERS["trl"].layouts[Shape.PROMPTS].usage,
)

_FACTORY_USAGE = (
    "In LLaMA-Factory set `dataset_dir` to this folder, `dataset: train`, `stage: sft` and the "
    "model's own `template`. Leave `train_on_prompt` and `mask_history` off. A validation split is "
    "`eval_dataset: validation`. It cuts examples at `cutoff_len`, 2048 by default."
)
_SHAREGPT = {"conversations": pa.list_(pa.struct({"from": _TEXT, "value": _TEXT}))}

_VERL_TEXT_PROMPTS = TRAINERS["verl"].layouts[Shape.PROMPTS]
_VERL_PROMPTS = ExampleLayout(
    _VERL_TEXT_PROMPTS.columns,
    _verl_prompt,
    "Run verl with `data.train_files=train.parquet data.val_files=validation.parquet`, the model's "
    "own chat template and a `reward.custom_reward_function.path`, whose function gets every "
    "accepted gold in `extra_info`. Raise `data.max_prompt_length` from 512.",
)
_VERL_SFT = (
    "Run verl's SFT trainer with `data.train_files=train.parquet`. Raise `data.max_length` from "
    "1024: a longer example stops the run. "
)
_VERL_CHAT = _VERL_SFT + (
    "verl renders each message alone, so it needs a chat template that keeps thinking in every "
    "turn. Leave `data.ignore_input_ids_mismatch` off: that check stops a template which does not."
)
_JOINED = (
    "{% for m in messages %}{{ m.content }}{% if m.is_last %}{{ eos_token }}{% endif %}{% endfor %}"
)

_SOLUTIONS: Mapping[str, Mapping[Form, ExampleLayout]] = {
    "trl": {
        Form.TEXT: TRAINERS["trl"].layouts[Shape.SOLUTIONS],
        Form.TEXT_WITH_OUTPUT: ExampleLayout(
            {"prompt": _TEXT, "completion": _TEXT, "output_spans": _SPANS},
            lambda row: [*solution(row), output_spans(row)],
            _TRL_BY_SPAN,
            _LOSS_MASK,
        ),
        Form.CHAT: ExampleLayout(_TRL_CHAT, _trl_chat, _TRL_BY_ROLE, _LOSS_MASK),
        Form.CHAT_WITH_OUTPUT: ExampleLayout(
            _TRL_CHAT | {"output_spans": _SPANS},
            lambda row: [*_trl_chat(row), output_spans(row)],
            _TRL_BY_SPAN,
            _LOSS_MASK,
        ),
        Form.TOOL_CALLS: ExampleLayout(
            _TRL_CHAT | {"tools": _TEXT},
            lambda row: [*_trl_chat(row), _tools(row)],
            _TRL_BY_ROLE,
            _LOSS_MASK,
        ),
    },
    "llama-factory": {
        Form.CHAT: ExampleLayout(_SHAREGPT, lambda row: [_sharegpt(row)], _FACTORY_USAGE),
        Form.TOOL_CALLS: ExampleLayout(
            _SHAREGPT | {"tools": _TEXT}, lambda row: [_sharegpt(row), _tools(row)], _FACTORY_USAGE
        ),
    },
    "openrlhf": {Form.TEXT: TRAINERS["openrlhf"].layouts[Shape.SOLUTIONS]},
    "verl": {
        Form.TEXT: TRAINERS["verl"].layouts[Shape.SOLUTIONS],
        Form.TEXT_WITH_OUTPUT: ExampleLayout(
            {"messages": pa.list_(pa.struct(_SAID | {"is_last": pa.bool_()}))},
            lambda row: [conversations.cut_at_outputs(row)],
            _VERL_SFT + "Set the model's `custom_chat_template` to the text of "
            "`chat_template.jinja`, which joins the messages into the searched text.",
            {"chat_template.jinja": _JOINED},
        ),
        Form.CHAT: ExampleLayout(
            {"messages": pa.list_(pa.struct(_SAID))}, lambda row: [conversation(row)], _VERL_CHAT
        ),
        Form.TOOL_CALLS: ExampleLayout(
            {"messages": pa.list_(pa.struct(_TURN)), "tools": None},
            lambda row: [
                list(map(conversations.with_every_field, conversation(row))),
                list(row["format"].tools),
            ],
            _VERL_CHAT,
        ),
    },
}


def _prompts(format: str, chat: ExampleLayout | None = None) -> dict[Form, ExampleLayout]:
    text = TRAINERS[format].layouts[Shape.PROMPTS]
    layouts = dict.fromkeys((Form.TEXT, Form.TEXT_WITH_OUTPUT), text)
    if chat:
        layouts |= dict.fromkeys((Form.CHAT, Form.CHAT_WITH_OUTPUT), chat)
        layouts[Form.TOOL_CALLS] = ExampleLayout(
            {**chat.columns, "tools": _TEXT},
            lambda row: [*chat.values(row), _tools(row)],
            f"{chat.usage} The trainer does not read `tools`: give it a tool with that schema.",
        )
    return layouts


OWN_LAYOUTS = {
    Shape.SOLUTIONS: _SOLUTIONS,
    Shape.PROMPTS: {
        "trl": _prompts("trl", _TRL_PROMPTS),
        "verl": _prompts("verl", _VERL_PROMPTS),
        "openrlhf": _prompts("openrlhf"),
    },
}
"""Other shapes are for reward models, which score text under the tuned prompt in any format."""


def choose_layout(format: str, shape: Shape, askings: Askings) -> tuple[Form, ExampleLayout]:
    """The best form that all the runs and the trainer have. Raises if there is none."""
    forms = askings.common_forms()
    if forms == [Form.TUNED]:
        return Form.TUNED, TRAINERS[format].layouts[shape]
    by_trainer = OWN_LAYOUTS[shape]
    for form in forms:
        if layout := by_trainer.get(format, {}).get(form):
            notes = "" if form in (Form.TEXT, Form.TEXT_WITH_OUTPUT) else _arguments_note(askings)
            return form, replace(layout, usage=layout.usage + notes)
    fitting = [name for name, own in by_trainer.items() if own.keys() & forms]
    raise UsageError(
        f"These {shape} are {forms[0]}, which the format {format} cannot hold so that a model "
        f"learns them as they were searched. Use --format {' or '.join(fitting)}."
    )


def _arguments_note(askings: Askings) -> str:
    given = {json.dumps(own.template_arguments) for own in askings.by_run.values() if own} - {"{}"}
    if not given:
        return ""
    return (
        f"\n\nThe search gave the chat template `{'` or `'.join(sorted(given))}`. Unless the rows "
        "have `chat_template_kwargs`, set the same in the trainer."
    )
