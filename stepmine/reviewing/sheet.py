"""A sample as a file to fill in. It shows no flag, no Q-value, and nothing of what a row claims."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import indent

from stepmine.curation.sinks import write_json
from stepmine.curation.views import Connection, quote
from stepmine.formats import Format
from stepmine.labeling.rows import unlabelled_trees
from stepmine.reviewing.opinion_files import Key
from stepmine.reviewing.samples import Sample
from stepmine.reviewing.steps import shown_text
from stepmine.schemas.identity import digest
from stepmine.schemas.inert import csv_cell
from stepmine.schemas.records import Row

_HEADINGS = {"first_wrong_step": "first_wrong_step (its number or none)"}


def sheet_rows(connection: Connection, sample: Sample, format: Format) -> Iterator[Row]:
    """One for each solution, so a pair has two. A problem's rows are together, in random order."""
    solutions: dict[str, dict[Key, Sequence[int]]] = {}
    for row in sample.rows:
        problem_id, tree = row.keys["problem_id"], row.keys["tree"]
        for claim in row.claims:
            key = Key(sample.run, sample.round, problem_id, tree, claim.steps[-1])
            solutions.setdefault(problem_id, {})[key] = claim.steps
    chosen = f"problem_id IN ({', '.join(map(quote, solutions))})"
    problems = connection.sql(f"SELECT problem_id, question, answers FROM problems WHERE {chosen}")
    nodes = connection.sql(f"FROM nodes WHERE run = {quote(sample.run)} AND {chosen}")
    stored: dict[str, list[Row]] = {}
    for node in nodes.to_arrow_table().to_pylist():
        stored.setdefault(node["problem_id"], []).append(node)
    for problem_id, question, golds in sorted(problems.fetchall()):
        trees = unlabelled_trees(format, question, stored[problem_id])
        gold = f"\n\nThe right answer: {' or '.join(golds)}" if golds else ""
        for key in sorted(solutions[problem_id], key=lambda key: digest([sample.seed, str(key)])):
            steps = [trees[key.tree].nodes[node_id] for node_id in solutions[problem_id][key]]
            texts = [_numbered(n, shown_text(step)) for n, step in enumerate(steps, 1)]
            texts += [] if steps[-1].terminal else ["(It stops here, which is no error.)"]
            shown = {"id": str(key), "problem": question + gold, "solution": "\n".join(texts)}
            yield shown | {"first_wrong_step": "", "reason": ""}


def write_sheet(rows: Sequence[Row], path: Path, suffix: str) -> None:
    """JSON Lines or JSON by the suffix, and else CSV, with the mark by which Excel knows UTF-8."""
    if suffix in (".jsonl", ".json"):
        with path.open("w", encoding="utf-8") as file:
            write_json(rows, file, as_array=suffix == ".json")
        return
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if suffix == ".tsv" else ",")
        writer.writerow(_HEADINGS.get(name, name) for name in rows[0])
        writer.writerows(map(csv_cell, row.values()) for row in rows)


def _numbered(number: int, text: str) -> str:
    """Only a step's number stands at the margin, so that no text can pass for another step."""
    label = f"[{number}] "
    return label + indent(text, " " * len(label)).lstrip()
