"""`audit`: how right a run's labels are."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from stepmine.curation.catalog import open_catalog, query_errors
from stepmine.curation.recipe import load_recipe
from stepmine.curation.staging import staged_file
from stepmine.curation.views import Connection
from stepmine.formats import FORMATS
from stepmine.reviewing.comparison import Comparison, compare
from stepmine.reviewing.samples import Sample, sample_name
from stepmine.reviewing.sheet import sheet_rows, write_sheet
from stepmine.reviewing.soundness import Soundness, soundness
from stepmine.runs.notes import Source
from stepmine.schemas.errors import UsageError
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location, resolve
from stepmine.store.workspace import Workspace

SIZE, MOST_ROWS = 100, 10_000
_REVIEWERS = """
SELECT DISTINCT unnest([reviewer, run]) FROM opinions
WHERE source_run = $1 AND NOT starts_with(run, 'pilot-') ORDER BY ALL
"""


@dataclass(frozen=True)
class Audit:
    run: str
    comparison: Comparison | None
    """Against given first errors, if the run has any."""
    samples: Sequence[Soundness]
    """The sample that was asked for; or else every one that was drawn from the run."""
    written: str | None = None
    """The file to fill in, if this call wrote one."""
    solutions: int = 0
    """How many rows that file has."""


def audit(
    *,
    run: str,
    workspace: Location = DEFAULT_WORKSPACE,
    round: int | None = None,
    recipe: Location | None = None,
    parameters: Mapping[str, object] | None = None,
    size: int | None = None,
    seed: int | None = None,
    out: Location | None = None,
    reviewers: Sequence[str] = (),
) -> Audit:
    """Measure a run's labels against its given first errors, and by the samples drawn from it.

    If it has neither, or any of `recipe` to `out` is given, a random sample of `size` rows of the
    recipe is drawn and written to `out`, to be filled in and passed to `review`. The same arguments
    always mean the same sample, and no file is overwritten.
    """
    if size is not None and not 1 <= size <= MOST_ROWS:
        raise UsageError(f"A sample has from 1 to {MOST_ROWS:,} rows, not {size}.")
    store = Workspace.open(workspace)
    source = _source(store, run, round)
    samples = list(Sample.stored(store, source.round, run))
    is_asked = bool(recipe or parameters or size or out) or seed is not None
    with open_catalog(store, source.round) as connection, query_errors("The audit"):
        _check_reviewers(connection, run, reviewers)
        comparison = None if is_asked else compare(connection, run, reviewers)
        if not is_asked and (comparison or samples):
            return Audit(run, comparison, [soundness(connection, s, reviewers) for s in samples])

        bound = load_recipe(recipe or "sft").bind(parameters or {})
        drawing = bound, size or SIZE, seed or 0
        known = next((each for each in samples if each.name == sample_name(*drawing)), None)
        sample = known or Sample.draw(connection, source.round, run, *drawing)
        result = soundness(connection, sample, reviewers)
        file = os.fspath(out or f"audit-{run}-{sample.name}.csv")
        fs, path = resolve(file)
        if known and (fs.exists(path) or not (out or result.count(None))):
            return Audit(run, None, [result])
        if fs.isfile(path):
            raise UsageError(f"{file} exists, and may hold answers. Name another file with --out.")
        format = FORMATS.find(source.settings["policy"]["format"]).create()
        rows = list(sheet_rows(connection, sample, format))
        with staged_file(file) as staged:
            write_sheet(rows, staged, PurePosixPath(path).suffix.lower())
        if not known:
            sample.save(store)
        return Audit(run, None, [result], file, len(rows))


def _source(store: Workspace, run: str, round: int | None) -> Source:
    sources = Source.named(store, run)
    chosen = [each for each in sources if round in (None, each.round)]
    if len(chosen) != 1:
        rounds = " and ".join(str(each.round) for each in sources)
        raise UsageError(f"There is a run {run} in round {rounds}. Choose with --round N.")
    return chosen[0]


def _check_reviewers(connection: Connection, run: str, reviewers: Sequence[str]) -> None:
    if not reviewers:
        return
    known = [name for (name,) in connection.sql(_REVIEWERS, params=[run]).fetchall()]
    for name in set(reviewers).difference(known):
        raise UsageError(
            f"{name} has not reviewed {run}. These have: {', '.join(known) or 'none'}."
        )
