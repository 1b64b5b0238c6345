"""A workspace of any size, filled with random trees. No model wrote them and no code ran.

A few shards of trees are built and encoded once. Every other shard is a copy of their bytes with
other problem ids, so writing is cheap, while reading costs what it would for real trees.
"""

import argparse
import io
import random
import re
import zlib
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import stepmine
from stepmine.formats.rstar import Rstar
from stepmine.labeling.rows import done_rows
from stepmine.problems.identity import problem_id
from stepmine.runs.manifest import new_manifest
from stepmine.schemas.problem_tables import PROBLEMS
from stepmine.schemas.records import Action, Problem, Status, Verdict
from stepmine.search.tree import Node, Tree
from stepmine.store.attempts import Attempt, record_path, to_tables
from stepmine.store.manifests import manifest_path, round_run
from stepmine.store.problem_store import Transaction
from stepmine.store.totals import totals
from stepmine.store.workspace import Workspace, unique_name
from testbed.nodes import rstar_node

SHARD = 256
VARIANTS = 4
SOURCES = ("olympiads", "word_problems", "word_problems", "contests", "synthetic_math")

_PLACEHOLDER = re.compile(rb"@slot(\d{11})")
_ERROR_RATES = (0, 0, 0.03, 0.08, 0.15, 0.25, 0.6)
_DROPPED = (Status.EXCEPTION, Status.EXCEPTION, Status.SYNTAX_ERROR, Status.TRUNCATED)
_SYLLABLES = [first + vowel for first in "bcdfghklmnprstv" for vowel in ("a", "e", "i", "on", "ur")]
_WORDS = ["".join(random.Random(i).choices(_SYLLABLES, k=1 + i % 3)) for i in range(2000)]


def _sentence(rng: random.Random, words: int, vocabulary: list[str] = _WORDS) -> str:
    return " ".join(rng.choices(vocabulary, k=words))


