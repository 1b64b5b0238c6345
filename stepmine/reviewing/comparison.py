"""Rollouts, reviews and a baseline against given first errors, all on the same solutions."""

from collections.abc import Sequence
from dataclasses import dataclass

from stepmine.curation.views import Connection, quote
from stepmine.reviewing.accuracy import Accuracy, accuracy

BASELINE, ROLLOUTS = "middle step", "rollouts"

# Thinking can only be the first node. Of two middle steps the baseline blames the earlier.
_GIVEN = """
SELECT problem_id, tree, leaf_id, given_first_error,
    CASE WHEN t.verdict = 'correct' THEN -1 ELSE (len(node_ids) - 1 + thinks) // 2 END AS middle
FROM recordings JOIN trajectories t USING (round, run, problem_id, tree, leaf_id)
JOIN (SELECT run, problem_id, tree, node_id, (action = 'think')::INTEGER AS thinks FROM nodes) n
    USING (run, problem_id, tree)
WHERE run = {run} AND given_first_error IS NOT NULL AND n.node_id = node_ids[1]
"""
_COUNT = "SELECT count(given_first_error) FROM recordings WHERE run = {run}"
_ROLLOUTS = """
SELECT problem_id, tree, leaf_id, first_error, generated_tokens, prompt_tokens
FROM first_errors WHERE run = {run}
"""
_REVIEWERS = """
SELECT run, any_value(reviewer) FROM opinions
WHERE source_run = {run} AND NOT starts_with(run, 'pilot-') GROUP BY ALL ORDER BY run
"""
# A request's tokens go to the solution that it showed.
_REVIEWS = """
SELECT problem_id, tree, leaf_id, first_error, generated_tokens, prompt_tokens
FROM (FROM reviewed WHERE review_run = {review_run} AND first_error IS NOT NULL)
FULL JOIN (
    SELECT problem_id, tree, asked_id AS leaf_id, sum(generated_tokens) AS generated_tokens,
        sum(prompt_tokens) AS prompt_tokens
    FROM internal.current_opinions WHERE run = {review_run} GROUP BY ALL
) USING (problem_id, tree, leaf_id)
"""

_Key = tuple[str, int, int]


@dataclass(frozen=True)
class Agreement:
    """Labels where the rollouts and one review agree. Those tend to be the easier solutions."""

    both: Accuracy
    """Its tokens are those of both methods on all of the compared solutions."""
    baseline: Accuracy
    """On the same solutions."""


@dataclass(frozen=True)
class Comparison:
    given: int
    """How many solutions have a given first error."""
    compared: int
    """How many of them every method has looked at."""
    faulty: int
    methods: Sequence[Accuracy]
    """The baseline, the rollouts, and then each review."""
    agreements: Sequence[Agreement]


@dataclass(frozen=True)
class _Given:
    key: _Key
    first_error: int
    middle: int
    """What the baseline says."""


@dataclass(frozen=True)
class _Method:
    name: str
    found: dict[_Key, tuple[int | None, int | None, int | None]]
    """For each solution that it looked at: the first error, generated tokens and prompt tokens."""

    def answer(self, solution: _Given) -> int | None:
        return self.found[solution.key][0]

    def tokens(self, given: Sequence[_Given]) -> list[int | None]:
        """Generated, and in prompts. Equal solutions were paid for once."""
        spent = ([self.found[key][i] for key in {row.key for row in given}] for i in (1, 2))
        return [None if set(own) == {None} else sum(filter(None, own)) for own in spent]

    def accuracy(self, name: str, given: Sequence[_Given], tokens: list[int | None]) -> Accuracy:
        truths = [row.first_error for row in given]
        return accuracy(name, truths, list(map(self.answer, given)), *tokens)


def compare(connection: Connection, run: str, reviewers: Sequence[str]) -> Comparison | None:
    """None if the run has no given first errors. With `reviewers`, other reviews are left out."""
    if not (total := connection.sql(_COUNT.format(run=quote(run))).fetchall()[0][0]):
        return None
    rows = connection.sql(_GIVEN.format(run=quote(run))).fetchall()
    given = [_Given((a, b, c), truth, middle) for a, b, c, truth, middle in rows]
    rollouts = _method(connection, ROLLOUTS, _ROLLOUTS.format(run=quote(run)))
    reviews = _reviews(connection, run, reviewers)
    methods = [each for each in (rollouts, *reviews) if each.found]
    common = [row for row in given if all(row.key in each.found for each in methods)]
    scores = (each.accuracy(each.name, common, each.tokens(common)) for each in methods)
    return Comparison(
        given=total,
        compared=len(common),
        faulty=sum(row.first_error >= 0 for row in common),
        methods=[_baseline(common), *scores],
        agreements=[_agreement(common, rollouts, each) for each in reviews if rollouts.found],
    )


def _baseline(given: Sequence[_Given]) -> Accuracy:
    return accuracy(BASELINE, [row.first_error for row in given], [row.middle for row in given])


def _agreement(given: Sequence[_Given], rollouts: _Method, review: _Method) -> Agreement:
    agreed = [row for row in given if rollouts.answer(row) == review.answer(row) is not None]
    spent = zip(rollouts.tokens(given), review.tokens(given), strict=True)
    tokens = [None if a is None or b is None else a + b for a, b in spent]
    both = review.accuracy(f"{ROLLOUTS} and {review.name}", agreed, tokens)
    return Agreement(both, _baseline(agreed))


def _reviews(connection: Connection, run: str, reviewers: Sequence[str]) -> list[_Method]:
    """Each goes by its reviewer, or by its run where a reviewer has several."""
    runs = connection.sql(_REVIEWERS.format(run=quote(run))).fetchall()
    runs = [each for each in runs if not reviewers or set(each) & set(reviewers)]
    names = [reviewer for _, reviewer in runs]
    methods = (
        _method(
            connection,
            f"review by {reviewer}" if names.count(reviewer) == 1 else review_run,
            _REVIEWS.format(review_run=quote(review_run)),
        )
        for review_run, reviewer in runs
    )
    return [each for each in methods if each.found]


def _method(connection: Connection, name: str, query: str) -> _Method:
    rows = connection.sql(query).fetchall()
    return _Method(name, {(a, b, c): (error, *spent) for a, b, c, error, *spent in rows})
