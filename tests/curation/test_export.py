import hashlib
import json
import os
import shutil

import datasets
import fsspec
import pyarrow.parquet as pq
import pytest

import stepmine
from stepmine.curation import dataset
from stepmine.curation.trainers import PLAIN, TRAINERS
from stepmine.formats.rstar import Rstar
from stepmine.formats.templates import render
from tests.curation.forest import GOLD, add_problems, plant, store, tree_of

RECIPES = {
    "solutions": "sft",
    "pairs": "ppm",
    "step labels": "step_labels",
    "outcome labels": "outcome_labels",
    "values": "q_values",
    "prompts": "rl_prompts",
}
SOLVED = tree_of((["x = 3 + 4"], GOLD), (["x = 3 + 5"], "8"))
QUESTION = "Is {question} ½\u2028of \\frac{1}{2}?"
START = render(Rstar.tuned_prompt, QUESTION, Rstar.opening)
RIGHT, WRONG = (SOLVED.text(leaf).removeprefix(Rstar.opening) for leaf in SOLVED.leaves())


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def load(out):
    return datasets.load_dataset(str(out), cache_dir=str(out.parent / "cache"))


@pytest.fixture(scope="module")
def one_tree(tmp_path_factory):
    return plant(tmp_path_factory.mktemp("one"), {QUESTION: SOLVED})


def chat(*texts):
    return [{"role": r, "content": t} for r, t in zip(("user", "assistant"), texts, strict=False)]


FIRST_ROWS = {
    ("trl", "solutions"): {"prompt": START, "completion": RIGHT},
    ("trl", "pairs"): {"prompt": START, "chosen": RIGHT, "rejected": WRONG},
    ("trl", "step labels"): {
        "prompt": START,
        "completions": [node.text.removeprefix(Rstar.opening) for node in SOLVED.nodes[1:4]],
        "labels": [True] * 3,
    },
    ("trl", "outcome labels"): {"prompt": START, "completion": RIGHT, "label": True},
    ("trl", "values"): {"prompt": START, "completion": RIGHT, "value": 1.0},
    ("trl", "prompts"): {"prompt": START, "solution": GOLD},
    ("llama-factory", "solutions"): {"instruction": START, "input": "", "output": RIGHT},
    ("llama-factory", "pairs"): {
        "instruction": START,
        "input": "",
        "chosen": RIGHT,
        "rejected": WRONG,
    },
    ("llama-factory", "outcome labels"): {
        "instruction": START,
        "input": "",
        "output": RIGHT,
        "kto_tag": True,
    },
    ("openrlhf", "solutions"): {"input": START, "output": RIGHT},
    ("openrlhf", "pairs"): {"prompt": START, "chosen": RIGHT, "rejected": WRONG},
    ("openrlhf", "prompts"): {"input": START, "label": GOLD},
    ("verl", "solutions"): {"messages": chat(START, RIGHT)},
    ("verl", "prompts"): {
        "data_source": "stepmine",
        "prompt": chat(START),
        "ability": "math",
        "reward_model": {"ground_truth": GOLD, "style": "rule"},
        "extra_info": {"index": 0, "answers": [GOLD]},
    },
    ("rstar", "solutions"): {"query": QUESTION, "response": Rstar.opening + RIGHT},
    ("rstar", "pairs"): {
        "prompt": START,
        "pos": RIGHT,
        "neg": WRONG,
        "pos_count": 1,
        "neg_count": 1,
    },
}


@pytest.mark.parametrize(
    ("format", "shape"), [(name, str(shape)) for name, f in TRAINERS.items() for shape in f.layouts]
)
def test_each_layout_loads_from_its_card(one_tree, tmp_path, format, shape):
    out = tmp_path / "out"
    stepmine.export(RECIPES[shape], format=format, out=out, workspace=one_tree, validation=0)
    row = load(out)["train"][0]
    del row["problem_id"]
    assert row == FIRST_ROWS[format, shape]
    if format == "llama-factory":
        entry = json.loads((out / "dataset_info.json").read_text())["train"]
        assert (entry["file_name"], entry["ranking"]) == ("train.jsonl", shape == "pairs")
        assert set(entry["columns"].values()) == set(row)


@pytest.mark.parametrize("format", [*PLAIN, "rstar"])
def test_many_batches_make_one_dataset(forest, tmp_path, monkeypatch, format):
    monkeypatch.setattr(dataset, "_BATCH_ROWS", 16)
    out = tmp_path / "out"
    done = stepmine.export(
        "sft", format=format, out=out, workspace=forest.workspace, validation=0.3
    )
    assert {name: len(split) for name, split in load(out).items()} == done.rows
    assert done.rows["train"] + done.rows["validation"] == done.funnel.kept


