"""`evaluate` through the whole pipeline, with simulated models."""

import json
import shutil
import subprocess
import sys
import zlib
from dataclasses import astuple
from statistics import fmean, stdev

import pytest
import yaml

import stepmine
from stepmine.training.metrics import wilson
from testbed.rig import all_rows
from testbed.simulation.server import serving as serving_puzzles
from testbed.simulation.world import write_problems
from tests.support.simulated import simulated_job
from tests.support.talker import Talker, serving

METHODS = ("greedy", "self_consistency", "best_of_n", "weighted_vote", "beam", "mcts", "mutual")
SMALL = {"samples": 4, "candidates": 3, "rollouts": 2, "beam_width": 2}


def rows(workspace, query):
    with stepmine.connect(workspace=workspace) as connection:
        return connection.sql(query).fetchall()


def write(path, problems):
    path.write_text("".join(json.dumps({"question": q, "answer": a}) + "\n" for q, a in problems))
    return path


@pytest.fixture(scope="module")
def models(simulated_server):
    """A job that has every model. Its reward model's scores are arbitrary, and always the same."""
    with serving(
        Talker(0.5), logit=lambda text: zlib.crc32(text.encode()) % 100 / 25 - 2
    ) as server:
        reward = server.model | {"scale": 2, "closing_token": ""}
        job = simulated_job(simulated_server, evaluate=SMALL, mutual={"rollouts": 6, "votes": 3})
        yield job | {"reward": reward, "discriminator": server.model}, server


@pytest.fixture(scope="module")
def puzzles(tmp_path_factory):
    file = write_problems(tmp_path_factory.mktemp("puzzles") / "puzzles.jsonl", 6, 1)
    return [(row["question"], int(row["answer"])) for row in map(json.loads, file.open())]


@pytest.fixture(scope="module")
def scored(models, puzzles, tmp_path_factory):
    """Best-of-4 with three seeds, on two problem sets."""
    folder = tmp_path_factory.mktemp("scored")
    for name, part in (("first", puzzles[:2]), ("second", puzzles[2:])):
        file = write(folder / f"{name}.jsonl", part)
        stepmine.import_problems(file, workspace=folder / "w", role="eval")
    changes = {"evaluate.method": "best_of_n", "evaluate.seeds": 3}
    return folder / "w", stepmine.evaluate(models[0], workspace=folder / "w", overrides=changes)


@pytest.mark.parametrize("method", METHODS)
def test_changing_every_gold_changes_no_chosen_answer(method, models, puzzles, tmp_path):
    job, server = models
    if method == "mutual":
        job = job | {"policy": server.model}
        puzzles = [(f"What is {a} plus 7?", a + 7) for a in range(6)]
    found = []
    for turn in (0, 1):
        workspace, file = tmp_path / str(turn), write(tmp_path / f"{turn}.jsonl", puzzles)
        changes = {"evaluate.method": method}
        made = stepmine.evaluate(job, workspace=workspace, problems=file, overrides=changes)
        assert (made.done, made.failed) == (6, 0)
        queries = (
            "SELECT * EXCLUDE (verdict) FROM choices",
            "FROM ballots",
            "SELECT problem_id, node_id, text, prior, rollouts_ended FROM nodes",
            "SELECT problem_id, selector, verdict FROM choices",
        )
        found.append([rows(workspace, f"{query} ORDER BY ALL") for query in queries])
        # Next, a wrong choice becomes the gold, and a right one ceases to be.
        given = "SELECT question, min(c.answer) FROM choices c JOIN problems USING (problem_id)"
        chosen = dict(rows(workspace, f"{given} GROUP BY ALL"))
        puzzles = [
            (q, a + 1 if chosen[q] in (None, str(a)) else int(chosen[q])) for q, a in puzzles
        ]
    assert found[0][:3] == found[1][:3]
    assert found[0][3] != found[1][3]

    # So regrading against the other golds gives what searching with them gave.
    stepmine.import_problems(file, workspace=tmp_path / "0", role="eval", update_golds=True)
    stepmine.regrade(workspace=tmp_path / "0")
    assert all_rows(tmp_path / "0") == all_rows(workspace)


