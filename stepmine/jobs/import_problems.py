"""Import problem files into a workspace."""

import logging
import os
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from stepmine.problems.candidate_buffer import CandidateBuffer
from stepmine.problems.candidates import ProblemFile, ReadOptions, open_problem_file
from stepmine.problems.cells import AnswerKind
from stepmine.problems.contamination import HeldOutQuestion
from stepmine.problems.merge import Merge, RowCounts
from stepmine.problems.sources import Source, find_sources
from stepmine.schemas.errors import StorageError, UsageError
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.store.problem_store import Transaction, import_lock
from stepmine.store.workspace import Workspace

_log = logging.getLogger(__name__)
_PROGRESS_SECONDS = 10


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

    @property
    def added(self) -> int:
        return sum(file.added for file in self.files)

    @property
    def rejected(self) -> int:
        return sum(sum(file.rejected.values()) for file in self.files)


def import_problems(
    *files: Location | Sequence[Location],
    workspace: Location = DEFAULT_WORKSPACE,
    question: str | None = None,
    answer: str | None = None,
    decontaminate: Location | Sequence[Location] = (),
    name: str | None = None,
    role: str = "train",
    no_answers: bool = False,
    update_golds: bool = False,
) -> ImportReport:
    """Add problems to a workspace, which is started if there is none. All of it happens, or none.

    Every row ends in `problems` or `rejects`, and importing a file again adds nothing.

    Args:
        files: Paths, globs, folders or fsspec URIs; or one list of them.
        question: The question's column, or a path such as `a.b`. By default it is detected.
        answer: The same for the gold.
        decontaminate: Evaluation sets. No problem that matches one is trained on, whether it is
            imported now, was before, or will be later.
        name: The problem set. By default it is each file's name.
        role: `train`, or `eval` for a set that is protected as `decontaminate` would protect it.
        no_answers: Take the questions alone, with no golds.
        update_golds: Give problems that are already in the workspace the golds of these files.
    """
    _check(role, answer, no_answers, update_golds)
    sources = find_sources(_flatten(files))
    if not sources:
        raise UsageError("No problem file was named. Give a path, a glob, a folder or a URI.")
    held_out = [q for s in find_sources(_flatten([decontaminate])) for q in _questions(s, question)]
    options = ReadOptions(question, answer, not no_answers, name)
    with tempfile.TemporaryDirectory(prefix="stepmine-") as scratch:
        candidates = CandidateBuffer(Path(scratch, "candidates"))
        read = _read(sources, options, candidates)
        store = Workspace.open(workspace, create=True)
        with import_lock(store):
            while True:
                change = Transaction(store)
                merge = Merge(change, candidates, role, update_golds)
                try:
                    merge.run({source.name for source in sources}, held_out)
                    change.commit()
                    break
                except (FileExistsError, StorageError):
                    if not change.is_overtaken():
                        raise
                    _log.info("Another import finished first. Adding to its result.")
    return ImportReport(
        workspace=os.fspath(workspace),
        role=role,
        files=tuple(_file_report(file, merge.counts[file.source]) for file in read),
        golds_updated=merge.changes["answers"],
        golds_in_doubt=merge.in_doubt + merge.changes["in_doubt"],
        earlier_held_out=merge.changes["eval_match"] + merge.changes["role"],
    )


def _check(role: str, answer: str | None, no_answers: bool, update_golds: bool) -> None:
    if role not in ("train", "eval"):
        raise UsageError(f"--role must be train or eval, not {role!r}.")
    if no_answers and (answer or update_golds):
        other = "--answer" if answer else "--update-golds"
        raise UsageError(f"--no-answers reads no golds, so {other} cannot apply. Drop one of them.")


def _flatten(groups: Sequence[Location | Sequence[Location]]) -> Iterator[Location]:
    for group in groups:
        yield from [group] if isinstance(group, str | os.PathLike) else group


def _questions(source: Source, column: str | None) -> list[HeldOutQuestion]:
    """An evaluation set's questions. `column` applies if the file has it."""
    try:
        with open_problem_file(source, ReadOptions(column, answers=False)) as file:
            rows = list(file)
    except UsageError:
        if column is None:
            raise
        return _questions(source, None)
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


def _read(
    sources: list[Source], options: ReadOptions, candidates: CandidateBuffer
) -> list[ProblemFile]:
    files = []
    rows, next_note = 0, time.monotonic() + _PROGRESS_SECONDS
    for source in sources:
        with open_problem_file(source, options) as file:
            files.append(file)
            for candidate in file:
                candidates.add(candidate)
                rows += 1
                if time.monotonic() > next_note:
                    next_note += _PROGRESS_SECONDS
                    _log.info("Read %s rows so far.", f"{rows:,}")
    candidates.close()
    return files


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
    )
