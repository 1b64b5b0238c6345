"""Import problem files into a workspace."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from stepmine.problems.identity import problem_id
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.schemas.problem_tables import PROBLEMS
from stepmine.store.problem_store import Transaction, import_lock
from stepmine.store.workspace import Workspace


@dataclass(frozen=True)
class ImportReport:
    added: int


def import_problems(
    *files: Location | Sequence[Location],
    workspace: Location = DEFAULT_WORKSPACE,
    name: str | None = None,
    role: str = "train",
) -> ImportReport:
    """Add the problems of JSON Lines or JSON files."""
    paths = [Path(p) for f in files for p in ([f] if isinstance(f, str | os.PathLike) else f)]
    store = Workspace.open(workspace, create=True)
    with import_lock(store):
        change = Transaction(store)
        known = {
            key
            for path in change.base.files["problems"]
            for key in store.read_table(path, ["problem_id"])[0].to_pylist()
        }
        problems = []
        for path in paths:
            text = path.read_text()
            rows = json.loads(text) if text[0] == "[" else map(json.loads, text.splitlines())
            for number, row in enumerate(rows, 1):
                question = row.get("question") or row.get("problem") or row["input"]
                gold = str(row.get("answer", row.get("target"))).rpartition("####")[2].strip()
                if (key := problem_id(question)) not in known:
                    known.add(key)
                    problems.append(
                        {
                            "problem_id": key,
                            "question": question,
                            "answer": gold,
                            "answers": [gold],
                            "problem_set": name or path.stem,
                            "role": role,
                            "synthetic": False,
                            "family_id": key,
                            "source": str(path),
                            "row": number,
                            "metadata": "{}",
                        }
                    )
        change.add("problems", pa.Table.from_pylist(problems, PROBLEMS))
        change.commit()
    return ImportReport(len(problems))
