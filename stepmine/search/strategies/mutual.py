"""The generator of rStar's mutual reasoning (arXiv 2408.06195): five actions, and a vote."""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import partial

from stepmine.formats import lines
from stepmine.schemas.job import MutualSpec
from stepmine.schemas.records import Action, Status
from stepmine.search.answer_groups import AnswerGroups
from stepmine.search.expander import Expander
from stepmine.search.generator import SOLVE
from stepmine.search.seeds import derive_seed
from stepmine.search.tree import Node, Tree
from stepmine.search.uct import descend
from stepmine.search.verifier import Verifier

_LEADS = {Action.REANSWER: lines.REANSWER, Action.REPHRASE: lines.CONDITIONS}
_PROMPTS = {
    Action.SUBQUESTION: "decompose",
    Action.REANSWER: "reanswer",
    Action.REPHRASE: "rephrase",
}


@dataclass(frozen=True)
class MutualSearch:
    spec: MutualSpec
    answers: AnswerGroups

    async def search(self, tree: Tree, expander: Expander, verifier: Verifier) -> None:
        actions = _Actions(expander, self.spec, self.answers)
        for _ in range(self.spec.rollouts):
            leaf = await descend(tree.root, actions.expand, self.spec.exploration)
            tree.backpropagate(leaf, await vote_share(leaf, self.answers))


async def vote_share(leaf: Node, answers: AnswerGroups) -> float:
    """A rollout's reward: its answer's share of the vote that was held on it. A dead end gets 0."""
    if (own := await answers.group(leaf.answer)) is None:
        return 0.0
    voters = [leaf, *(child for child in leaf.children if child.action is Action.VOTE)]
    return [await answers.group(voter.answer) for voter in voters].count(own) / len(voters)


def quotas(node: Node, spec: MutualSpec) -> dict[Action, int]:
    """The actions that a node allows, with the most children that each may give it."""
    if node.terminal or node.depth >= spec.max_depth:
        return {}
    allowed = [Action.LINE, Action.REST, Action.SUBQUESTION]
    if node.depth == spec.max_depth - 1:  # What is written here must end in an answer.
        allowed = allowed[1:] if spec.actions.rest or spec.actions.subquestion else allowed
    elif node.action is Action.SUBQUESTION:
        allowed.append(Action.REANSWER)
    elif node.action is Action.ROOT:
        allowed.append(Action.REPHRASE)
    return {action: most for action in allowed if (most := getattr(spec.actions, action))}


class _Actions:
    """Writes a child only when selection would take an unvisited one, untried actions first.

    That visits what writing all of a node's children at once would, and pays for no others.
    """

    def __init__(self, expander: Expander, spec: MutualSpec, answers: AnswerGroups) -> None:
        self._expander = expander
        self._spec = spec
        self._answers = answers
        self._tried: defaultdict[Node, Counter[Action]] = defaultdict(Counter)

    async def expand(self, node: Node) -> None:
        while all(child.visits for child in node.children) and (action := self._next(node)):
            self._tried[node][action] += 1
            child, *votes = await self._act(node, action)
            self._expander.store(node, [child])
            for vote in votes:
                vote.action, vote.terminal = Action.VOTE, False
                # One with no answer still counts, against all others.
                vote.status, vote.error = Status.OK, None
                self._expander.tree.add(child, vote)

    def _next(self, node: Node) -> Action | None:
        tried = self._tried[node]
        left = [action for action, most in quotas(node, self._spec).items() if tried[action] < most]
        random.Random(derive_seed(self._expander.seed, node.node_id, node.sampled)).shuffle(left)
        return min(left, key=tried.__getitem__, default=None)

    async def _act(self, parent: Node, action: Action) -> list[Node]:
        """Sample one action. An answer is chosen by majority, and precedes the other samples."""
        is_last = parent.depth == self._spec.max_depth - 1
        lead, spent = _LEADS.get(action, ""), 0
        if action is Action.LINE and is_last:
            lead = lines.ANSWER
        elif action is Action.SUBQUESTION:
            lead = lines.LAST_SUBQUESTION if is_last else lines.SUBQUESTION
            (asked,) = await self._write(parent, action, 1, lead, "ask")
            if asked.status is not Status.OK or asked.terminal:
                return [_dropped(asked)]
            lead, spent = asked.text + lines.SUBANSWER, asked.generated_tokens

        samples = await self._write(parent, action, 1, lead)
        if samples[0].terminal and action is Action.REPHRASE:
            return [_dropped(samples[0])]
        if (
            samples[0].terminal
            and self._spec.votes > 1
            and not self._expander.twin(parent, samples[0])
        ):
            samples += await self._write(parent, action, self._spec.votes - 1, lead, "vote")
            groups = [await self._answers.group(sample.answer) for sample in samples]
            counts: Counter[int | None] = Counter(group for group in groups if group is not None)
            samples.insert(0, samples.pop(max(range(len(groups)), key=lambda i: counts[groups[i]])))
        samples[0].generated_tokens += spent
        return samples

    async def _write(
        self, parent: Node, action: Action, n: int, lead: str, part: str = ""
    ) -> list[Node]:
        """Candidates that go on from `lead`, which is written for the model. None is stored."""
        expander, tree = self._expander, self._expander.tree
        stop = lines.END_OF_SOLUTION if action is Action.REST else lines.END_OF_LINE
        prompt = _PROMPTS.get(action, SOLVE)
        request = expander.generator.request(tree, tree.text(parent) + lead, stop, prompt)
        completions = await expander.complete(parent, replace(request, n=n), part)
        parse = partial(lines.parse_action, action, lead)
        return [expander.candidate(parent, completion, parse) for completion in completions]


def _dropped(node: Node) -> Node:
    """Drop a sub-question or a rephrased question, which may not state an answer."""
    if node.status is Status.OK:
        node.status, node.terminal, node.answer = Status.MALFORMED, False, None
        node.error = "It states an answer where a question belongs."
    return node
