"""Solutions in paragraphs, as any chat or thinking model writes them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from stepmine.formats import thinking
from stepmine.formats.paragraphs import paragraphs
from stepmine.formats.protocol import Format, MalformedStep, Written
from stepmine.formats.templates import QUESTION
from stepmine.schemas.records import Action, Completion, Finish, Step

BOX_IT = r"Give the final answer in \boxed{}."
_MORE_FOLLOWS = "\n\n"
"""The `stop` of each piece of a completion but the last."""


class Prose(Format):
    tuned_prompt = f"Problem: {QUESTION}\n\nSolution:\n"
    instruction = f"Reason step by step. {BOX_IT}"
    stop: tuple[str, ...] = ()
    next_problem = ("\nProblem:",)
    runs_code = False
    needs_continuation = False
    conversational = True
    defaults: Mapping[str, Any] = {
        "policy.max_step_tokens": 16384,
        "search.max_depth": 64,
        "search.token_budget": 131072,
    }

    @property
    def bootstrap_prompt(self) -> str:
        return f"{self.instruction}\n\n{self.tuned_prompt}"

    @property
    def chat_prompt(self) -> str:
        return f"{QUESTION}\n\n{self.instruction}"

    def split(self, completion: Completion, most: int) -> Sequence[Completion]:
        """What a limit cut off stays whole: it may be thinking that never reached its end."""
        thought, reply = thinking.separate(completion)
        if completion.finish is Finish.LENGTH or thinking.THINK in reply or not reply.strip():
            return [completion]
        texts = [""] * bool(thought) + self._pieces(reply)
        *earlier, last = *texts[: most - 1], "".join(texts[most - 1 :])
        pieces = [Completion(text, Finish.STOP, _MORE_FOLLOWS) for text in earlier]
        if last:
            pieces.append(Completion(last, completion.finish, completion.stop))
        else:
            pieces[-1] = Completion(pieces[-1].text, completion.finish, completion.stop)
        return [replace(pieces[0], thinking=thought), *pieces[1:]]

    def one_step(self, text: str, *, is_first: bool, is_last: bool) -> Written:
        if is_last:
            return Written(Completion(text, Finish.END))
        return Written(Completion(text.rstrip() + _MORE_FOLLOWS, Finish.STOP, _MORE_FOLLOWS))

    def _pieces(self, reply: str) -> list[str]:
        return paragraphs(reply)

    def parse(self, completion: Completion, after: Action) -> Step:
        thought, words = thinking.separate(completion)
        return self._words(completion, after, thought, words)

    def _words(self, completion: Completion, after: Action, thought: str, words: str) -> Step:
        """A step with no code."""
        goes_on = completion.stop == _MORE_FOLLOWS
        if completion.finish is Finish.LENGTH:
            raise MalformedStep("It is cut off.", Action.TEXT)
        self._check(after, thought, words)
        if thought and goes_on and not words:
            return Step(Action.THINK, thinking=thought)
        if not words.strip():
            raise MalformedStep("It has no reply." if thought else "It is empty.", Action.TEXT)
        words = words if goes_on else words.rstrip()
        return Step(Action.TEXT, words, is_last=not goes_on, thinking=thought)

    def _check(self, after: Action, thought: str, words: str) -> None:
        thinking.check_words(thought, words)
        if thought and after is not Action.ROOT:
            raise MalformedStep("It thinks in the middle of its reply.", Action.THINK)

    def render(self, step: Step, after: Action) -> str:
        return thinking.render(step.thinking) + step.reasoning

    def read(self, action: Action, text: str) -> Step:
        thought, words = thinking.read(text)
        return Step(action, words, thinking=thought)
