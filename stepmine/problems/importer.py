"""One import from start to end: read the files, commit their rows, and report on them."""

import logging
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from stepmine.problems.candidate_buffer import CandidateBuffer, tuples
from stepmine.problems.candidates import Candidate, ProblemFile, open_problem_file
from stepmine.problems.cells import AnswerKind
from stepmine.problems.contamination import HeldOutQuestion
from stepmine.problems.merge import Merge, RowCounts, commit_candidates
from stepmine.problems.read_options import Flags, ReadOptions
from stepmine.problems.remembered_flags import options_for, recall, remember
from stepmine.problems.sources import Source
from stepmine.schemas.errors import UsageError
from stepmine.schemas.locations import Location
from stepmine.schemas.protocols import Task
from stepmine.schemas.records import Problem
from stepmine.store.problem_store import latest_snapshot
from stepmine.store.workspace import Workspace

_log = logging.getLogger(__name__)
_PROGRESS_SECONDS = 10
DRY_RUN_ROWS = 1000
_PREVIEWED = 3


@dataclass(frozen=True)
class FileReport:
    """What was detected in one file, and what became of its rows."""

    source: str
    format: str
    question_column: str
    answer_column: str | None
    """None with `no_answers`."""
    answer_in_solution: bool
    """Whether the answer column holds worked solutions, out of which the golds were taken."""
    problem_set: str
    added: int
    present: int
    """Rows that an earlier import of this file made into problems."""
    rejected: Mapping[str, int]
    """Rows by reason."""
    examples: Mapping[str, str]
    """For each reason, its first row and the particulars."""
    notes: tuple[str, ...] = ()
    """Which readings were taken and which columns left out, with the flags that change that."""
    preview: tuple[Problem, ...] = ()
    """In a dry run, its first problems as they would be stored."""

    @property
    def rows(self) -> int:
        return self.added + self.present + sum(self.rejected.values())


@dataclass(frozen=True)
class ImportReport:
    workspace: str
    role: str
    files: tuple[FileReport, ...]
    golds_updated: int
    golds_in_doubt: int
    """Problems that this import took out of training, because their rows disagree on the gold."""
    earlier_held_out: int
    """Training problems of earlier imports that match this import's evaluation questions."""
    earlier_misread: int = 0
    """Problems of earlier imports that were set aside, because their rows now read otherwise."""

    @property
    def added(self) -> int:
        return sum(file.added for file in self.files)

    @property
    def rejected(self) -> int:
        return sum(sum(file.rejected.values()) for file in self.files)


@dataclass(frozen=True)
class ImportRequest:
    """Which files to import, and how."""

    sources: Sequence[Source]
    options: ReadOptions
    held_out: Sequence[HeldOutQuestion] = ()
    role: str = "train"
    update_golds: bool = False
    earlier: Mapping[str, Flags] | None = None
    """The flags of earlier imports, by file. With None, this one's are not remembered either."""

    def recalling(self, workspace: Location) -> "ImportRequest":
        return replace(self, earlier=recall(workspace))

    def options_for(self, source: Source) -> ReadOptions:
        return options_for(source, self.options, self.earlier or {})

    def commit(
        self,
        store: Workspace,
        candidates: CandidateBuffer,
        task: Task | None,
        expected: Collection[str] = (),
    ) -> Merge:
        names = {source.name for source in self.sources}
        merge = commit_candidates(
            store, candidates, names, task, self.held_out, self.role, self.update_golds, expected
        )
        if self.earlier is not None and (flags := self.options.flags):
            # Flags that gave no problem were a mistake.
            read = [name for name, rows in merge.counts.items() if rows.added or rows.present]
            if changed := [name for name in read if self.earlier.get(name) != flags]:
                remember(store, changed, flags)
        return merge


def import_files(
    request: ImportRequest, workspace: Location, rows_each: int | None = None
) -> ImportReport:
    """Read every file before the workspace is touched, so that a bad one changes nothing."""
    files: list[ProblemFile] = []

    def read() -> Iterator[Candidate]:
        for source in request.sources:
            with open_problem_file(source, request.options_for(source)) as file:
                files.append(file)
                yield from islice(file, rows_each)

    with tempfile.TemporaryDirectory(prefix="stepmine-") as scratch:
        candidates = CandidateBuffer(Path(scratch, "candidates"), with_progress(read()))
        store = Workspace.open(workspace, create=True)
        merge = request.commit(store, candidates, request.options.task)
    return ImportReport(
        workspace=os.fspath(workspace),
        role=request.role,
        files=tuple(_file_report(file, merge.counts[file.source]) for file in files),
        golds_updated=merge.changes["answers"],
        golds_in_doubt=merge.in_doubt + merge.changes["in_doubt"],
        earlier_held_out=merge.changes["eval_match"] + merge.changes["role"],
        earlier_misread=merge.changes["newly_misread"],
    )


def try_files(request: ImportRequest, workspace: Location) -> ImportReport:
    """Import each file's first rows into a scratch workspace. `workspace` is left alone."""
    first: dict[str, list[Problem]] = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="stepmine-") as scratch:
        report = import_files(request, scratch, DRY_RUN_ROWS)
        store = Workspace.open(scratch)
        columns = ("source", "problem_id", "question", "answers")
        for path in latest_snapshot(store).files["problems"]:
            for source, key, question, golds in tuples(store.read_table(path, columns), *columns):
                if len(first[source]) < _PREVIEWED:
                    first[source].append(Problem(key, question, tuple(golds)))
    files = tuple(replace(file, preview=tuple(first[file.source])) for file in report.files)
    return replace(report, workspace=os.fspath(workspace), files=files)


def held_out_questions(source: Source, asked: ReadOptions) -> list[HeldOutQuestion]:
    """An evaluation set's questions. The columns named in `asked` apply if the file has them."""
    detected = ReadOptions(None, ignore=asked.ignore)
    named = replace(detected, question=asked.question)
    tried = list(dict.fromkeys([replace(named, options=asked.options), named, detected]))
    for options in tried:
        try:
            with open_problem_file(source, options) as file:
                rows = list(file)
            break
        except UsageError as error:
            if options is tried[-1]:
                raise UsageError(
                    f"{error}\nOnly --question, --options and --ignore apply to a --decontaminate "
                    "file. To give it other flags, import it first with --role eval."
                ) from error
    if unread := [row for row in rows if not row.question]:
        raise UsageError(
            f"Cannot decontaminate against {source.name}: row {unread[0].row} gives no question "
            f"({unread[0].detail}), so its copies would slip through. Mend or remove that row."
        )
    return [
        HeldOutQuestion(row.problem_id, row.question, row.source, row.row)
        for row in rows
        if row.problem_id and row.question
    ]


def with_progress(candidates: Iterator[Candidate]) -> Iterator[Candidate]:
    next_note = time.monotonic() + _PROGRESS_SECONDS
    for rows, candidate in enumerate(candidates, 1):
        yield candidate
        if time.monotonic() > next_note:
            next_note += _PROGRESS_SECONDS
            _log.info("Read %s rows so far.", f"{rows:,}")


def _file_report(file: ProblemFile, counts: RowCounts) -> FileReport:
    return FileReport(
        source=file.source,
        format=file.format,
        question_column=file.layout.question[0],
        answer_column=next(iter(file.layout.answer), None),
        answer_in_solution=file.layout.answer_kind is AnswerKind.SOLUTIONS,
        problem_set=file.problem_set,
        added=counts.added,
        present=counts.present,
        rejected=dict(counts.rejected.most_common()),
        examples=counts.examples,
        notes=file.notes,
    )
