"""Files are damaged, removed and restored at random between commands. No whole tree is lost."""

import json
import random
import shutil
from contextlib import suppress

import pyarrow.parquet as pq
import pytest

import stepmine
from testbed.rig import all_rows
from tests.support.simulated import import_simulated, simulated_job

SEEDS = range(3)
COMMANDS = 10
PROBLEMS = 6


@pytest.fixture(scope="module")
def small(simulated_server, tmp_path_factory):
    """A finished round of three commits."""
    workspace = import_simulated(tmp_path_factory.mktemp("small"), PROBLEMS)
    for limit in (2, 4, PROBLEMS):
        stepmine.generate(
            simulated_job(simulated_server, run={"limit": limit}), workspace=workspace
        )
    return workspace


class Disk:
    """A workspace, and each file that a command ever wrote in it, as it was written."""

    def __init__(self, root, rng):
        self.root, self.rng, self.written = root, rng, {}
        self.remember()

    def files(self):
        paths = sorted(path for path in self.root.glob("*/**/*") if path.is_file())
        return [path for path in paths if not path.is_relative_to(self.root / "trash")]

    def remember(self):
        for path in self.files():
            self.written.setdefault(path, path.read_bytes())

    def whole_trees(self):
        """The problems that have a tree in an undamaged file, outside the trash."""
        files = [p for p in self.root.glob("nodes/*/*") if p.read_bytes() == self.written[p]]
        return {key for p in files for key in pq.ParquetFile(p).read()["problem_id"].to_pylist()}

    def disturb(self):
        """Harm or restore one file, or all those of a top folder."""
        action = self.rng.choice(["remove", "remove", "empty", "cut", "flip", "restore", "restore"])
        known = sorted(self.written) if action == "restore" else self.files()
        known = [path for path in known if "manifests" not in path.parts or action == "remove"]
        paths = self.rng.sample(known, min(1, len(known)))
        if paths and self.rng.random() < 0.3:
            folder = self.root / paths[0].relative_to(self.root).parts[0]
            paths = [path for path in known if path.is_relative_to(folder)]
        for path in paths:
            print(action, path.relative_to(self.root))
            content = bytearray(self.written[path] if action == "restore" else path.read_bytes())
            if action == "flip" and content:
                content[self.rng.randrange(len(content))] ^= 1 << self.rng.randrange(8)
            path.write_bytes(content[: {"empty": 0, "cut": len(content) // 2}.get(action)])
            if action == "remove":
                path.unlink()


def column(workspace, query):
    return stepmine.sql(query, workspace=workspace).column(0).to_pylist()


def comparable(workspace):
    """All rows, less the one column that cannot be made again."""
    query = "SELECT * EXCLUDE prompt_tokens FROM outcomes ORDER BY ALL"
    return all_rows(workspace) | {"outcomes": stepmine.sql(query, workspace=workspace).to_pylist()}


@pytest.mark.parametrize("seed", SEEDS)
def test_no_whole_tree_is_ever_lost(small, simulated_server, tmp_path, seed):
    rng, workspace = random.Random(seed), shutil.copytree(small, tmp_path / "workspace")
    disk, job = Disk(workspace, rng), simulated_job(simulated_server)
    golds = stepmine.sql("SELECT question, answer FROM problems", workspace=small).to_pylist()
    texts = set(column(small, "SELECT text FROM trajectories"))
    (recipe := tmp_path / "all.sql").write_text("SELECT problem_id, text FROM trajectories")

    def import_golds(rows=golds):
        (file := tmp_path / "golds.jsonl").write_text("\n".join(map(json.dumps, rows)))
        stepmine.import_problems(file, workspace=workspace, update_golds=True)

    def change_a_gold():
        import_golds([rng.choice(golds) | {"answer": str(rng.random())}])
        regrade()

    def generate():
        missing = PROBLEMS - len(disk.whole_trees())
        assert stepmine.generate(job, workspace=workspace).this_call.problems <= missing

    def export():
        where = {"workspace": workspace, "out": tmp_path / "out", "overwrite": True}
        stepmine.export(recipe, format="jsonl", validation=0, **where)
        rows = list(map(json.loads, (tmp_path / "out/train.jsonl").read_text().splitlines()))
        assert {row["text"] for row in rows} <= texts
        known = set(column(workspace, "SELECT problem_id FROM problems"))
        assert {row["problem_id"] for row in rows} >= disk.whole_trees() & known

    def regrade():
        stepmine.regrade(workspace=workspace)

    def repair():
        stepmine.repair(workspace=workspace)

    def run(command, *refusals):
        print(command.__name__)
        before = disk.whole_trees()
        with suppress(*refusals):
            command()
        disk.remember()
        assert disk.whole_trees() >= before

    for _ in range(COMMANDS):
        for _ in range(rng.randint(1, 3)):
            disk.disturb()
        command = rng.choice([import_golds, change_a_gold, generate, export, regrade, repair])
        run(command, stepmine.StepmineError)
        if rng.random() < 0.3:
            run(repair)

    for command in (repair, import_golds, repair, generate, regrade, export):
        run(command)
    assert comparable(workspace) == comparable(small)
    assert stepmine.repair(workspace=workspace).damaged == ()
