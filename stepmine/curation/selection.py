"""Running a recipe: the rows that it keeps, and the funnel of those that it drops."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import duckdb

from stepmine.curation.recipe import SEARCHED, Recipe
from stepmine.curation.views import Connection
from stepmine.schemas.errors import UsageError

_RULE = re.compile(r"THEN\s+'([^']+)'( *\|\|)?(?:[^\n]*?--(.*))?", re.IGNORECASE)


@dataclass(frozen=True)
class Drop:
    reason: str
    rows: int
    meaning: str
    """The comment that follows the rule in the recipe, if there is one."""


@dataclass(frozen=True)
class Funnel:
    """What became of a recipe's candidates. A row counts under the first rule that it failed."""

    candidates: int
    drops: tuple[Drop, ...]
    """The rules that dropped any rows, in the order in which they apply."""

    @property
    def kept(self) -> int:
        return self.candidates - sum(drop.rows for drop in self.drops)


def kept_query(candidates: str, fetch: str = "FROM kept") -> str:
    """A query for the candidates with no `drop_reason`, passed through a recipe's second query."""
    return (
        f"WITH kept AS (SELECT * EXCLUDE (drop_reason) FROM (\n{candidates}\n) "
        f"WHERE drop_reason IS NULL)\nFROM (\n{fetch}\n)"
    )


def columns_of(connection: Connection, recipe: Recipe) -> list[str]:
    """The names of the columns that a recipe returns. No row is read."""
    return connection.sql(kept_query(*_queries(connection, recipe))).columns


def select(connection: Connection, recipe: Recipe) -> tuple[str, Funnel]:
    """A query for the recipe's rows, valid until the next `select`, and its funnel."""
    candidates, *fetch = _queries(connection, recipe)
    if fetch:  # The candidates then have few columns, so storing them beats computing them twice.
        connection.execute(
            f"CREATE OR REPLACE TABLE internal.candidates AS FROM (\n{candidates}\n)"
        )
        candidates = "FROM internal.candidates"
    counts = connection.sql(
        f"SELECT drop_reason::VARCHAR, count(*) FROM (\n{candidates}\n) GROUP BY ALL"
    )
    return kept_query(candidates, *fetch), _funnel(dict(counts.fetchall()), recipe)


def _queries(connection: Connection, recipe: Recipe) -> list[str]:
    candidates, *fetch = queries = recipe.queries
    for query in queries:
        kinds = [statement.type for statement in connection.extract_statements(query)]
        if kinds != [duckdb.StatementType.SELECT]:
            raise UsageError(f"The recipe {recipe.name} may hold only SELECT queries.")
    if "drop_reason" not in connection.sql(candidates).columns:
        candidates = f"SELECT *, NULL AS drop_reason FROM (\n{candidates}\n)"
    return [candidates, *fetch]


def _funnel(counts: Mapping[str | None, int], recipe: Recipe) -> Funnel:
    """Order and explain the reasons by their `THEN 'reason'  -- Meaning.` in the SQL."""
    left = {reason: rows for reason, rows in counts.items() if reason is not None}
    drops = []
    for name, is_prefix, meaning in _RULE.findall(SEARCHED + recipe.source):
        for reason in sorted(left):
            if reason == name or (is_prefix and reason.startswith(name)):
                drops.append(Drop(reason, left.pop(reason), meaning.strip()))
    drops += [Drop(reason, rows, "") for reason, rows in sorted(left.items())]
    return Funnel(sum(counts.values()), tuple(drops))


def rule_meanings(recipe: Recipe) -> dict[str, str]:
    """The comment on each rule, by its reason or by how its reasons start."""
    return {name: meaning.strip() for name, _, meaning in _RULE.findall(SEARCHED + recipe.source)}
