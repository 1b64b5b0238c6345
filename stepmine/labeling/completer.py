"""Finishing solutions from their prefixes, and grading what comes of it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from stepmine.concurrency import together
from stepmine.schemas.protocols import ProblemGrader, as_grade
from stepmine.schemas.records import USABLE, Status, Verdict
from stepmine.search.expander import Expander
from stepmine.search.tree import Node, Tree

_RETRIES = 2
"""How many dropped steps a completion may draw again. One that was cut off ends it."""
_EVIDENCE = {Verdict.CORRECT: True, Verdict.WRONG: False}


def graft(tree: Tree, steps: Sequence[Node]) -> tuple[int, ...]:
    """Copy a stored solution into a tree, and list its prefixes. Equal beginnings are shared."""
    path = [tree.root]
    for step in steps:
        parent = path[-1]
        same = (n for n in parent.children if (n.text, n.terminal) == (step.text, step.terminal))
        copy = replace(step, status=Status.OK, children=[], generated_tokens=0, rollouts_ended=0)
        path.append(next(same, None) or tree.add(parent, copy))
    return tuple(node.node_id for node in path)


@dataclass
class _Completion:
    prefix: int
    at: Node
    retries: int = _RETRIES
    answer: str | None = None


class Completer:
    """The expander writes with no sight of the golds, which only the grader is given."""

    def __init__(self, expander: Expander, grader: ProblemGrader, golds: Sequence[str]) -> None:
        self._expander, self._tree = expander, expander.tree
        self._grader, self._golds = grader, golds
        self._verdicts: dict[str | None, Verdict] = {None: Verdict.NO_ANSWER}

    async def __call__(self, wanted: Mapping[int, int]) -> dict[int, list[bool | None]]:
        """Whether each completion is right. None unless it was shown to be right or wrong."""
        nodes = self._tree.nodes
        going = everyone = [_Completion(p, nodes[p]) for p, n in wanted.items() for _ in range(n)]
        while going:
            going = await self._step(going)
        answers = [a for a in dict.fromkeys(c.answer for c in everyone) if a not in self._verdicts]
        verdicts = await together(self._grader.grade(self._golds, str(a)) for a in answers)
        self._verdicts.update(
            zip(answers, (as_grade(each).verdict for each in verdicts), strict=True)
        )
        results = defaultdict(list)
        for each in everyone:
            each.at.rollouts_ended += 1
            each.at.verdict = self._verdicts[each.answer]
            results[each.prefix].append(_EVIDENCE.get(each.at.verdict))
        return results

    async def _step(self, going: Sequence[_Completion]) -> list[_Completion]:
        """Take each a step further, and return those that go on. One at the depth limit ends."""
        groups = defaultdict(list)
        for each in going:
            groups[each.at].append(each)
        drawn = await self._expander.sample_each([(at, len(own)) for at, own in groups.items()])
        return [
            each
            for own, nodes in zip(groups.values(), drawn, strict=True)
            for each, node in zip(own, nodes, strict=False)
            if self._goes_on(each, node)
        ]

    def _goes_on(self, completion: _Completion, node: Node) -> bool:
        if node.status in USABLE:
            twin = node if node.duplicate_of is None else self._tree.nodes[node.duplicate_of]
            completion.at, completion.answer = (
                (node, node.answer) if node.terminal else (twin, None)
            )
            return not node.terminal
        if node.status is Status.MALFORMED and not node.text.strip():
            # With nothing to add, it stands by any answer that the prefix has already given.
            steps = [each.step for each in self._tree.path(completion.at) if each.step]
            completion.answer = self._expander.find_answer(steps) if steps else None
        completion.retries -= 1
        is_over = node.status is Status.TRUNCATED or completion.answer is not None
        return completion.retries >= 0 and not is_over
