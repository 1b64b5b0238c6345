"""What each selector chooses from one tree, as rows of `ballots`, `choices` and `curves`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from stepmine.evaluation.ballots import Ballot
from stepmine.evaluation.estimators import budgets, expected_accuracy, pass_at_k
from stepmine.evaluation.methods import METHODS
from stepmine.evaluation.selectors import Selector
from stepmine.schemas.records import Action, Row, Rows, Selection, Verdict
from stepmine.search.answer_groups import AnswerGroups, Same
from stepmine.search.scoring import step_scores
from stepmine.search.tree import Node, Tree


@dataclass(frozen=True)
class Choices:
    tree: Tree
    selection: Selection
    ballots: list[Ballot]
    selectors: dict[str, Selector]

    @classmethod
    async def of(cls, tree: Tree, selection: Selection, same: Same, seed: int) -> "Choices":
        method = METHODS[selection.method]
        ballots = await method.ballots(tree, selection, AnswerGroups(same), seed)
        return cls(tree, selection, ballots, method.selectors(tree, selection, ballots))

    def consensus(self, leaf: Node) -> list[str]:
        """The gold of a problem that has none: the chosen answer, in the leaf's own spelling.

        Any other leaf gets its shortest spelling, which is the likeliest to be the bare value.
        """
        if not (equals := self._chosen_answers):
            return []
        return [str(leaf.answer) if leaf.answer in equals else min(equals, key=len)]

    def rows(self, is_graded: bool, seed: int) -> Rows:
        return {
            "ballots": list(self._ballot_rows()),
            "choices": [self._choice(name, is_graded) for name in self.selectors],
            "curves": list(self._curves(seed)) * is_graded,
        }

    @cached_property
    def _chosen_answers(self) -> list[str]:
        if (chosen := self._chosen(self.selection.selector)) is None:
            return []
        return [str(each.end.answer) for each in self.ballots if each.group == chosen.group]

    def _chosen(self, name: str) -> Ballot | None:
        winner = self.selectors[name].winner() if name in self.selectors else None
        return None if winner is None else self.ballots[winner]

    def _ballot_rows(self) -> Iterator[Row]:
        for ballot, votes in Counter(sorted(self.ballots, key=lambda b: b.end.node_id)).items():
            if ballot.end.terminal:
                yield {
                    "leaf_id": ballot.end.node_id,
                    "votes": votes,
                    "answer_group": ballot.group,
                    "confidence": ballot.confidence,
                    "step_scores": step_scores(self.tree, ballot.end) or None,
                    "score": ballot.score,
                    "agreed": ballot.agreed,
                }

    def _choice(self, name: str, is_graded: bool) -> Row:
        chosen = self._chosen(name)
        verdict = chosen.end.verdict if chosen else Verdict.NO_ANSWER
        return {
            "selector": name,
            "n": self.selection.n,
            "leaf_id": chosen and chosen.end.node_id,
            "answer": chosen and chosen.end.answer,
            "confidence": chosen.confidence if chosen else 0.0,
            "agreed": chosen and chosen.agreed,
            "verdict": verdict if is_graded else None,
        }

    def _curves(self, seed: int) -> Iterator[Row]:
        """Sampling gives the accuracy at each smaller budget too; a search only at its own."""
        correct = [ballot.end.verdict is Verdict.CORRECT for ballot in self.ballots]
        chosen = [hit and b.group is not None for hit, b in zip(correct, self.ballots, strict=True)]
        method, whole = METHODS[self.selection.method], self.selection.n
        checks = sum(n.generated_tokens for n in self.tree.nodes if n.action is Action.CHECK)
        tokens = self.tree.generated_tokens - checks
        for n in budgets(whole) if method.is_sampled else [whole]:
            drawn = n if method.is_sampled else len(correct)
            shares = {
                name: expected_accuracy(selector, chosen, drawn, seed) if any(chosen) else 0.0
                for name, selector in self.selectors.items()
            }
            if not method.is_greedy:
                shares["pass"] = pass_at_k(len(correct), sum(correct), drawn)
            for name, share in shares.items():
                spent = tokens * n / whole + checks * (name == "mutual")
                yield {"selector": name, "n": n, "accuracy": share, "generated_tokens": spent}
