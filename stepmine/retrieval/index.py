"""A BM25 index, by bm25s. It is built once, and kept in the workspace under its corpus's hash."""

import hashlib
import logging
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stepmine.curation.staging import sha256
from stepmine.problems.contamination import Matcher, held_out_matcher
from stepmine.problems.sources import find_sources
from stepmine.retrieval.corpus import file_passages, round_passages
from stepmine.retrieval.leaks import LeakDetector
from stepmine.schemas.errors import StorageError, UsageError
from stepmine.schemas.job import RetrievalSpec
from stepmine.schemas.records import Passage, Problem
from stepmine.store.workspace import Workspace, unique_name

log = logging.getLogger(__name__)

_PASSAGES = "passages.parquet"
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_TOKEN = rf"[{_UNSPACED}]|[^\W{_UNSPACED}]{{2,}}"
"""A word; or one character of Chinese or Japanese, which are written without spaces."""
_PARTS_BACK = 8
"""How many earlier passages of the same document are checked for the question that one answers."""


def corpus_digest(spec: RetrievalSpec) -> str:
    """A hash of the files' contents, and of the settings that shape the passages."""
    digest = hashlib.sha256(repr((spec.passage_words, spec.rounds)).encode())
    for source in find_sources(spec.corpus, texts=True):
        with source.fetched() as path:
            digest.update(sha256(path).encode())
    return digest.hexdigest()[:12]


def build_index(workspace: Workspace, spec: RetrievalSpec, begun_with: str | None = None) -> str:
    """Returns the index's name. The same corpus is not indexed twice.

    A run keeps the index that it was `begun_with`, if only the rounds' trajectories have changed.
    """
    if find_spec("bm25s") is None:
        raise UsageError("Retrieval needs bm25s. Run `pip install 'stepmine[retrieval]'`.")
    name = corpus_digest(spec)
    if begun_with and begun_with.startswith(name) and _record(workspace, begun_with):
        return begun_with
    parts = []
    if spec.rounds:
        parts, digest = [round_passages(workspace, spec.rounds)], hashlib.sha256()
        for batch in parts[0].to_batches(8192):
            digest.update("".join(batch["text"].to_pylist()).encode())
        name += digest.hexdigest()[:12]
    if not _record(workspace, name):
        if spec.corpus:
            parts.append(file_passages(find_sources(spec.corpus, texts=True), spec.passage_words))
        _store(workspace, name, pa.concat_tables(parts))
    return name


def _record(workspace: Workspace, name: str) -> Any:
    """An index's folder and file sizes, or None if it is missing or incomplete."""
    record = workspace.read_json([path := f"indexes/{name}.json"]).get(path)
    return record if record and workspace.sizes(record["folder"]) == record["files"] else None


def _store(workspace: Workspace, name: str, passages: pa.Table) -> None:
    import bm25s

    logging.getLogger("bm25s").setLevel(logging.WARNING)  # It sets its own to DEBUG.
    log.info("Indexing %s passages.", f"{len(passages):,}")
    tokens = bm25s.tokenize(passages["text"].to_pylist(), token_pattern=_TOKEN, show_progress=False)
    if not any(tokens.ids):
        raise UsageError("retrieval.corpus holds no word to search by.")
    ranker, folder = bm25s.BM25(), f"indexes/{name}-{unique_name()}"
    ranker.index(tokens, show_progress=False)
    with tempfile.TemporaryDirectory(prefix="stepmine-index-") as scratch:
        ranker.save(scratch, show_progress=False)
        pq.write_table(passages, Path(scratch, _PASSAGES), compression="zstd")
        for path in Path(scratch).iterdir():
            with path.open("rb") as made, workspace.writer(f"{folder}/{path.name}") as stored:
                shutil.copyfileobj(made, stored)
    if not _record(workspace, name):
        workspace.delete([f"indexes/{name}.json"])  # Cut short, or its files are damaged.
    with suppress(FileExistsError):  # Another task of the run was quicker.
        record = {"folder": folder, "files": workspace.sizes(folder)}
        workspace.write_json(f"indexes/{name}.json", record)
        return
    workspace.delete_folder(folder)


@contextmanager
def open_index(workspace: Workspace, name: str, *, for_training: bool = False) -> Iterator["Index"]:
    """With `for_training`, passages with an evaluation question are withheld: exports hold them."""
    held_out = held_out_matcher(workspace) if for_training else Matcher(())
    if (record := _record(workspace, name)) is None:
        raise StorageError(
            f"The index {name} is damaged. Run the same command again to rebuild it."
        )
    if workspace.is_local:
        yield Index(Path(workspace.uri(record["folder"])), held_out)
        return
    with tempfile.TemporaryDirectory(prefix="stepmine-index-") as scratch:
        for path in record["files"]:
            with (
                workspace.reader(path) as stored,
                Path(scratch, Path(path).name).open("wb") as copy,
            ):
                shutil.copyfileobj(stored, copy)
        yield Index(Path(scratch), held_out)


class Index:
    """Any number of threads may search it."""

    def __init__(self, folder: Path, held_out: Matcher) -> None:
        import bm25s

        self._held_out = held_out
        self._tokenize = partial(bm25s.tokenize, token_pattern=_TOKEN, return_ids=False)
        self._ranker = bm25s.BM25.load(folder, mmap=True, show_progress=False)
        self._passages = pq.ParquetFile(folder / _PASSAGES).read()

    def search(
        self, problem: Problem, query: str, count: int, seen: Collection[str]
    ) -> list[Passage]:
        """The best `count` passages that are not `seen`, and do not give the answer away."""
        leaks, found = LeakDetector(problem), dict[str, Passage]()
        for place, score in self._ranked(query):
            (row,) = self._passages.slice(place, 1).to_pylist()
            if row["passage_id"] not in seen and not self._gives_away(place, row, leaks):
                found.setdefault(row["passage_id"], Passage(row["passage_id"], row["text"], score))
            if len(found) == count:
                break
        return list(found.values())

    def _ranked(self, query: str) -> Iterator[tuple[int, float]]:
        """Each matching passage's row and score, best first, sorted lazily. Ties keep row order."""
        (words,) = self._tokenize([query], show_progress=False)
        scores = self._ranker.get_scores(words) if words else np.zeros(0)
        left = np.flatnonzero(scores > 0)
        while len(left):
            own = scores[left]
            is_next = own >= np.partition(own, -min(64, len(own)))[-min(64, len(own))]
            for place in left[is_next][np.argsort(-own[is_next], kind="stable")]:
                yield int(place), float(scores[place])
            left = left[~is_next]

    def _gives_away(self, place: int, row: dict[str, Any], leaks: LeakDetector) -> bool:
        back, question = min(row["part"], _PARTS_BACK), row["question"]
        text = " ".join(self._passages["text"].slice(place - back, back + 1).to_pylist())
        return bool(
            leaks.quotes_it(text)
            or (question and leaks.solves_it(row["passage_id"], row["family_id"], question))
            or (self._held_out and self._held_out.match(question or text, row["family_id"]))
        )
