"""Mutual reasoning as a source of labels, and as a check on golds."""

import json
import shutil

import pyarrow.parquet as pq
import pytest

import stepmine
from stepmine.formats.lines import Lines
from stepmine.formats.templates import render
from tests.jobs.test_evaluate import rows, write
from tests.support.talker import Talker, serving

SUMS = [(f"What is {a} plus 7?", a + 7) for a in range(8)]
BOTH = {"label_sources": "gold,consensus"}


@pytest.fixture(scope="module")
def job():
    with serving(Talker(0.4)) as server:
        yield {
            "policy": server.model,
            "discriminator": server.model,
            "search": {"strategy": "mutual"},
            "mutual": {"rollouts": 12, "votes": 3},
        }


@pytest.fixture(scope="module")
def mixed(job, mined, tmp_path_factory):
    """One round, with 24 problems that have golds and 8 that have none."""
    folder = tmp_path_factory.mktemp("mixed")
    workspace = shutil.copytree(mined, folder / "w")
    (folder / "open.jsonl").write_text("".join(json.dumps({"question": q}) + "\n" for q, _ in SUMS))
    stepmine.import_problems(folder / "open.jsonl", workspace=workspace, no_answers=True)
    made = stepmine.generate(job, workspace=workspace)
    assert (made.run, made.done, made.failed) == ("consensus-1", 8, 0)
    return workspace


def exported(recipe, workspace, out, **parameters):
    stepmine.export(
        recipe, workspace=workspace, format="trl", out=out, parameters=parameters, validation=0
    )
    return pq.read_table(out / "train.parquet").to_pylist()


def test_labels_are_marked_and_follow_the_chosen_answer(mixed):
    assert rows(
        mixed,
        """SELECT DISTINCT label_source, t.answer = c.answer, verdict
        FROM trajectories t JOIN consensus c USING (round, run, problem_id) ORDER BY ALL""",
    ) == [("consensus", False, "wrong"), ("consensus", True, "correct")]
    assert rows(mixed, "SELECT count(*) FROM consensus WHERE confidence BETWEEN 0.1 AND 1") == [
        (8,)
    ]
    assert rows(mixed, "FROM evaluations") == []
    assert [(each.run, each.done, each.problems) for each in stepmine.status(workspace=mixed)] == [
        ("round-1", 24, 24),
        ("consensus-1", 8, 8),
    ]


@pytest.mark.parametrize(
    "recipe",
    ["sft", "ppm", "ppm_paper", "random", "rejection_sampling", "outcome_labels", "q_values"],
)
def test_a_recipe_takes_them_only_when_asked(recipe, mixed, mined, tmp_path):
    gold = exported(recipe, mined, tmp_path / "gold")
    assert exported(recipe, mixed, tmp_path / "default") == gold
    added = [row for row in exported(recipe, mixed, tmp_path / "both", **BOTH) if row not in gold]
    prompts = tuple(render(Lines.tuned_prompt, question) for question, _ in SUMS)
    assert added
    assert all(row["prompt"].startswith(prompts) for row in added)
    assert "agreement of two models" in (tmp_path / "both/README.md").read_text()
    assert "agreement of two models" not in (tmp_path / "default/README.md").read_text()


def test_a_weak_consensus_is_left_out(mixed, tmp_path):
    ((middle,),) = rows(mixed, "SELECT median(confidence) FROM consensus")
    kept = exported("sft", mixed, tmp_path, label_sources="consensus", min_confidence=middle)
    sure = rows(mixed, f"SELECT problem_id FROM consensus WHERE agreed AND confidence >= {middle}")
    assert {(row["problem_id"],) for row in kept} == set(sure)
    assert 0 < len(sure) < 8