def test_the_figures_are_those_of_the_choices(scored):
    workspace, made = scored
    by_seed = dict(
        rows(
            workspace,
            """SELECT selector, list(share) FROM (SELECT selector, avg((verdict = 'correct')::INT)
            AS share FROM choices GROUP BY selector, tree) GROUP BY selector""",
        )
    )
    whole = {f.selector: f for f in made.figures if (f.problem_set, f.n) == (None, 4)}
    assert len(by_seed) == 9
    assert any(whole[selector].seed_sd > 0 for selector in by_seed)
    for selector, shares in by_seed.items():
        found, mean = whole[selector], fmean(shares)
        assert (found.seed_sd, *astuple(found.accuracy)) == pytest.approx(
            (stdev(shares), mean, *wilson(mean, 6)), abs=1e-9
        )
    own, mean = made.result, fmean(by_seed["best:min"])
    assert own == whole["best:min"]
    ((tokens,),) = rows(workspace, "SELECT sum(generated_tokens) FROM outcomes")
    assert own.generated_tokens == pytest.approx(tokens / 18)
    assert {(f.problem_set, f.problems) for f in made.figures} == {
        (None, 6), ("first", 2), ("second", 4),
    }  # fmt: skip
    assert rows(workspace, "SELECT run, method, reward, accuracy FROM evaluations") == [
        (made.run, "best_of_n", "toy", pytest.approx(mean))
    ]
    assert rows(workspace, "FROM sft") == rows(workspace, "FROM ppm") == []


def test_the_same_settings_resume_and_others_start_a_run(scored, models, tmp_path):
    workspace, made = shutil.copytree(scored[0], tmp_path / "w"), scored[1]
    changes = {"evaluate.method": "best_of_n", "evaluate.seeds": 3, "run.concurrency": 2}
    again = stepmine.evaluate(models[0], workspace=workspace, overrides=changes)
    assert (again.run, again.this_call.problems, again.result) == (made.run, 0, made.result)
    with serving_puzzles() as other:  # The same name, and perhaps other weights.
        moved = changes | {"policy.url": other.policy["url"], "run.limit": 1}
        assert stepmine.evaluate(models[0], workspace=workspace, overrides=moved).run != made.run
    changes |= {"policy.temperature": 1.0, "run.limit": 1}
    assert stepmine.evaluate(models[0], workspace=workspace, overrides=changes).run != made.run
    with pytest.raises(stepmine.UsageError, match=r"temperature: 0\.7, now 1\.0\n.*--name"):
        stepmine.evaluate(
            models[0], workspace=workspace, overrides=changes | {"evaluate.name": made.run}
        )


def test_another_reward_model_scores_the_same_samples_with_no_policy(scored, models, tmp_path):
    workspace, made = shutil.copytree(scored[0], tmp_path / "w"), scored[1]
    with serving() as gone:
        pass
    changes = {"evaluate.method": "weighted_vote", "evaluate.samples_from": made.run}
    job = models[0] | {"policy": gone.model}
    again = stepmine.evaluate(job, workspace=workspace, overrides=changes | {"reward.bias": 1})
    assert (again.done, again.this_call.generated_tokens) == (6, 0)
    assert again.result.generated_tokens == pytest.approx(made.result.generated_tokens)
    pairs = rows(
        workspace,
        f"""SELECT a.text = b.text, a.prior, b.prior FROM (FROM nodes WHERE run = '{made.run}') a
        FULL JOIN (FROM nodes WHERE run = '{again.run}') b USING (problem_id, tree, node_id)""",
    )
    assert all(same and (old is new is None or old < new) for same, old, new in pairs)
    with pytest.raises(stepmine.UsageError, match=f"no such run.*It has: {made.run}"):
        stepmine.evaluate(
            job, workspace=workspace, overrides=changes | {"evaluate.samples_from": "x"}
        )


