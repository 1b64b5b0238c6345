"""The passages of users' files, and of earlier rounds."""

import hashlib
import json
import logging
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

import pyarrow as pa

from stepmine.curation.catalog import open_catalog, query_errors
from stepmine.problems.charset import detect_encoding
from stepmine.problems.readers import open_rows, read_errors
from stepmine.problems.rows import UnreadableFile, column_key, encodable
from stepmine.problems.sources import TEXT_SUFFIX, Source
from stepmine.problems.text import lines, open_text
from stepmine.schemas.errors import UsageError
from stepmine.store.workspace import Workspace

log = logging.getLogger(__name__)

PASSAGES = pa.schema(
    {
        "passage_id": pa.string(),
        "text": pa.large_string(),
        "part": pa.int32(),  # How many passages before it were cut from the same text.
        "question": pa.large_string(),  # With `family_id`, of the problem that it solves.
        "family_id": pa.string(),
    }
)
_TEXT_COLUMNS = (
    "text",
    "passage",
    "context",
    "contents",
    "content",
    "pagecontent",
    "body",
    "document",
    "solution",
)
_QUESTION_COLUMNS = ("question", "problem", "query", "prompt")
_HEADING = re.compile(r"#{1,6} |\\(?:sub)*section")
_GOES_ON = re.compile(r"\$\$|\\\[|\\begin|```|[-*+] |[a-z]")
_SFT_TABLES = (
    "problems",
    "outcomes",
    "trajectories",
    "consensus",
    "retrievals",
    "recordings",
    "opinions",
)
"""What the `sft` view reads. Passages end up in training data, so these files are verified."""
_TRAJECTORIES = """
SELECT problem_id AS passage_id, sft.question || chr(10) || rtrim(text, chr(10)) AS text, 0 AS part,
    sft.question, family_id
FROM sft JOIN problems USING (problem_id) WHERE list_contains($rounds, round)
QUALIFY row_number() OVER (PARTITION BY problem_id ORDER BY rank, round DESC, run) = 1
ORDER BY problem_id
"""


def round_passages(workspace: Workspace, rounds: Sequence[int]) -> pa.Table:
    """Each solved problem's question with its best verified trajectory, as `sft` takes them."""
    with (
        open_catalog(workspace, up_to=max(rounds), verify=_SFT_TABLES) as connection,
        query_errors(),
    ):
        rows = connection.sql(_TRAJECTORIES, params={"rounds": list(rounds)}).to_arrow_table()
    if not len(rows):
        raise UsageError(
            f"retrieval.rounds is {list(rounds)}, and no verified trajectory comes from there. "
            'Look with `stepmine sql "SELECT round, count(*) FROM sft GROUP BY ALL"`.'
        )
    return rows.cast(PASSAGES)


def file_passages(sources: Sequence[Source], most_words: int) -> pa.Table:
    """Cut each row's text, or each paragraph of a prose file, into parts of up to `most_words`."""
    rows: list[dict[str, Any]] = []
    for source in sources:
        if TEXT_SUFFIX.search(source.name):
            documents: Iterable[tuple[Iterable[str], str | None]] = [(_paragraphs(source), None)]
        else:
            documents = (([text], question) for text, question in dict.fromkeys(_cells(source)))
        for texts, question in documents:
            parts = (part for text in texts for part in _parts(text, most_words))
            rows += (
                {"passage_id": _hash(text), "text": text, "part": part, "question": question}
                for part, text in enumerate(parts)
            )
    if not rows:
        raise UsageError(f"retrieval.corpus holds no text. It names {sources[0].name}.")
    return pa.Table.from_pylist(rows, PASSAGES)


def _parts(text: str, most_words: int) -> list[str]:
    if not (words := encodable(text).split()):
        return []
    size = math.ceil(len(words) / math.ceil(len(words) / most_words))
    return [" ".join(words[start : start + size]) for start in range(0, len(words), size)]


def _paragraphs(source: Source) -> Iterator[str]:
    """A prose file's paragraphs. Headings join the next one; formulas and lists, the one before."""
    text, is_open = "", False
    with (
        read_errors(source),
        source.fetched() as path,
        open_text(path, detect_encoding(path)) as file,
    ):
        stripped = (line.strip().lstrip("\ufeff") for line in lines(file))
        for block in (list(own) for is_filled, own in groupby(stripped, bool) if is_filled):
            is_a_fact_a_line = len(block) > 2 and all(line.endswith(".") for line in block)
            for paragraph in block if is_a_fact_a_line else [" ".join(block)]:
                if _HEADING.match(paragraph) or not (is_open or _GOES_ON.match(paragraph)):
                    yield text
                    text = ""
                text += f" {paragraph}"
                is_open = paragraph.endswith(":") or bool(_HEADING.match(block[-1]))
    yield text


def _cells(source: Source) -> Iterator[tuple[str, str | None]]:
    """Each row's text, with the question that it answers if the row has one."""
    taken = skipped = 0
    names: list[str] = []
    with open_rows(source, _TEXT_COLUMNS) as file:
        for row in file.rows:
            cells = row.cells if isinstance(row.cells, dict) else _bare_text(row.raw)
            names = names or list(cells)
            texts = {column_key(name): c for name, c in cells.items() if isinstance(c, str)}
            if not (column := next(filter(texts.get, _TEXT_COLUMNS), None)):
                skipped += 1
                continue
            taken += 1
            title = texts.get("title", "").replace("_", " ").strip()
            question = next(filter(None, map(texts.get, _QUESTION_COLUMNS)), None)
            # A question's context is what it is to be answered from, and is no solution.
            solves = encodable(question) if question and column != "context" else None
            yield f"{title}: {texts[column]}" if title else texts[column], solves
        if not taken:
            raise UnreadableFile(
                f"a corpus needs a column named {', '.join(_TEXT_COLUMNS[:3])} or the like, and "
                f"it has {', '.join(names) or 'none'}. Rename one. Plain text must end in .txt."
            )
    if skipped:
        log.warning("Rows of %s that are broken or have no text: %d.", source.name, skipped)


def _bare_text(raw: str) -> dict[str, str]:
    """A row that is a JSON string."""
    with suppress(ValueError):
        return {"text": json.loads(raw)} if raw.startswith('"') else {}
    return {}


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
