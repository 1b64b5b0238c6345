"""A model that reads a solution, reasons, and names its first wrong step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from stepmine.reviewing.critic_prompt import CriticPrompt
from stepmine.reviewing.steps import NO_ERROR, Review, scores_for, shown_text
from stepmine.reviewing.verdicts import holds_verdict, read_verdict, reply_of
from stepmine.schemas.protocols import Policy
from stepmine.schemas.records import Chat, Finish, SampleRequest
from stepmine.schemas.review_spec import ReviewerSpec
from stepmine.schemas.review_tables import Failure
from stepmine.search.tree import Node, Tree


@dataclass(frozen=True)
class Critic:
    """It is shown no gold, no verdict and no Q-value, so that its opinion is its own."""

    model: Policy
    spec: ReviewerSpec
    prompt: CriticPrompt
    affinity: str

    async def review(self, tree: Tree, steps: Sequence[Node], start: int, seed: int) -> Review:
        texts = list(map(shown_text, steps))
        if holds_verdict(" ".join([tree.question, *texts])):
            return Review(failure=Failure.HOLDS_VERDICT)
        request = SampleRequest(
            prompt="",
            seed=seed,
            max_tokens=self.spec.max_tokens,
            temperature=self.spec.temperature,
            top_p=self.spec.top_p,
            affinity=self.affinity,
            chat=Chat(tuple(self.prompt.messages(tree.question, texts, start))),
        )
        (completion,) = await self.model.sample(request)
        reply = reply_of(completion.text)
        review = Review((), reply, None, completion.prompt_tokens, completion.generated_tokens)
        if completion.finish is Finish.LENGTH:
            return replace(review, failure=Failure.CUT_OFF)
        if (part := read_verdict(reply)) is None:
            return replace(review, failure=Failure.NO_VERDICT)
        if part != NO_ERROR and not start < part <= len(steps):
            return replace(review, failure=Failure.OUT_OF_RANGE)
        error = NO_ERROR if part == NO_ERROR else part - 1
        return replace(review, scores=scores_for(len(steps), error)[start:])
