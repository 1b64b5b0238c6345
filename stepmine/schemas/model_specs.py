"""The sections of a job that name a model and its back end."""

from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    Field,
    field_serializer,
    model_validator,
)

from stepmine.schemas.spec import Count, Operational, Resumable, Seconds, Spec, listed

_KWARGS = "chat_template_kwargs"
_OWN_FIELDS = frozenset(
    {"model", "prompt", "messages", "tools", "n", "seed", "stop", "stream", "echo"}
    | {"max_tokens", "temperature", "top_p", "continue_final_message", "add_generation_prompt"}
)


def public_url(url: str) -> str:
    """The URL without its user, password and query, any of which may be a secret."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        # An @ after the host means that a raw / ? or # has cut a password in two.
        stray = "@" in parts.path + parts.query + parts.fragment
        (parts.hostname or "").encode("idna")
        return (
            parts.scheme in ("http", "https")
            and bool(parts.hostname)
            and parts.port != 0
            and not stray
        )
    except ValueError:
        return False


class ModelSpec(Spec):
    """A model and its back end. Its JSON form and its repr leave out any secret in a URL."""

    section: ClassVar[str]
    """Its key in the job file, for messages."""

    backend: Resumable[Literal["server", "vllm", "torch"]] = "torch"
    model: str = Field(min_length=1)
    revision: Resumable[str | None] = None

    url: Resumable[Annotated[tuple[str, ...], BeforeValidator(listed)]] = Field(
        default=(), repr=False
    )
    api_key_env: Operational[str] = "OPENAI_API_KEY"
    timeout_seconds: Operational[Seconds] = 600
    outage_seconds: Operational[Seconds] = 300
    startup_seconds: Operational[float] = Field(default=1200, ge=0, allow_inf_nan=False)

    engine_args: dict[str, Any] = Field(default={})

    device: Operational[str] = "auto"
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    batch_size: Operational[Count] = 128
    cache_mb: Operational[Count] = 4096

    @model_validator(mode="after")
    def _check_back_end(self) -> Self:
        if self.backend == "server" and not self.url:
            raise ValueError("the server back end needs a url, such as http://127.0.0.1:8000/v1")
        if not all(map(_is_http, self.url)):
            raise ValueError("each url must look like http://127.0.0.1:8000/v1")
        if not self.api_key_env.isidentifier():
            raise ValueError("api_key_env is the name of an environment variable, not the key")
        if "hf_token" in self.engine_args:
            raise ValueError("the job is saved in the workspace; put hf_token in $HF_TOKEN instead")
        return self

    @field_serializer("url", when_used="json")
    def _without_secrets(self, urls: tuple[str, ...]) -> list[str]:
        return [public_url(url) for url in urls]


class PolicySpec(ModelSpec):
    """The model that writes steps."""

    section = "policy"

    format: str = "rstar"
    api: Literal["completions", "chat"] = "completions"
    prompt: Resumable[Literal["bootstrap", "tuned", "question"]] = "bootstrap"
    prompt_file: Operational[str | None] = None
    system: str | None = None
    chat_template: bool = False
    thinking: bool | None = None
    continues_turns: Resumable[bool | None] = None
    extra_body: dict[str, Any] = Field(default={})
    temperature: float = Field(default=0.7, ge=0, le=2)
    top_p: float = Field(default=1.0, gt=0, le=1)
    max_step_tokens: Count = 512
    max_output_chars: int = Field(default=2000, ge=20, le=1 << 20)

    @property
    def is_chat(self) -> bool:
        """Whether the prompt reaches the model as a user's message."""
        return self.api == "chat" or self.chat_template

    @property
    def template_arguments(self) -> dict[str, Any]:
        """What its chat template is given beside the messages. Templates differ in their names."""
        names = () if self.thinking is None else ("enable_thinking", "thinking")
        return dict.fromkeys(names, self.thinking) | dict(self.extra_body.get(_KWARGS, {}))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.prompt_file and self.prompt != "bootstrap":
            raise ValueError("prompt_file replaces the bootstrap prompt; set prompt: bootstrap")
        if self.api == "chat" and self.chat_template:
            raise ValueError("api: chat applies the chat template itself; leave chat_template out")
        if (self.system or self.thinking is not None) and not self.is_chat:
            raise ValueError("system and thinking need api: chat, or chat_template: true")
        if taken := sorted(_OWN_FIELDS & self.extra_body.keys()):
            raise ValueError(f"extra_body cannot set {taken[0]}, which the search decides")
        if not isinstance(self.extra_body.get(_KWARGS, {}), dict):
            raise ValueError(f"extra_body.{_KWARGS} takes keys and values")
        if self.backend != "server" and (unused := sorted(self.extra_body.keys() - {_KWARGS})):
            raise ValueError(f"extra_body.{unused[0]} is only for the server back end")
        return self


class DiscriminatorSpec(PolicySpec):
    """The second model of mutual reasoning, which finishes masked solutions."""

    section = "discriminator"

    temperature: float = Field(default=0.0, ge=0, le=2)


Objective = Literal["ppm", "prm", "orm", "q"]


class RewardSpec(ModelSpec):
    """The model that scores steps: `tanh((logit + bias) / scale)` after `closing_token`.

    What is left null comes from the checkpoint.
    """

    section = "reward"

    checkpoint: Operational[str | None] = None
    scale: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    bias: float | None = Field(default=None, allow_inf_nan=False)
    closing_token: str | None = None
    even_if_poor: Operational[bool] = False
    objective: Objective | None = None
    step_token: str | None = Field(default=None, min_length=1)
    step_template: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        fields = ("{question}", "{steps}")
        if self.step_template and any(self.step_template.count(name) != 1 for name in fields):
            raise ValueError("step_template must hold {question} and {steps}, once each")
        return self
