"""One problem's stored trajectories, as rows of `bisections`."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from stepmine.labeling.bisection import Bisection, Complete, Finding, Path, Reason
from stepmine.labeling.completer import graft
from stepmine.schemas.label_spec import LabelSpec
from stepmine.schemas.records import Action, Row, Verdict
from stepmine.search.tree import Tree

_COUNTS = ("successes", "failures", "unusable")
_TOKENS = ("generated_tokens", "prompt_tokens")
_BASIS = ("tree", "leaf_id", "text_md5", "verdict")
_IS_RIGHT = {Verdict.CORRECT: True, Verdict.WRONG: False, Verdict.NO_ANSWER: None}


@dataclass(frozen=True)
class _Solution:
    basis: Row
    """What its label rests on."""
    path: Path
    earlier: Row
    """Its row from an earlier call, if that still holds."""


class FirstErrors:
    """The solutions of all the problem's trees are copied into one, from which completions grow."""

    def __init__(
        self, trees: Sequence[Tree], trajectories: Sequence[Row], earlier: Sequence[Row]
    ) -> None:
        """`earlier` are rows that were made against the same golds. Their evidence is kept."""
        self.tree = Tree(trees[0].question, trees[0].passages)
        self._solutions: list[_Solution] = []
        self._is_right: dict[Path, bool | None] = {}
        before = {tuple(row[key] for key in _BASIS): row for row in earlier}
        for row in trajectories:
            stored, digest = trees[row["tree"]], hashlib.md5(row["text"].encode()).hexdigest()
            basis = row["tree"], row["leaf_id"], digest, row["verdict"]
            path: Path = ()
            # An answer that is right by chance does not show that its steps are sound.
            if row["verdict"] in _IS_RIGHT and "fluke" not in row["flags"]:
                path = graft(self.tree, stored.path(stored.nodes[row["leaf_id"]]))
                self._is_right[path] = _IS_RIGHT[row["verdict"]]
            named = dict(zip(_BASIS, basis, strict=True))
            self._solutions.append(_Solution(named, path, before.get(basis, {})))

    async def find(self, complete: Complete, spec: LabelSpec) -> list[Row]:
        findings: Mapping[Path, Finding] = {}
        bisection = None
        if not all(self._is_right.values()):
            bisection = Bisection(self._is_right, spec)
            for each in self._solutions:
                if each.path and each.earlier.get("successes"):
                    bisection.spent[each.path] += each.earlier["completions"]
                    for name in _COUNTS:
                        getattr(bisection, name)[list(each.path[:-1])] = each.earlier[name]
            findings = await bisection.run(complete)
        rows = [each.basis | self._label(each, findings) for each in self._solutions]
        for row, each in zip(rows, self._solutions, strict=True):
            row["completions"] = 0.0
            if bisection and each.path in findings:
                twins = sum(other.path == each.path for other in self._solutions)
                row["completions"] = bisection.spent[each.path] / twins
                for name in _COUNTS:
                    row[name] = getattr(bisection, name)[list(each.path[:-1])].tolist()
        return rows

    def _label(self, solution: _Solution, findings: Mapping[Path, Finding]) -> Row:
        verdict = solution.basis["verdict"]
        if verdict == Verdict.CORRECT:
            return {"first_error": -1, "reason": Reason.CORRECT}
        found = findings.get(solution.path, Finding(Reason.NOT_GRADED))
        if found.suspect is not None:
            step = self.tree.nodes[solution.path[found.suspect + 1]]
            is_sure = found.reason is Reason.FOUND
            if step.action is Action.THINK:
                found = Finding(Reason.IN_THINKING if is_sure else found.reason)
            elif step.terminal and verdict == Verdict.NO_ANSWER:  # It may be right in words.
                found = Finding(Reason.NOT_GRADED if is_sure else found.reason)
        first_error = found.suspect if found.reason is Reason.FOUND else None
        return {"first_error": first_error} | vars(found)


def share_tokens(rows: Sequence[Row], totals: Mapping[str, int]) -> None:
    """Give each row whole tokens, by its share of the completions, so that they sum to `totals`."""
    marks = [0.0, *accumulate(row["completions"] for row in rows)]
    for name in _TOKENS:
        cuts = [round(totals[name] * mark / (marks[-1] or 1)) for mark in marks]
        for row, (start, end) in zip(rows, pairwise(cuts), strict=True):
            row[name] = end - start
