"""Exporting a recipe's rows as a folder that a trainer loads."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from stepmine import __version__
from stepmine.curation.card import card
from stepmine.curation.catalog import VIEWS, open_catalog, query_errors
from stepmine.curation.dataset import SPLIT_RULE, Written, check_shape, write_splits
from stepmine.curation.examples import Shape
from stepmine.curation.forms import Askings, Form, find_askings
from stepmine.curation.lengths import Lengths, TokenCounts
from stepmine.curation.own_forms import OWN_LAYOUTS, choose_layout
from stepmine.curation.recipe import SEARCHED, Recipe, load_recipe
from stepmine.curation.scope import SOURCE_RUNS, only_run
from stepmine.curation.selection import Drop, Funnel, columns_of, select
from stepmine.curation.staging import CARD, MANIFEST, sha256, staged_export
from stepmine.curation.trainers import TRAINERS, check_format, companions, default_limit
from stepmine.curation.views import Connection
from stepmine.formats import FORMATS
from stepmine.formats.rstar import Rstar
from stepmine.schemas.errors import StepmineError, UsageError
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.store.manifests import read_manifests
from stepmine.store.models import OWN_NAME, model_folder
from stepmine.store.workspace import Workspace

_THREADS_PER_GB = 2


@dataclass(frozen=True)
class Export:
    out: str
    rows: Mapping[str, int]
    """By split. A split with no rows has no file, and is not here."""
    funnel: Funnel
    usage: str
    """How to train on it, as in the card. Empty for a plain format."""
    tokens: TokenCounts | None = None
    """Set if a tokenizer was named."""


class EmptyExport(StepmineError):
    """No row was left, and nothing was written."""

    def __init__(self, message: str, funnel: Funnel) -> None:
        super().__init__(message)
        self.funnel = funnel


def funnel(
    recipe: Location,
    *,
    workspace: Location = DEFAULT_WORKSPACE,
    round: int | None = None,
    parameters: Mapping[str, object] | None = None,
    memory_gb: float = 2,
    run: str | None = None,
) -> Funnel:
    """Count what each rule of a recipe would drop, and write nothing."""
    bound = load_recipe(recipe).bind(parameters or {})
    with _session(Workspace.open(workspace), bound, round, run, memory_gb) as connection:
        return select(connection, bound)[1]


def export(
    recipe: Location,
    *,
    format: str,
    out: Location,
    workspace: Location = DEFAULT_WORKSPACE,
    round: int | None = None,
    parameters: Mapping[str, object] | None = None,
    validation: float | None = None,
    overwrite: bool = False,
    memory_gb: float = 2,
    up_to_round: int | None = None,
    run: str | None = None,
    tokenizer: str | None = None,
    max_tokens: int | None = None,
) -> Export:
    """Write a packaged recipe's rows, or an SQL file's, with a card and a manifest.

    With `round`, the recipe sees that round alone; with `up_to_round`, none later; with `run`,
    that run alone. `validation` is the share of problems to hold out, by default 5%. DuckDB spills
    to the temporary folder beyond `memory_gb`. The same workspace and arguments give the same
    bytes. Raises EmptyExport, naming the rule, if no row is left.

    With a model's `tokenizer` the rows' tokens are counted, and `max_tokens` drops longer rows.
    """
    check_format(format)
    bound = load_recipe(recipe).bind(parameters or {})
    validation = bound.validation if validation is None else validation
    if not 0 <= validation < 1:
        raise UsageError(f"The validation share must be from 0 to under 1, not {validation}.")
    store = Workspace.open(workspace)
    lengths = _lengths(store, format, tokenizer, max_tokens)
    with _session(store, bound, round, run, memory_gb, up_to_round) as connection:
        shape = check_shape(bound.name, columns_of(connection, bound), format)
        with staged_export(out, overwrite=overwrite) as folder:
            query, counts = select(connection, bound)
            askings, form, layout = Askings(), Form.TUNED, None
            if shape and format in TRAINERS:
                askings = _askings(store, connection, query, shape)
                form, layout = choose_layout(format, shape, askings)
            usage = layout.usage if layout else ""
            written = write_splits(
                connection, query, format, shape, layout, askings, validation, folder, lengths
            )
            counts = _settle(counts, written, lengths)
            _refuse_empty(bound, counts, written)
            tokens = lengths.counts(default_limit(format, shape)) if lengths and shape else None
            lineage = _lineage(store, connection, written, round)
            _refuse_changed_formats(lineage["runs"], written)
            further = companions(format, layout, written.files) if layout else {}
            for name, text in further.items():
                (folder / name).write_text(text, "utf-8")
            formats = [each for _, each in sorted(written.formats.items())] or [Rstar()]
            manifest = {
                "stepmine_version": __version__,
                "format": format,
                "shape": shape,
                **({"prompt": formats[-1].tuned_prompt} if form is Form.TUNED else {"form": form}),
                "markers": list(dict.fromkeys(m for each in formats for m in each.markers)),
                "recipe": {
                    "name": bound.name,
                    "round": round,
                    "values": bound.values,
                    "source": bound.source,
                    "sql": [SEARCHED, *bound.queries],
                },
                "validation": {"share": validation, "rule": SPLIT_RULE.format(share=validation)},
                "splits": {
                    split: {"file": file, "rows": written.rows[split]}
                    for split, file in written.files.items()
                },
                "funnel": asdict(counts),
                **({"tokens": asdict(tokens) | {"max_tokens": max_tokens}} if tokens else {}),
                "lineage": lineage,
            }
            described = card(manifest, bound.summary, usage, written.json_schema)
            (folder / CARD).write_text(described, "utf-8")
            manifest["files"] = {path.name: _checksum(path) for path in sorted(folder.iterdir())}
            (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", "utf-8")
    return Export(os.fspath(out), dict(written.rows), counts, usage, tokens)


def _lengths(
    store: Workspace, format: str, tokenizer: str | None, max_tokens: int | None
) -> Lengths | None:
    if tokenizer is None:
        if max_tokens is not None:
            raise UsageError("--max-tokens needs --tokenizer MODEL, to count them with.")
        return None
    if format not in TRAINERS:
        raise UsageError(
            f"--tokenizer counts the text that a trainer reads, and the format {format} has only "
            f"the recipe's columns. Use one of {', '.join(TRAINERS)}."
        )
    own = model_folder(store, tokenizer)
    is_own = OWN_NAME.fullmatch(tokenizer) and os.path.isdir(own)
    return Lengths(own if is_own else tokenizer, max_tokens)


@contextmanager
def _session(
    store: Workspace,
    recipe: Recipe,
    round: int | None,
    run: str | None,
    memory_gb: float,
    up_to: int | None = None,
) -> Iterator[Connection]:
    if not 0.25 <= memory_gb <= 2**20:
        raise UsageError(f"The memory limit must be at least 0.25 GB, not {memory_gb}.")
    # These are large or of no use to most recipes, and only `solutions` is built on one.
    sql = " ".join(recipe.queries).lower()
    unread = {table for table in ("nodes", "states", "rejects") if table not in sql}
    unread -= {"nodes"} if "solutions" in sql else set()
    if run is not None and not re.search(r"\bsearched\s*\(|\b(sft|ppm)\b", sql):
        raise UsageError(
            f"The recipe {recipe.name} does not read `searched`, so --run cannot choose its rows."
        )
    with (
        open_catalog(store, round, up_to, VIEWS.keys() - unread) as connection,
        query_errors(f"The recipe {recipe.name}"),
    ):
        if round is not None and not connection.sql("FROM outcomes LIMIT 1").fetchall():
            known = sorted({manifest["round"] for manifest in read_manifests(store)} - {round})
            others = f"Name one of {', '.join(map(str, known))}, or make" if known else "Make"
            raise UsageError(f"Round {round} has no results. {others} it with `stepmine generate`.")
        if run is not None:
            only_run(connection, run)
        # Each thread needs memory of its own that cannot be spilled.
        threads = f"least(current_setting('threads'), {max(1, int(memory_gb * _THREADS_PER_GB))})"
        connection.execute(f"SET threads = {connection.sql(f'SELECT {threads}').fetchall()[0][0]}")
        connection.execute(f"SET memory_limit = '{memory_gb}GB'")
        yield connection


def _askings(store: Workspace, connection: Connection, query: str, shape: Shape) -> Askings:
    if shape not in OWN_LAYOUTS:
        return Askings()
    names_runs = shape is Shape.SOLUTIONS and {"round", "run"} <= {*connection.sql(query).columns}
    return find_askings(connection, query, read_manifests(store), names_runs)


def _settle(counts: Funnel, written: Written, lengths: Lengths | None) -> Funnel:
    """Add the rules that the export itself applies."""
    meaning = "An evaluation problem, a match of one, golds in conflict, or an unknown problem."
    drops = [Drop("not_trainable", written.untrainable, meaning)]
    if lengths:
        drops.append(Drop("too_many_tokens", lengths.dropped, f"Over --max-tokens {lengths.most}."))
    return replace(counts, drops=(*counts.drops, *(drop for drop in drops if drop.rows)))


def _refuse_empty(recipe: Recipe, counts: Funnel, written: Written) -> None:
    if written.rows["train"]:
        return
    if written.rows["validation"]:
        cause = "Each of its problems is in the validation split. Add --validation 0."
    elif counts.kept:
        cause = f"Its second query returned none of the {counts.kept:,} rows that the first kept."
    elif counts.drops:
        last = counts.drops[-1]
        cause = f"The rule {last.reason} dropped the last {last.rows:,}. {last.meaning}".strip()
        if named := [name for name in recipe.values if f"`{name}`" in last.meaning]:
            cause += f" It is {json.dumps(recipe.values[named[0]])}; change it with --set."
        if stale := next((d for d in counts.drops[:-1] if d.reason == "stale_labels"), None):
            cause += f" Before it, {stale.reason} dropped {stale.rows:,}. {stale.meaning}"
    else:
        cause = (
            "It had no candidates: no run has made the rows that it reads. Pairs need a problem "
            "with both correct and wrong answers, and an audit needs mutual reasoning with a "
            "discriminator. Look with `stepmine sql "
            '"SELECT run, status, difficulty, count(*) FROM outcomes GROUP BY ALL"`.'
        )
    raise EmptyExport(f"The recipe {recipe.name} leaves nothing to export. {cause}", counts)


def _refuse_changed_formats(runs: Sequence[Mapping[str, Any]], written: Written) -> None:
    """An edited format might give the examples another prompt than they were written after."""
    for run in runs:
        name, version = run["job"]["policy"]["format"], run.get("code", {}).get(FORMATS.key)
        if name in written.formats and FORMATS.find(name).version != version:
            raise UsageError(
                f"{name} has changed since it made {run['run']}. Restore {version} to export it."
            )


def _lineage(
    store: Workspace, connection: Connection, written: Written, round: int | None
) -> dict[str, Any]:
    names = written.runs or {run for _, run in connection.sql(SOURCE_RUNS).fetchall()}
    rounds = written.rounds or ({round} if round is not None else None)
    runs = [
        manifest
        for manifest in read_manifests(store)
        if manifest["run"] in names and (rounds is None or manifest["round"] in rounds)
    ]
    return {"workspace": store.uri(), "runs": runs, "sources": written.sources}


def _checksum(path: Path) -> dict[str, Any]:
    return {"bytes": path.stat().st_size, "sha256": sha256(path)}
