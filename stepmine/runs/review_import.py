"""Storing a file's opinions: one run for each reviewer and each run that they speak of."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial

from more_itertools import chunked

from stepmine.problems.sources import Source as File
from stepmine.reviewing.file_review import FILE, FileReview, contested_steps
from stepmine.reviewing.opinion_files import Key, Opinion, Unreadable, read_opinions
from stepmine.runs import manifest
from stepmine.runs.adopt import adopt
from stepmine.runs.launch import later_than, run_attempts
from stepmine.runs.notes import Source, note_rows
from stepmine.schemas.errors import UsageError
from stepmine.schemas.identity import digest
from stepmine.schemas.records import Problem
from stepmine.store.attempts import commit, concatenate, to_tables
from stepmine.store.parts import Tables
from stepmine.store.run_states import note_size
from stepmine.store.stored_trees import StoredRun
from stepmine.store.sweep import sweep
from stepmine.store.workspace import Workspace

_COMMIT_PROBLEMS = 1024

_ByProblem = Mapping[str, list[tuple[int, Opinion]]]


@dataclass
class FileSummary:
    """What became of a file's rows."""

    file: str
    taken: int = 0
    blank: int = 0
    refused: list[tuple[int, str]] = field(default_factory=list)
    """Each row's number, and why."""
    changed_problems: int = 0
    """It is 0 if all that was taken had been imported before."""
    contested_steps: int = 0
    """Called right in one solution, and wrong in another. They count as wrong."""
    source_runs: list[str] = field(default_factory=list)


def import_opinions(store: Workspace, file: File, run: str | None, reviewer: str) -> FileSummary:
    """`run` and `reviewer` are for rows that name none."""
    summary, sources = FileSummary(file.name), _Sources(store)
    groups: dict[tuple[int, str, str], dict[str, list[tuple[int, Opinion]]]] = defaultdict(dict)
    for number, opinion in read_opinions(file):
        try:
            if isinstance(opinion, Unreadable):
                raise opinion
            if opinion is None:
                summary.blank += 1
                continue
            source = sources.find(opinion.key, run)
            group = groups[source.round, source.run, opinion.reviewer or reviewer]
            group.setdefault(opinion.key.problem_id, []).append((number, opinion))
        except Unreadable as fault:
            summary.refused.append((number, str(fault)))
    for (its_round, its_run, name), opinions in groups.items():
        _store(store, sources.in_round(its_run)[its_round], name, opinions, summary)
    summary.source_runs = sorted({run for _, run, _ in groups})
    summary.refused.sort()
    return summary


class _Sources:
    def __init__(self, store: Workspace) -> None:
        self.in_round = cache(partial(self._named, store))

    @staticmethod
    def _named(store: Workspace, run: str) -> dict[int, Source]:
        try:
            return {each.round: each for each in Source.named(store, run)}
        except UsageError:
            return {}

    def find(self, key: Key, run: str | None) -> Source:
        if not (run := key.run or run):
            raise Unreadable("it names no run; add the column run, or give --run")
        sources, round = self.in_round(run), key.round
        if round is None and len(sources) > 1:
            raise Unreadable(f"several rounds have a run {run}; add the column round")
        if source := sources.get(round or min(sources, default=0)):
            return source
        raise Unreadable(f"{f'round {round}' if round else 'the workspace'} has no trees in {run}")


def _store(
    store: Workspace, source: Source, reviewer: str, opinions: _ByProblem, summary: FileSummary
) -> None:
    run = _run_name(source, reviewer)
    adopt(store, source.round)
    changed = _changed_problems(store, source, run, reviewer, opinions, summary)
    for batch in chunked(changed, _COMMIT_PROBLEMS):
        settings = {"round": source.round, "task": source.settings["task"]}
        settings["policy"] = {"model": reviewer, "format": source.settings["policy"]["format"]}
        described = manifest.new_manifest("review", run, settings) | {"source_run": source.run}
        manifest.claim(store, described, is_unused=False)
        stamp = later_than(run_attempts(store, source.round, run))
        commit(store, source.round, concatenate(batch), regrade=stamp)
        summary.changed_problems += len(batch)
    if done := StoredRun(store, source.round, run).problems:
        note_size(store, source.round, run, len(done))
        sweep(store, source.round)


def _changed_problems(
    store: Workspace,
    source: Source,
    run: str,
    reviewer: str,
    opinions: _ByProblem,
    summary: FileSummary,
) -> Iterator[Tables]:
    trees, own = (StoredRun(store, source.round, name) for name in (source.run, run))
    for key in opinions.keys() - trees.problems:
        why = f"{source.run} has no problem {key[:40]}"
        summary.refused += [(number, why) for number, _ in opinions[key]]
    for key in filter(opinions.__contains__, trees.problems):
        stored = trees.rows(key)
        review = FileReview(reviewer, stored["nodes"])
        for number, opinion in opinions[key]:
            try:
                review.add(number, opinion)
                summary.taken += 1
            except Unreadable as fault:
                summary.refused.append((number, str(fault)))
        earlier = own.rows(key)["opinions"] if key in own.problems else []
        notes = review.merged(earlier)
        summary.contested_steps += contested_steps(notes)
        problem = Problem(key, "", tuple(stored["outcomes"][0]["graded_against"] or ()))
        tables = to_tables(
            note_rows(
                run, source.run, problem, "opinions", notes, prompt_tokens=0, generated_tokens=0
            )
        )
        if tables["opinions"].to_pylist() != earlier:
            yield tables


def _run_name(source: Source, reviewer: str) -> str:
    """The hash tells apart names that a file system would not."""
    name = re.sub(r"[^a-z0-9]+", "-", reviewer.lower())[:40].strip("-")
    own = (
        ""
        if reviewer == FILE
        else f"-{name}"
        if name == reviewer
        else f"-{name}-{digest(reviewer)}"
    )
    return f"review-{source.run}-{FILE}{own}"
