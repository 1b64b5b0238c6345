"""Describe a workspace's rounds in one HTML file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from stepmine.curation.staging import staged_file
from stepmine.report.contents import MAX_TREES, gather
from stepmine.report.page import render
from stepmine.schemas.errors import UsageError
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.store.workspace import Workspace


@dataclass(frozen=True)
class Report:
    path: str
    rounds: tuple[int, ...]
    trees: int
    """How many the viewer holds, over all rounds."""
    bytes: int
    evaluations: int = 0
    consensus_rounds: int = 0
    imports: tuple[str, ...] = ()
    """The runs of imported solutions."""
    named_runs: tuple[str, ...] = ()


def write_report(
    *,
    workspace: Location = DEFAULT_WORKSPACE,
    out: Location = "report.html",
    round: int | None = None,
    problem_ids: str | Sequence[str] = (),
    trees: int | None = None,
) -> Report:
    """Write a report that needs no network. It replaces `out` whole, or not at all.

    Args:
        out: A path or an fsspec URI.
        round: Only this round, which is still compared with the one before it.
        problem_ids: Problems whose trees to show, each by the start of its id or by words of its
            question.
        trees: How many problems of each round to sample for the viewer, as far as their trees fit
            in the file. By default 24, or none if problems are named.
    """
    named = [problem_ids] if isinstance(problem_ids, str) else problem_ids
    if trees is None:
        trees = 0 if named else 24
    if not 0 <= trees <= MAX_TREES or len(named) > MAX_TREES:
        raise UsageError(
            f"A report takes from 0 to {MAX_TREES} sampled problems, and as many named ones. "
            "Query `nodes` with `stepmine sql` for more."
        )
    store = Workspace.open(workspace)
    with staged_file(out) as file:
        data = gather(store, round, named, trees)
        size = file.write_bytes(render(data).encode())
    rounds = data["rounds"]
    return Report(
        os.fspath(out),
        tuple(each["round"] for each in rounds),
        sum(len(each["trees"]) for each in (*rounds, *data["named"], *data["imports"])),
        size,
        len(data["evaluations"]),
        len(data["consensus"]),
        tuple(each["run"] for each in data["imports"]),
        tuple(each["run"] for each in data["named"]),
    )