def test_what_the_discriminator_never_confirms_is_left_out(job, tmp_path):
    class Contrary(Talker):
        def write(self, prompt, rng):
            return " The answer is 1000.\n\n"

    with serving(Contrary()) as second:
        changes = {"discriminator": second.model}
        file = write(tmp_path / "p.jsonl", SUMS[:2])
        stepmine.import_problems(file, workspace=tmp_path / "w", no_answers=True)
        stepmine.generate(job, workspace=tmp_path / "w", overrides=changes)
    funnel = stepmine.funnel("sft", workspace=tmp_path / "w", parameters=BOTH)
    assert ([drop.reason for drop in funnel.drops], funnel.kept) == (["consensus_unconfirmed"], 0)
    with pytest.raises(stepmine.UsageError, match="need a second model"):
        stepmine.generate(job | {"discriminator": None}, workspace=tmp_path / "w")


def test_golds_that_come_later_replace_the_consensus(mixed, tmp_path):
    workspace = shutil.copytree(mixed, tmp_path / "w")
    assert stepmine.regrade(workspace=workspace).changed_verdicts == {}
    file = write(tmp_path / "golds.jsonl", SUMS)
    stepmine.import_problems(file, workspace=workspace, update_golds=True)
    drops = stepmine.funnel("sft", workspace=workspace, parameters=BOTH).drops
    assert drops[0].reason == "stale_labels"
    stepmine.regrade(workspace=workspace)
    assert rows(workspace, "SELECT DISTINCT label_source FROM trajectories") == [("gold",)]
    assert rows(
        workspace, "SELECT count(DISTINCT problem_id) FROM sft WHERE run = 'consensus-1'"
    ) == [(8,)]
    assert rows(workspace, "FROM evaluations") == []
    exported("sft", workspace, tmp_path / "sft")
    lineage = json.loads((tmp_path / "sft/manifest.json").read_text())["lineage"]
    assert {each["run"] for each in lineage["runs"]} == {"round-1", "consensus-1"}
    assert "agreement of two models" not in (tmp_path / "sft/README.md").read_text()


def test_a_wordy_answer_that_wins_labels_as_its_bare_value_would(job, tmp_path):
    class Wordy(Talker):
        def write(self, prompt, rng):
            text = super().write(prompt, rng)
            return text.replace("answer is ", "answer is Tom has ") if rng.random() < 0.5 else text

    stepmine.import_problems(
        write(tmp_path / "p.jsonl", SUMS), workspace=tmp_path / "w", no_answers=True
    )
    with serving(Wordy()) as server:
        stepmine.generate(job | {"policy": server.model}, workspace=tmp_path / "w")
    assert rows(tmp_path / "w", "SELECT bool_or(answer LIKE 'Tom%') FROM consensus") == [(True,)]
    assert rows(
        tmp_path / "w",
        """SELECT DISTINCT regexp_extract(t.answer, '\\d+') = regexp_extract(c.answer, '\\d+'),
            verdict
        FROM trajectories t JOIN consensus c USING (problem_id) ORDER BY ALL""",
    ) == [(False, "wrong"), (True, "correct")]


def test_an_audit_finds_the_wrong_gold(job, tmp_path):
    workspace = tmp_path / "w"
    stepmine.import_problems(
        write(tmp_path / "p.jsonl", [(SUMS[0][0], 99), (SUMS[1][0], 99), *SUMS[2:]]),
        workspace=workspace,
    )
    (recipe := tmp_path / "doubted.sql").write_text(
        f"SELECT problem_id FROM problems WHERE question <> '{SUMS[1][0]}'"
    )
    changes = {"evaluate": {"method": "mutual", "recipe": str(recipe)}, "mutual.rollouts": 32}
    assert stepmine.evaluate(job, workspace=workspace, overrides=changes).done == 7
    stepmine.export("audited_golds", workspace=workspace, format="jsonl", out=tmp_path / "audit")
    (found,) = map(json.loads, (tmp_path / "audit/train.jsonl").read_text().splitlines())
    assert (found["question"], found["answer"], found["suggested_answer"]) == (
        SUMS[0][0],
        "99",
        "7",
    )