def test_json_loads_though_its_first_rows_do_not_show_the_types(forest, tmp_path):
    (recipe := tmp_path / "mine.sql").write_text(f"""
        SELECT problem_id, CASE WHEN late THEN ['literal'] ELSE [] END AS flags,
            CASE WHEN late THEN 0.5 ELSE 1 END AS share, CASE WHEN late THEN 'a' END AS note,
            CASE WHEN late THEN [{{'q': [[1]]}}] END AS nested, 'nan'::DOUBLE AS x,
            INTERVAL 3 DAY AS span, 1::HUGEINT << 70 AS total
        FROM (SELECT *, {dataset.SPLIT_RULE.format(share=0.3)} AS late FROM problems)""")
    out = tmp_path / "out"
    stepmine.export(recipe, format="jsonl", out=out, workspace=forest.workspace, validation=0.3)
    row = load(out)["validation"][0]
    assert row == json.loads((out / "validation.jsonl").read_text().splitlines()[0])
    assert list(row.values())[1:] == [["literal"], 0.5, "a", [{"q": [[1]]}], None, "3 days", 2**70]


def test_a_pair_reads_as_the_search_wrote_it(forest, tmp_path, rows_of):
    out = tmp_path / "out"
    stepmine.export("ppm", format="trl", out=out, workspace=forest.workspace, validation=0)
    exported = pq.read_table(out / "train.parquet").to_pylist()
    for row, pair in zip(exported, rows_of("ppm", forest.workspace), strict=True):
        assert row["prompt"] == render(
            Rstar.tuned_prompt, pair["question"], pair["prefix"] or Rstar.opening
        )
        for side in ("chosen", "rejected"):
            whole = render(Rstar.tuned_prompt, pair["question"], pair["prefix"] + pair[side])
            assert row["prompt"] + row[side] == whole


def test_splits_keep_families_together_in_every_round_and_recipe(tmp_path):
    workspace = tmp_path / "workspace"
    originals = [f"Original {i}?" for i in range(30)]
    family = {each: each for each in originals}
    family |= {f"Rewrite {j} of {each}": each for each in originals for j in range(2)}
    rows = [{"question": each, "original_question": original} for each, original in family.items()]
    add_problems(workspace, tmp_path, rows)
    store(workspace, dict.fromkeys(family, SOLVED))
    store(workspace, dict.fromkeys(list(family)[20:50], SOLVED), round=2)
    found = {"train": set(), "validation": set()}
    for recipe, round in [("sft", 1), ("sft", 2), ("ppm", None)]:
        out = tmp_path / f"{recipe}-{round}"
        stepmine.export(
            recipe, format="parquet", out=out, workspace=workspace, round=round, validation=0.3
        )
        for split, families in found.items():
            questions = pq.read_table(out / f"{split}.parquet")["question"].to_pylist()
            families.update(family[each] for each in questions)
    assert not found["train"] & found["validation"]
    assert 3 < len(found["validation"]) < 15


