"""The job's `reviewer` and `review` sections."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from stepmine.schemas.model_specs import ModelSpec, PolicySpec, RewardSpec
from stepmine.schemas.spec import Count, Operational, Resumable, Spec, listed


class CriticSpec(PolicySpec):
    """A critic, as the back ends of policies take it."""

    section = "reviewer"


class ReviewerSpec(RewardSpec):
    """The model that gives a second opinion: a critic that writes, or a process reward model."""

    section = "reviewer"

    kind: Literal["critic", "reward"] = "critic"
    prompt_file: Operational[str | None] = None
    system: str | None = None
    thinking: bool | None = None
    extra_body: dict[str, Any] = Field(default={})
    temperature: float = Field(default=0.0, ge=0, le=2)
    top_p: float = Field(default=1.0, gt=0, le=1)
    max_tokens: Resumable[Count] = 8192

    def as_critic(self) -> CriticSpec:
        shared = self.model_dump(include=set(PolicySpec.model_fields) - {"prompt_file"})
        return CriticSpec(**shared, api="chat", max_step_tokens=self.max_tokens)

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        fields, other = type(self).model_fields, "reward"
        foreign = RewardSpec.model_fields.keys() - ModelSpec.model_fields.keys()
        if self.kind == "reward":
            foreign, other = fields.keys() - RewardSpec.model_fields.keys() - {"kind"}, "critic"
        if given := sorted(key for key in foreign if getattr(self, key) != fields[key].default):
            raise ValueError(f"{given[0]} is only for kind: {other}")
        self.as_critic()  # It has checks of its own.
        return self


class ReviewSpec(Spec):
    """Which solutions `stepmine review` looks at. A run may go on to more of them."""

    solutions: Operational[Literal["kept", "doubtful", "all"]] = "kept"
    recipes: Operational[Annotated[tuple[str, ...], BeforeValidator(listed)]] = Field(
        default=("sft", "ppm", "step_labels"), min_length=1
    )
    parameters: Operational[dict[str, Any]] = Field(default={})
    passes: Operational[Count] = 3
    retry: Operational[bool] = False
