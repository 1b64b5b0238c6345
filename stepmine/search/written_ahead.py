"""Steps that a completion brought beyond its first, kept until the search comes to them.

Each is a sample of the policy after the step before it, and is already paid for.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from stepmine.schemas.records import Completion, Status
from stepmine.search.tree import Node

Pieces = Sequence[Completion]
"""One completion's steps. Each counts its own tokens, and those of all the steps after it."""


def shares(whole: Completion, pieces: Sequence[Completion]) -> list[int]:
    """A completion's tokens, shared among its pieces by length."""
    starts = [0, *accumulate(len(each.thinking) + len(each.text) + 1 for each in pieces)]
    return [b - a for a, b in pairwise(whole.generated_tokens * at // starts[-1] for at in starts)]


def counted(whole: Completion, pieces: Sequence[Completion]) -> Pieces:
    tokens = shares(whole, pieces)
    return [
        replace(each, generated_tokens=sum(tokens[index:]), endpoint=whole.endpoint)
        for index, each in enumerate(pieces)
    ]


class WrittenAhead:
    """A node counts the tokens of the steps that wait after it, so that a tree's total is true."""

    def __init__(self) -> None:
        self._unplaced: dict[Node, Pieces] = {}
        self._waiting: dict[Node, deque[tuple[Node, Pieces]]] = defaultdict(deque)

    def hold(self, node: Node, rest: Pieces) -> None:
        """Keep the steps after a candidate that is not yet in the tree."""
        if rest:
            self._unplaced[node] = rest

    def place(self, node: Node, kept: Node) -> None:
        """Have a stored candidate's steps wait under `kept`: itself, or the twin for it."""
        if (rest := self._unplaced.pop(node, None)) and kept.status is Status.OK:
            self._waiting[kept].append((node, rest))

    def take(self, parent: Node, most: int) -> list[Pieces]:
        waiting, taken = self._waiting[parent], list[Pieces]()
        while waiting and len(taken) < most:
            payer, rest = waiting.popleft()
            payer.generated_tokens -= rest[0].generated_tokens
            taken.append(rest)
        return taken

    def lengths(self, parent: Node) -> list[int]:
        """For each completion that waits under a node, how many steps it has left."""
        return [len(rest) for _, rest in self._waiting[parent]]