def test_a_users_prompt_replaces_ours_and_an_edit_starts_a_new_run(tmp_path):
    file, runs = write(tmp_path / "p.jsonl", [("What is 1 plus 2?", 3)]), set()
    with serving() as server:
        job = {"policy": server.model, "evaluate": {"style": "prose"}, "prose": {"solve": "my.txt"}}
        (tmp_path / "job.yaml").write_text(yaml.safe_dump(job))
        for word in ("Reckon", "Ponder"):
            (tmp_path / "my.txt").write_text(word + " {x}: {question}")
            made = stepmine.evaluate(tmp_path / "job.yaml", workspace=tmp_path / "w", problems=file)
            assert server.bodies[-1]["prompt"].startswith(word + " {x}: What is 1 plus 2?\n")
            runs.add(made.run)
    assert len(runs) == 2


def test_worker_processes_give_the_same_rows(scored, models, tmp_path):
    for name in ("first", "second"):
        file = scored[0].with_name(f"{name}.jsonl")
        stepmine.import_problems(file, workspace=tmp_path, role="eval")
    changes = {"evaluate.method": "best_of_n", "evaluate.seeds": 3}
    changes["run"] = {"processes": 2, "shard_size": 2, "concurrency": 1}
    stepmine.evaluate(models[0], workspace=tmp_path, overrides=changes)
    assert all_rows(tmp_path) == all_rows(scored[0])


def test_repair_rebuilds_the_choices(scored, tmp_path):
    workspace = shutil.copytree(scored[0], tmp_path / "w")
    next((workspace / "choices").rglob("*.parquet")).write_bytes(b"damaged")
    assert stepmine.repair(workspace=workspace).rebuilt == 6
    assert all_rows(workspace) == all_rows(scored[0])


def test_no_evaluation_problem_is_listed_for_labelling(scored):
    funnel = stepmine.funnel("convincing_wrong", workspace=scored[0])
    assert ([drop.reason for drop in funnel.drops], funnel.kept) == (["not_trainable"], 0)


def test_the_most_convincing_wrong_solutions_are_listed(models, puzzles, tmp_path):
    changes = {"evaluate.method": "best_of_n", "evaluate.role": "train", "evaluate.samples": 8}
    changes["reward.objective"] = "prm"
    workspace, file = tmp_path / "w", write(tmp_path / "p.jsonl", puzzles)
    stepmine.evaluate(models[0], workspace=workspace, problems=file, overrides=changes)
    stepmine.export(
        "convincing_wrong",
        workspace=workspace,
        format="parquet",
        out=tmp_path / "out",
        parameters={"keep": 1},
        validation=0,
    )
    listed = rows(workspace, f"SELECT problem_id, score FROM '{tmp_path}/out/train.parquet'")
    highest = """SELECT problem_id, max(score) FROM ballots NATURAL JOIN trajectories
        WHERE verdict = 'wrong' AND NOT list_contains(flags, 'disputed') GROUP BY ALL"""
    assert len(listed) > 1
    assert dict(listed) == pytest.approx(dict(rows(workspace, highest)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"evaluate.method": "mcts", "reward": None}, "needs a reward model"),
        ({"evaluate.method": "beam", "reward.objective": "orm"}, "outcome model"),
        ({"evaluate.role": "train"}, "No problem can be searched"),
        ({"evaluate.name": "../up"}, "evaluate.name"),
        ({"evaluate.samples_from": "x"}, "samples_from is for"),
        ({"evaluate.method": "mutual", "prose.solve": "absent.txt"}, "Cannot read prose.solve"),
        ({"mutual.actions": {"line": 0, "rest": 0, "subquestion": 0}}, "no action could reach"),
        ({"evaluate.recipe": "suspect_golds"}, "keeps no problem"),
    ],
)
def test_what_cannot_work_is_refused_before_any_search(scored, models, changes, message):
    with pytest.raises(stepmine.UsageError, match=message):
        stepmine.evaluate(models[0], workspace=scored[0], overrides=changes)


def test_the_command_prints_the_figures(scored, models, tmp_path):
    (file := tmp_path / "job.yaml").write_text(yaml.safe_dump(models[0]))
    options = ["-w", scored[0], "--method", "best_of_n", "--set", "evaluate.seeds=3"]
    command = [sys.executable, "-m", "stepmine", "evaluate", file, *options]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed.startswith(
        f"{scored[1].run}\n  Accuracy    {scored[1].result.accuracy.value:.1%}"
    )
    for part in ("standard deviation", "weighted:min", "pass@N", "second       4"):
        assert part in printed
