"""Whether two correct programs compute the same thing, and not only the same answer.

Both are run again with the question's numbers changed. Two that are right by coincidence seldom
stay together. Two sound ones may part, as when one writes half as `* 0.5`, so that shows little.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from stepmine.concurrency import together
from stepmine.schemas.protocols import Sandbox
from stepmine.schemas.records import Status, Verdict
from stepmine.search.evidence import undisputed
from stepmine.search.outputs import printed_values
from stepmine.search.programs import replayed
from stepmine.search.tree import Node, Tree
from stepmine.search.variants import VARIANTS, changed_numbers, with_numbers
from stepmine.search.working import Working

_MOST_PROGRAMS = 16
"""Of one problem's correct programs, no more than these are run again."""
_NO_VALUES = {"None", "nan", "True", "False"}
"""Programs may agree on these by failing alike, or by chance."""
_FRACTION = re.compile(r"Fraction\((-?\d+), (\d+)\)")

Result = tuple[str, ...]


@dataclass(frozen=True)
class _Program:
    leaf: Node
    steps: tuple[Node, ...]
    """Those with code, up to the one that printed the answer."""
    working: Working

    @classmethod
    def of(cls, tree: Tree, leaf: Node) -> "_Program | None":
        working = Working.of(tree, leaf)
        if working.result is None or not working.used:
            return None
        return cls(leaf, tuple(step for step in tree.path(working.result) if step.code), working)

    def result(self, output: str) -> Result:
        """The part of an output that stands where the answer stood."""
        before, now = printed_values(self.steps[-1].stdout), printed_values(output)
        if self.leaf.printed_as in before and len(now) == len(before):
            now = (now[max(i for i, each in enumerate(before) if each == self.leaf.printed_as)],)
        return () if _NO_VALUES.intersection(now) else tuple(map(_normal, now))


class Corroborator:
    """It serves one problem, and runs no program twice."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._results: dict[tuple[Node, int], Result] = {}

    async def __call__(self, trees: Sequence[Tree]) -> set[Node]:
        """The correct answers whose programs agree on every variant, two of them independent."""
        found = (_Program.of(t, leaf) for t in trees for leaf in undisputed(t, Verdict.CORRECT))
        groups = [list(filter(None, found))[:_MOST_PROGRAMS]]
        for variant in range(VARIANTS):
            parts = defaultdict(list)
            for index, group in enumerate(filter(_has_witnesses, groups)):
                results = await together(self._run(p, trees[0].question, variant) for p in group)
                for program, result in zip(group, results, strict=True):
                    if result:
                        parts[index, result].append(program)
            groups = list(parts.values())
        return {
            program.leaf
            for group in filter(_has_witnesses, groups)
            for program in group
            if self._responds(program)
        }

    def _responds(self, program: _Program) -> bool:
        """Two programs that ignore the question's numbers agree, and show nothing."""
        return len({self._results[program.leaf, variant] for variant in range(VARIANTS)}) > 1

    async def _run(self, program: _Program, question: str, variant: int) -> Result:
        """Empty if it fails."""
        if (key := (program.leaf, variant)) not in self._results:
            changes = changed_numbers(question, variant)
            steps = (
                replace(node, step=replace(node.step, code=with_numbers(node.code, changes)))
                for node in program.steps
                if node.step
            )
            run = await self._sandbox.run([replayed(step) for step in steps])
            self._results[key] = program.result(run.stdout) if run.status is Status.OK else ()
        return self._results[key]


async def corroborated(trees: Sequence[Tree], sandbox: Sandbox | None) -> set[Node]:
    """Among all of one problem's trees. Without a sandbox nothing can be shown."""
    return await Corroborator(sandbox)(trees) if sandbox else set()


def _has_witnesses(group: Sequence[_Program]) -> bool:
    pairs = combinations((program.working for program in group), 2)
    return any(first.is_independent_of(second) for first, second in pairs)


def _normal(value: str) -> str:
    """One spelling for `8`, `8.0` and `16/2`."""
    top, _, below = _FRACTION.sub(r"\1/\2", value).replace(",", "").partition("/")
    try:
        return f"{float(top) / float(below or 1) + 0.0:.9g}"
    except (ValueError, ZeroDivisionError):
        return "".join(value.split())