def _step(rng: random.Random, parent: Node, vocabulary: list[str]) -> Node:
    total, (a, b, c) = vocabulary[0], rng.choices(vocabulary, k=3)
    text = (
        f"{'' if parent.depth else Rstar.opening}# Step {parent.depth + 1}: "
        f"{_sentence(rng, rng.randint(8, 22), vocabulary)}\n"
        f"{total} = ({total} + {c}_{a} + {rng.randint(2, 999)}) * {b}_{c} - {rng.randint(2, 99)}\n"
        "<end_of_step>\n"
    )
    effect = [f"{rng.getrandbits(64):016x}"]
    return rstar_node(Action.STEP, text, effect=effect, generated_tokens=len(text) // 3)


def random_tree(rng: random.Random, gold: int, trajectories: int) -> Tree:
    """Each rollout leaves an earlier path at a random step, and goes on to an answer."""
    tree = Tree(" ".join(map(str, range(980))))  # So that few steps bring in a number of their own.
    vocabulary = rng.sample(_WORDS, 60)
    error_rate, depth = rng.choice(_ERROR_RATES), rng.randint(3, 7)
    is_sound = {tree.root: True}
    for rollout in range(trajectories):
        node = start = rng.choice(list(is_sound)) if rollout > 3 else tree.root
        while node is start or node.depth < depth:
            if rng.random() < 0.3:
                dropped = _step(rng, node, vocabulary)
                dropped.status, dropped.effect = rng.choice(_DROPPED), None
                tree.add(node, dropped)
            parent, node = node, tree.add(node, _step(rng, node, vocabulary))
            sound = is_sound[parent] and rng.random() >= error_rate
            if node.depth < depth:
                is_sound[node] = sound
        answer = str(gold if sound else gold + rng.randint(1, 4))
        text = (
            f"# Now print the final answer\nprint({vocabulary[0]})\n<end_of_code>\n"
            f"<output>{answer}<end_of_output>\n"
        )
        run = tree.add(node, rstar_node(Action.RUN, text, stdout=answer + "\n", printed=answer))
        text = f"<answer>{_sentence(rng, 8, vocabulary)} \\boxed{{{answer}}}.<end_of_answer>"
        leaf = tree.add(run, Node(Action.ANSWER, text, terminal=True, answer=answer))
        leaf.verdict = leaf.printed_verdict = Verdict.CORRECT if sound else Verdict.WRONG
        leaf.printed, leaf.printed_agrees = answer, True
        leaf.unsteered_ended = int(start is tree.root)
        tree.backpropagate(leaf, leaf.reward)
    return tree


@dataclass(frozen=True)
class Template:
    """A shard's encoded files, and where in them each problem's id stands."""

    contents: dict[str, bytes]
    places: dict[str, list[tuple[int, int]]]
    totals: dict[str, int]

    def filled(self, table: str, ids: list[str]) -> bytearray:
        data = bytearray(self.contents[table])
        for offset, slot in self.places[table]:
            data[offset : offset + len(ids[slot])] = ids[slot].encode()
        return data


def _gold(slot: int) -> int:
    return 10 + 7 * slot


@cache
def _template(round: int, variant: int, size: int) -> Template:
    rng = random.Random(f"{round}-{variant}")
    rows = {}
    for slot in range(size):
        tree = random_tree(rng, _gold(slot), 17 if slot % 14 == 0 else 16)
        problem = Problem(f"@slot{slot:011d}", "", (str(_gold(slot)),))
        for table, new in done_rows(round_run(round), problem, tree, 40_000).items():
            rows.setdefault(table, []).extend(new)
    tables = to_tables(rows)
    contents, places = {}, {}
    for name, table in tables.items():
        sink = io.BytesIO()
        pq.write_table(table, sink)
        paths = [column.path for column in pq.ParquetFile(sink).schema]
        codecs = dict.fromkeys(paths, "zstd") | {"problem_id": "none"}
        pq.write_table(table, sink := io.BytesIO(), compression=codecs)
        contents[name] = sink.getvalue()
        places[name] = [(m.start(), int(m[1])) for m in _PLACEHOLDER.finditer(contents[name])]
    return Template(contents, places, totals(tables))


def _write_problems(workspace: Workspace, count: int, shard_size: int) -> list[str]:
    """Return the ids, in the order in which a run takes them."""
    rng = random.Random(0)
    phrases = [_sentence(rng, rng.randint(10, 20)) for _ in range(4096)]
    questions = [f"Problem {i}: {'. '.join(rng.choices(phrases, k=3))}?" for i in range(count)]
    ids = [problem_id(question) for question in questions]
    ordered = sorted(ids)
    golds = {key: str(_gold(place % shard_size)) for place, key in enumerate(ordered)}
    transaction = Transaction(workspace)
    for start in range(0, count, 100_000):
        rows = [
            {
                "problem_id": ids[i],
                "question": questions[i],
                "answer": golds[ids[i]],
                "answers": [golds[ids[i]]],
                "problem_set": (source := SOURCES[i % len(SOURCES)]),
                "role": "train",
                "gold_settled": False,
                "synthetic": source == "synthetic_math",
                "family_id": ids[i],
                "source": f"{source}.jsonl",
                "row": i + 1,
                "metadata": "{}",
            }
            for i in range(start, min(start + 100_000, count))
        ]
        transaction.add("problems", pa.Table.from_pylist(rows, PROBLEMS))
    transaction.commit()
    return ordered


def _write_shard(workspace: Workspace, round: int, template: Template, ids: list[str]) -> None:
    name = unique_name()
    contents = {table: template.filled(table, ids) for table in template.contents}
    files = {k: {"bytes": len(data), "crc32": zlib.crc32(data)} for k, data in contents.items()}
    attempt = Attempt(name, round, round_run(round), "done", "", name, files, template.totals, ids)
    for table, data in contents.items():
        path = Path(workspace.uri(attempt.path(table)))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    workspace.write_json(record_path(round, name), asdict(attempt))


def build(folder: Path, problems: int = 747_000, rounds: int = 1, shard_size: int = SHARD) -> Path:
    """Make a workspace in a new folder, with just over 16 trajectories a problem and round."""
    folder.mkdir(parents=True)
    workspace = Workspace.open(folder, create=True)
    ids = _write_problems(workspace, problems, shard_size)
    for round in range(1, rounds + 1):
        job = stepmine.load_job("round1", [f"round={round}", "policy.model=random-trees"])
        run = round_run(round)
        workspace.write_json(
            manifest_path(round, run), new_manifest("generate", run, job.model_dump(mode="json"))
        )
        for number, start in enumerate(range(0, problems, shard_size)):
            shard = ids[start : start + shard_size]
            _write_shard(workspace, round, _template(round, number % VARIANTS, len(shard)), shard)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder that does not exist yet")
    parser.add_argument("--problems", type=int, default=747_000)
    parser.add_argument("--rounds", type=int, default=1)
    args = parser.parse_args()
    build(args.folder, args.problems, args.rounds)


if __name__ == "__main__":
    main()