def test_the_manifest_accounts_for_every_byte_and_row(mined, tmp_path):
    for name in "ab":
        stepmine.export("sft", format="trl", out=tmp_path / name, workspace=mined)
    files = contents(tmp_path / "a")
    assert files == contents(tmp_path / "b")
    manifest = json.loads(files.pop("manifest.json"))
    assert manifest["files"] == {
        name: {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
        for name, data in files.items()
    }
    rows = sum(split["rows"] for split in manifest["splits"].values())
    dropped = sum(drop["rows"] for drop in manifest["funnel"]["drops"])
    assert rows + dropped == len(stepmine.sql("FROM trajectories", workspace=mined))
    judged = stepmine.sql(manifest["recipe"]["sql"][1], workspace=mined)
    assert judged["drop_reason"].null_count == rows
    [run] = manifest["lineage"]["runs"]
    assert run["job"]["policy"]["model"] == "simulated"
    [source] = manifest["lineage"]["sources"]
    assert source["problems"] == len(
        stepmine.sql("SELECT DISTINCT problem_id FROM sft", workspace=mined)
    )


def test_a_users_recipe_cannot_give_a_trainer_an_evaluation_problem(forest, tmp_path):
    (recipe := tmp_path / "all.sql").write_text("SELECT problem_id, text FROM trajectories")
    out = tmp_path / "out"
    done = stepmine.export(
        recipe, format="rstar", out=out, workspace=forest.workspace, validation=0
    )
    questions = {row["query"] for row in json.loads((out / "train.json").read_text())}
    query = "SELECT question FROM problems WHERE role = 'eval' OR eval_match IS NOT NULL"
    held_out = set(stepmine.sql(query, workspace=forest.workspace)["question"].to_pylist())
    assert held_out
    assert not questions & held_out
    assert [drop.reason for drop in done.funnel.drops] == ["not_trainable"]
    assert done.rows == {"train": done.funnel.kept}


def test_only_an_export_is_overwritten_and_only_on_request(one_tree, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    options = {"out": out, "workspace": one_tree, "validation": 0}
    stepmine.export("sft", format="trl", **options)
    before = contents(out)
    with pytest.raises(stepmine.UsageError, match="--overwrite"):
        stepmine.export("sft", format="jsonl", **options)
    with pytest.raises(stepmine.EmptyExport):
        stepmine.export("sft", format="jsonl", overwrite=True, parameters={"keep": 0}, **options)
    assert contents(out) == before
    stepmine.export("sft", format="jsonl", overwrite=True, **options)
    assert set(contents(out)) == {"README.md", "manifest.json", "train.jsonl"}
    (out / "notes.txt").write_text("mine")
    with pytest.raises(stepmine.UsageError, match=r"notes\.txt"):
        stepmine.export("sft", format="trl", overwrite=True, **options)
    assert list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize("kind", ["working folder", "mount point"])
def test_a_folder_that_must_stay_is_filled(one_tree, tmp_path, monkeypatch, kind):
    (out := tmp_path / "out").mkdir()
    if kind == "working folder":
        monkeypatch.chdir(out)
    else:
        monkeypatch.setattr(os.path, "ismount", lambda path: path == str(out))
    before = out.stat()
    for format in ("trl", "jsonl"):
        stepmine.export(
            "sft", format=format, out=out, workspace=one_tree, validation=0, overwrite=True
        )
        assert os.path.samestat(out.stat(), before)
    assert set(contents(out)) == {"README.md", "manifest.json", "train.jsonl"}


def test_an_interrupted_export_leaves_nothing(forest, tmp_path, monkeypatch):
    def interrupt(rows, layout, askings, written, split):
        assert not (tmp_path / "out").exists()
        if written.rows:
            raise KeyboardInterrupt
        return rows

    monkeypatch.setattr(dataset, "_BATCH_ROWS", 16)
    monkeypatch.setattr(dataset, "_convert", interrupt)
    with pytest.raises(KeyboardInterrupt):
        stepmine.export("sft", format="trl", out=tmp_path / "out", workspace=forest.workspace)
    assert not list(tmp_path.iterdir())


def test_workspace_and_export_on_an_object_store(mined, tmp_path, monkeypatch):
    fs, root = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    fs.put(str(mined), f"{root}/workspace", recursive=True)
    options = {"format": "trl", "out": f"{root}/out", "workspace": f"{root}/workspace"}
    put_file = type(fs).put_file

    def fail_at_the_card(self, local, remote):
        if remote.endswith("README.md"):
            raise ConnectionError("reset")
        put_file(self, local, remote)

    with monkeypatch.context() as patch:
        patch.setattr(type(fs), "put_file", fail_at_the_card)
        with pytest.raises(stepmine.StepmineError, match=r"Cannot write .* reset"):
            stepmine.export("sft", **options)
    assert not fs.exists(f"{root}/out/manifest.json")
    stepmine.export("sft", **options)
    stepmine.export("sft", format="trl", out=tmp_path / "local", workspace=mined)
    local = contents(tmp_path / "local")
    assert {path.rpartition("/")[2] for path in fs.find(f"{root}/out")} == set(local)
    assert fs.cat_file(f"{root}/out/train.parquet") == local["train.parquet"]
    fs.rm(root, recursive=True)


def test_a_damaged_file_is_named(one_tree, tmp_path):
    workspace = shutil.copytree(one_tree, tmp_path / "workspace")
    [file] = workspace.glob("trajectories/*/*")
    file.write_bytes(bytes(file.stat().st_size))
    with pytest.raises(stepmine.StepmineError, match=file.name):
        stepmine.export("sft", format="trl", out=tmp_path / "out", workspace=workspace)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["sft", "--set", "max_chars=5"], 1, "The rule too_long dropped the last 1."),
        (["ppm", "--set", "min_gap=3"], 1, "`min_gap` apart. It is 3.0; change it with --set."),
        (["sft", "--dry-run", "--format", "trll"], 2, "Did you mean trl?"),
        (["sft", "--validation", "0.99999"], 1, "Add --validation 0"),
        (["sft", "--validation", "5"], 2, "from 0 to under 1"),
        (["sft", "--round", "4"], 2, "Round 4 has no results"),
        (["sft", "--format", "trll"], 2, "Did you mean trl?"),
        (["sft", "--set", "keep"], 2, "NAME=VALUE"),
        (["ppm", "--format", "verl"], 2, "Use one of trl, llama-factory, openrlhf, rstar"),
        (["stf"], 2, "Did you mean sft?"),
        (["missing.sql"], 2, "Cannot read the SQL file missing.sql"),
    ],
)
def test_the_command_says_what_is_wrong(cli, one_tree, tmp_path, arguments, status, message):
    result = cli("export", *arguments, "-w", one_tree, "--out", tmp_path / "out")
    assert (result.status, result.out) == (status, "")
    assert message in result.err
    assert not list(tmp_path.iterdir())


def test_a_copied_recipe_runs_with_a_rule_of_the_users(cli, one_tree, tmp_path):
    rule = "WHEN verdict = 'wrong' THEN 'mine'  -- My own rule.\nWHEN verdict IS DISTINCT"
    recipe = tmp_path / "mine.sql"
    recipe.write_text(cli("recipes", "sft").out.replace("WHEN verdict IS DISTINCT", rule))
    result = cli("export", recipe, "-w", one_tree, "--dry-run")
    lines = [" ".join(line.split()) for line in result.out.splitlines()[1:]]
    assert lines == ["candidates 2", "mine -1 My own rule.", "kept 1"]
