"""`policy.api: chat` for a model in this process: its own chat template writes the prompt."""

from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, cast

from stepmine.models.common import MESSAGE
from stepmine.models.hub import load_tokenizer, summary
from stepmine.schemas.errors import UsageError
from stepmine.schemas.model_specs import PolicySpec
from stepmine.schemas.protocols import Introspective, Policy
from stepmine.schemas.records import Chat, Completion, SampleRequest, opening_messages

if TYPE_CHECKING:
    import numpy as np


class ChatTemplate:
    def __init__(self, spec: PolicySpec) -> None:
        self._spec = spec
        self._tokenizer = tokenizer = load_tokenizer(spec)
        adds_bos = tokenizer.bos_token and tokenizer.encode("a")[0] == tokenizer.bos_token_id
        self._added = tokenizer.bos_token if adds_bos else ""

    def render(self, chat: Chat) -> str:
        """Without the BOS that the tokenizer adds to any text."""
        try:
            text: str = self._tokenizer.apply_chat_template(
                list(chat.messages),
                tools=list(chat.tools) or None,
                add_generation_prompt=not chat.continues_turn,
                continue_final_message=chat.continues_turn,
                tokenize=False,
                **self._spec.template_arguments,
            )
        except Exception as error:  # A template is a program, and may raise anything.
            raise UsageError(
                f"Cannot apply the chat template of {self._spec.model}: {summary(error)}"
            ) from None
        if any(tool["function"]["description"] not in text for tool in chat.tools):
            raise UsageError(
                f"The chat template of {self._spec.model} leaves out tools. Use a model that was "
                "trained to call them, or the format fenced or prose."
            )
        return text.removeprefix(self._added)


class TemplatedPolicy:
    """Thinking and tool calls stay in the completion's text, where the format finds them."""

    def __init__(self, policy: Policy, template: ChatTemplate) -> None:
        self._policy = policy
        self._template = template

    async def sample(self, request: SampleRequest) -> list[Completion]:
        assert request.chat is not None
        prompt = self._template.render(request.chat)
        return await self._policy.sample(replace(request, prompt=prompt, chat=None))

    async def hidden_states(self, prompt: str, draft: str) -> "np.ndarray":
        return await cast(Introspective, self._policy).hidden_states(prompt, draft)


def local_chat_frame(spec: PolicySpec) -> tuple[str, str]:
    """The text around one user message, from the model's own tokenizer."""
    remedy = f"Set {spec.section}.chat_template to false, and put any chat markers in the prompt."
    if find_spec("transformers") is None:
        raise UsageError(
            f"Reading the chat template of {spec.model} needs `pip install transformers jinja2`, "
            f"or a server with /tokenize and /detokenize. Or else: {remedy}"
        )
    try:
        chat = Chat(tuple(opening_messages(spec.system, MESSAGE)))
        before, after = ChatTemplate(spec).render(chat).split(MESSAGE)
    except (UsageError, ValueError) as error:
        raise UsageError(
            f"Cannot get a chat template for {spec.model}: {summary(error)} {remedy}"
        ) from None
    return before, after
