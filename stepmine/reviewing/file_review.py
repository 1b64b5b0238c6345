"""From a file's opinions on one problem to its rows of `opinions`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from stepmine.reviewing.opinion_files import Opinion, Unreadable
from stepmine.reviewing.steps import NO_ERROR, Review, scores_for
from stepmine.reviewing.tree_review import opinion_rows, path_md5
from stepmine.schemas.records import Action, Row, Status
from stepmine.schemas.review_tables import RIGHT

FILE = "file"
"""The `kind` of these opinions, and the `reviewer` of those that name none."""

Subject = tuple[int, int | None, int | None]
"""What a row of the file is about: a tree, and in it a solution or else one step."""


@dataclass
class FileReview:
    """A verdict replaces the same reviewer's earlier one on the same solution, and no other."""

    reviewer: str
    nodes: Sequence[Row]
    _new: dict[Subject, tuple[int, list[Row]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._by_key = {(node["tree"], node["node_id"]): node for node in self.nodes}

    def add(self, number: int, opinion: Opinion) -> None:
        """Raises Unreadable if the row does not fit the tree, or an earlier row of the file."""
        signed = {"tree": opinion.key.tree, "reviewer": self.reviewer, "kind": FILE}
        rows = [row | signed for row in self._rows(opinion)]
        first, known = self._new.setdefault(_subject(rows[0]), (number, rows))
        if [row["score"] for row in known] != [row["score"] for row in rows]:
            raise Unreadable(f"row {first} has another verdict on the same steps, and is taken")

    def merged(self, earlier: Sequence[Row]) -> list[Row]:
        kept = [row for row in earlier if _subject(row) not in self._new]
        new = [row for _, rows in self._new.values() for row in rows]
        return sorted(
            kept + new, key=lambda row: (row["tree"], row["asked_id"] or 0, row["node_id"])
        )

    def _rows(self, opinion: Opinion) -> list[Row]:
        path = self._path(opinion.key.tree, opinion.key.node_id)
        steps = [
            (node["node_id"], path_md5(each["text"] for each in path[:place]))
            for place, node in enumerate(path, 1)
            if node["action"] != Action.THINK
        ]
        if path[-1]["action"] == Action.THINK:
            raise Unreadable("its node is thinking, which gets no opinion")
        if opinion.score is not None:
            (row,) = opinion_rows(steps, len(steps) - 1, Review([opinion.score], opinion.reason))
            return [row | {"asked_id": None}]
        error = _error(opinion, [node["node_id"] for node in path], [key for key, _ in steps])
        return opinion_rows(steps, 0, Review(scores_for(len(steps), error), opinion.reason))

    def _path(self, tree: int, node_id: int) -> list[Row]:
        node = self._by_key.get((tree, node_id))
        if node is None or node["parent_id"] is None or node["status"] != Status.OK:
            raise Unreadable(f"tree {tree} of its problem has no step {node_id}")
        path = []
        while node["parent_id"] is not None:
            path.append(node)
            node = self._by_key[tree, node["parent_id"]]
        return path[::-1]


def _error(opinion: Opinion, path: Sequence[int], steps: Sequence[int]) -> int:
    """As an index of `steps`, which is `path` without thinking."""
    if NO_ERROR in (opinion.first_wrong_step, opinion.first_error):
        return NO_ERROR
    if (number := opinion.first_wrong_step) is not None:
        if number > len(steps):
            raise Unreadable(f"it names step {number}, and the solution has {len(steps)}")
        return number - 1
    assert opinion.first_error is not None
    if opinion.first_error >= len(path):
        raise Unreadable(
            f"its first_error is {opinion.first_error}, and the steps are 0 to {len(path) - 1}"
        )
    if path[opinion.first_error] not in steps:
        raise Unreadable("its first_error is thinking, which gets no opinion")
    return steps.index(path[opinion.first_error])


def _subject(row: Row) -> Subject:
    return row["tree"], row["asked_id"], None if row["asked_id"] else row["node_id"]


def contested_steps(opinions: Sequence[Row]) -> int:
    """How many steps are called right in one solution, and wrong in another that shares them."""
    right, wrong = (
        {(row["tree"], row["node_id"]) for row in opinions if (row["score"] >= RIGHT) == side}
        for side in (True, False)
    )
    return len(right & wrong)
