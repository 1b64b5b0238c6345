"""Recipes: SQL files that choose rows, and say of each row that they leave out why.

The first query returns the candidates, each with a `drop_reason` that is null if it is kept. An
optional second query reads those as `kept`, and fetches their bulky columns.
"""

import difflib
import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import PurePosixPath
from typing import Self

from stepmine.curation.parameters import TYPES, Parameter, Value, literal
from stepmine.schemas.errors import UsageError
from stepmine.schemas.locations import Location, resolve
from stepmine.schemas.problem_tables import TRAINABLE

_PACKAGE = files(__package__)
_DECLARATION = re.compile(r"^-- \$(\w+): *(\w+) *= *(.*)$", re.MULTILINE)
_NO_SPLIT = "-- No validation split."
_COMMENT = r"--[^\n]*|/\*.*?\*/"
_TOKEN = re.compile(
    rf"""{_COMMENT}|'[^']*'|"[^"]*"|\$(?P<tag>\w*)\$.*?\$(?P=tag)\$"""
    r"|\$(?P<parameter>\w+)|(?P<end>;)",
    re.DOTALL,
)

SEARCHED = (_PACKAGE / "searched.sql").read_text("utf-8").replace("$trainable", TRAINABLE)
"""The statement that defines the table macro which the packaged recipes share."""


@dataclass(frozen=True)
class Recipe:
    name: str
    source: str
    """The file's text."""
    parameters: Mapping[str, Parameter]
    values: Mapping[str, Value]

    @property
    def summary(self) -> str:
        """The first line, if it is a comment."""
        first = self.source.partition("\n")[0]
        return first[2:].strip() if first.startswith("--") and "$" not in first[:4] else ""

    @property
    def validation(self) -> float:
        """The share of problems that an export holds out by default."""
        return 0 if _NO_SPLIT in self.source.splitlines() else 0.05

    def bind(self, values: Mapping[str, object]) -> Self:
        """The same recipe with other values for some parameters."""
        for name in values.keys() - self.parameters.keys():
            raise UsageError(
                f"The recipe {self.name} has no parameter {name}."
                f"{nearest(name, self.parameters)} It has: {', '.join(self.parameters) or 'none'}."
            )
        read = {name: self.parameters[name].read(value) for name, value in values.items()}
        return replace(self, values={**self.values, **read})

    @property
    def queries(self) -> list[str]:
        """Its one or two queries, with the parameters' values filled in."""

        def fill(token: re.Match[str]) -> str:
            if not (name := token["parameter"]):
                return "\0" if token["end"] else token[0]
            if name not in self.values:
                raise UsageError(
                    f"The recipe {self.name} uses ${name} and does not declare it. "
                    f"Add a line such as: -- ${name}: int = 2  What it means."
                )
            return literal(self.values[name])

        parts = _TOKEN.sub(fill, self.source).split("\0")
        queries = [p.strip() for p in parts if re.sub(_COMMENT, "", p, flags=re.DOTALL).strip()]
        if len(queries) not in (1, 2):
            raise UsageError(
                f"The recipe {self.name} holds {len(queries)} statements. It must hold one query, "
                "or two of which the second reads the first's rows as `kept`."
            )
        return queries


def packaged_recipes() -> list[str]:
    names = (file.name for file in (_PACKAGE / "recipes").iterdir())
    return sorted(name.removesuffix(".sql") for name in names if name.endswith(".sql"))


def load_recipe(recipe: Location) -> Recipe:
    """A packaged recipe by its name, or the user's by its path or URI, with default values."""
    given = os.fspath(recipe)
    if given in (known := packaged_recipes()):
        return _parse(given, (_PACKAGE / "recipes" / f"{given}.sql").read_text("utf-8"))
    if "/" not in given and "." not in given and not os.path.isfile(given):
        raise UsageError(
            f"There is no recipe {given}.{nearest(given, known)} Name an SQL file, or one of "
            f"{', '.join(known)}."
        )
    return _parse(PurePosixPath(given).stem, read_sql(given))


def read_sql(location: Location) -> str:
    try:
        fs, path = resolve(location)
        return str(fs.cat_file(path).decode("utf-8-sig").replace("\r\n", "\n"))
    except (OSError, ImportError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read the SQL file {location}: {cause}") from error


def nearest(word: str, known: Iterable[str]) -> str:
    """A sentence, with a space before it, that suggests a known word; or nothing."""
    return "".join(f" Did you mean {m}?" for m in difflib.get_close_matches(word, list(known), 1))


def _parse(name: str, source: str) -> Recipe:
    parameters = {}
    for line in _DECLARATION.finditer(source):
        key, kind, rest = line.groups()
        try:
            default, end = json.JSONDecoder().raw_decode(rest)
        except ValueError:
            end = 0
        if not end or kind not in TYPES:
            raise UsageError(
                f"The recipe {name} has a bad line: {line[0]}\nWrite `-- $NAME: TYPE = DEFAULT  "
                f"Meaning.`, with the default as JSON and one of the types {', '.join(TYPES)}."
            )
        parameters[key] = Parameter(key, kind, default)
    defaults = {key: parameter.default for key, parameter in parameters.items()}
    return Recipe(name, source, parameters, {}).bind(defaults)
