"""The solutions of a finished tree, with their answers and scores, as selectors see them."""

from collections.abc import Sequence
from dataclasses import dataclass

from stepmine.search.answer_groups import AnswerGroups
from stepmine.search.tree import Node


@dataclass(frozen=True, slots=True)
class Ballot:
    end: Node
    group: int | None
    """Which answer it gives, if any."""
    confidence: float
    """That answer's share of all the ballots."""
    score: float | None = None
    agreed: bool | None = None


async def count_ballots(ends: Sequence[Node], answers: AnswerGroups) -> list[Ballot]:
    groups = [await answers.group(end.answer) for end in ends]
    shares = {group: groups.count(group) / len(groups) for group in set(groups) - {None}}
    return [
        Ballot(end, group, shares.get(group, 0.0)) for end, group in zip(ends, groups, strict=True)
    ]
