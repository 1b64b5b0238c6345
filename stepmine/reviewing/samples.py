"""A random sample of a recipe's rows. It is stored, so that its answers cannot change it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from stepmine.curation.recipe import Recipe
from stepmine.curation.views import Connection, quote
from stepmine.reviewing.claims import claims_query
from stepmine.reviewing.steps import NO_ERROR
from stepmine.schemas.errors import UsageError
from stepmine.schemas.identity import digest
from stepmine.schemas.records import Action, Row
from stepmine.store.workspace import Workspace

_DRAW = """
CREATE OR REPLACE TEMP TABLE drawn AS
SELECT *, count(*) OVER () AS population FROM ({claims})
ORDER BY md5(concat_ws('/', {seed}, problem_id, tree, claims[1].node_id, claims[-1].node_id)),
    claims LIMIT {size}
"""
_NODES = """
SELECT problem_id, tree, node_id, parent_id, action
FROM nodes SEMI JOIN drawn USING (problem_id, tree) WHERE run = {run}
"""


@dataclass(frozen=True)
class Claim:
    """What a row says of one solution, or of its beginning."""

    steps: Sequence[int]
    """Their nodes, without thinking."""
    right: int
    """How many of the first are right."""
    wrong_by: int | None
    """The index of the step at or before which there is an error, if there is one."""

    def calls_wrong_right(self, first_error: int) -> bool:
        return NO_ERROR < first_error < self.right

    def calls_right_wrong(self, first_error: int) -> bool:
        return self.wrong_by is not None and not NO_ERROR < first_error <= self.wrong_by


@dataclass(frozen=True)
class SampledRow:
    keys: Row
    """`problem_id`, `tree`, and `leaf_id` or the keys of a pair."""
    claims: Sequence[Claim]


@dataclass(frozen=True)
class Sample:
    name: str
    round: int
    run: str
    recipe: str
    parameters: Mapping[str, Any]
    """Those that differ from the recipe's defaults."""
    seed: int
    population: int
    """How many rows the recipe kept when the sample was drawn."""
    rows: Sequence[SampledRow]

    @classmethod
    def draw(
        cls, connection: Connection, round: int, run: str, recipe: Recipe, size: int, seed: int
    ) -> Self:
        claims = claims_query(connection, recipe, run)
        connection.execute(_DRAW.format(claims=claims, seed=seed, size=size))
        drawn = connection.sql("FROM drawn").to_arrow_table().to_pylist()
        if not drawn:
            raise UsageError(
                f"The recipe {recipe.name} keeps no row of {run} that could be audited. See why "
                f"with `stepmine export {recipe.name} --run {run} --dry-run`."
            )
        nodes = connection.sql(_NODES.format(run=quote(run))).fetchall()
        parents = {(*key,): (parent, action) for *key, parent, action in nodes}
        changed = {k: v for k, v in recipe.values.items() if v != recipe.parameters[k].default}
        name, population = sample_name(recipe, size, seed), drawn[0]["population"]
        rows = [_row(row, parents) for row in drawn]
        return cls(name, round, run, recipe.name, changed, seed, population, rows)

    def save(self, workspace: Workspace) -> None:
        workspace.write_json(f"{_folder(self.round, self.run)}/{self.name}.json", asdict(self))

    @classmethod
    def stored(cls, workspace: Workspace, round: int, run: str) -> Iterator[Self]:
        for record in workspace.read_json(list(workspace.sizes(_folder(round, run)))).values():
            rows = [
                SampledRow(row["keys"], [Claim(**claim) for claim in row["claims"]])
                for row in record["rows"]
            ]
            yield cls(**record | {"rows": rows})


def sample_name(recipe: Recipe, size: int, seed: int) -> str:
    return f"{recipe.name}-{digest([recipe.queries, size, seed])}"


def _folder(round: int, run: str) -> str:
    return f"audits/round={round}/{run}"


def _row(row: Row, parents: Mapping[tuple[Any, ...], tuple[int, str]]) -> SampledRow:
    def claim(node_id: int, right_steps: int | None, has_error: bool, **_: object) -> Claim:
        path = []
        while node_id:
            parent, action = parents[row["problem_id"], row["tree"], node_id]
            path.append((node_id, action))
            node_id = parent
        path.reverse()
        steps = [node for node, action in path if action != Action.THINK]
        right = sum(action != Action.THINK for _, action in path[:right_steps])
        wrong_by = right if row["is_located"] else len(steps) - 1
        return Claim(steps, right, wrong_by if has_error else None)

    keys = {key: row[key] for key in row if key not in ("claims", "is_located", "population")}
    return SampledRow(keys, [claim(**each) for each in row["claims"]])
