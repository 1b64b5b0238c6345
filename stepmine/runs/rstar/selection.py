"""Which lines' trees a round takes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from stepmine.curation.views import named_errors, open_problems
from stepmine.problems.candidate_buffer import CandidateBuffer
from stepmine.problems.rows import Reason
from stepmine.runs.rstar.files import TreeFile
from stepmine.runs.rstar.recorded import Recorded
from stepmine.schemas.problem_tables import TRAINABLE
from stepmine.schemas.records import Problem
from stepmine.store.workspace import Workspace

_REFUSALS: dict[str | None, str] = {
    Reason.CONFLICT: "its gold differs from another row's for the same question",
    Reason.CONTAMINATED: "it is an evaluation problem, or matches one",
    Reason.NO_ANSWER: "the workspace holds this problem without a gold",
}


class TreeSelection:
    """Sorts the lines of an import into added, present and skipped, once its problems are stored.

    `done` holds the ids of the problems that already have a tree in the round.
    """

    def __init__(self, store: Workspace, candidates: CandidateBuffer, done: set[str]) -> None:
        self.added = self.present = 0
        self.skipped = Counter[str]()
        self.examples: dict[str, str] = {}
        self._wanted: dict[str, dict[int, Problem]] = defaultdict(dict)

        stored = _stored_problems(store)
        places: dict[str, str] = {}
        for source, row, key, reason, detail in candidates.rows(
            "source", "row", "problem_id", "reason", "detail"
        ):
            place = f"{source} line {row}"
            if not reason:
                # The only sound rows that the problem store leaves out are contaminated ones.
                reason, question, golds = stored.get(key, (Reason.CONTAMINATED.value, "", []))
                detail = _REFUSALS.get(reason)
            if not reason and places.setdefault(key, place) != place:
                reason, detail = Reason.DUPLICATE.value, f"a second tree, after {places[key]}"
            if reason:
                self.skipped[reason] += 1
                self.examples.setdefault(reason, f"{place}: {detail}")
            elif key in done:
                self.present += 1
            else:
                self.added += 1
                self._wanted[source][row] = Problem(key, question, tuple(golds))

    def trees(self, files: Iterable[TreeFile]) -> Iterator[tuple[Problem, Recorded]]:
        for file in files:
            if wanted := self._wanted[file.source.name]:
                yield from ((wanted[row], root) for row, root in file.trees(set(wanted)))


@named_errors()
def _stored_problems(store: Workspace) -> dict[str, tuple[str | None, str, list[str]]]:
    """By problem id: the reason to refuse its tree or None, its question, and its golds."""
    query = f"""
        SELECT problem_id, question, answers, CASE
            WHEN gold_conflict IS NOT NULL THEN '{Reason.CONFLICT}'
            WHEN NOT ({TRAINABLE}) THEN '{Reason.CONTAMINATED}'
            WHEN answer IS NULL THEN '{Reason.NO_ANSWER}' END
        FROM problems
    """
    with open_problems(store) as connection:
        rows = connection.sql(query).fetchall()
    return {key: (reason, question, golds) for key, question, golds, reason in rows}
