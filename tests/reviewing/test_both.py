"""Rollouts and a review together, by the command that measures them on ProcessBench."""

import json
import random
import sys

import pytest

import stepmine
from benchmarks import processbench
from stepmine.jobs.review import plan_review
from testbed.completions_server import MODEL
from testbed.simulation.completer import World, first_error, serving
from tests.reviewing.sums import critic, job, parts, rows

RUN, WORLD = "solutions-sums", World(steps=(4, 7), recoveries=(0.0,), cut_off=0)
FOUND = """
SELECT problem_id, leaf_id, given_first_error, s.first_error, r.first_error AS by_review,
    CASE WHEN s.verdict = 'correct' THEN -1 ELSE (len(steps) - 1) // 2 END
FROM solutions s JOIN trajectories USING (run, problem_id, leaf_id)
JOIN reviewed r USING (run, problem_id, leaf_id)
"""


def misses_late_errors(written, seed, body):
    error = first_error(body["messages"][-1]["content"], parts(body))
    return f"First wrong part: {error + 1 if 0 <= error < 2 else 'none'}"


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """A workspace in which 24 of 30 problems, each with one solution, were looked at."""
    folder, rng = tmp_path_factory.mktemp("both"), random.Random(0)
    with (file := folder / "processbench_sums.jsonl").open("w") as lines:
        for problem in map(WORLD.problem, map(str, range(30))):
            steps = WORLD.solution(problem["question"], rng)
            label = first_error(problem["question"], steps)
            print(json.dumps(problem | {"steps": steps, "label": label}), file=lines)
    with serving(WORLD) as policy, critic(misses_late_errors) as reviewer:
        settings = job(reviewer, "kept") | {"run": {"limit": 24}}
        settings["policy"] = {"backend": "server", "url": policy.url, "model": MODEL}
        (folder / "job.yaml").write_text(json.dumps(settings))
        command = ["", file, folder / "job.yaml", "-w", folder / "workspace"]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", list(map(str, command)))
            processbench.main()
    return folder / "workspace"


def test_every_method_is_measured_on_the_same_solutions(measured, cli):
    found = rows(measured, FOUND)
    faulty = [row for row in found if row[2] >= 0]
    comparison = stepmine.audit(run=RUN, workspace=measured).comparison
    assert (comparison.given, comparison.compared, comparison.faulty) == (30, 24, len(faulty))
    for method, column in zip(comparison.methods, (5, 3, 4), strict=True):
        hits = sum(row[column] == row[2] for row in faulty)
        assert 0 < hits == round(method.on_faulty.value * len(faulty))
    baseline, rollouts, review = comparison.methods
    assert baseline.generated_tokens == 0 < review.generated_tokens == 4 * 24
    assert rows(measured, "SELECT sum(generated_tokens) FROM first_errors") == [
        (rollouts.generated_tokens,)
    ]
    (agreement,) = comparison.agreements
    agreed = sum(row[3] == row[4] for row in found)
    assert agreement.both.solutions == agreement.baseline.solutions == agreed < 24
    assert agreement.both.generated_tokens == rollouts.generated_tokens + 4 * 24
    assert agreement.both.f1.value > review.f1.value
    assert f"{agreed} of 24" in cli("audit", "--run", RUN, "-w", measured).out


def test_step_labels_take_the_errors_that_label_found(measured, rows_of):
    found = {row[:2]: row[3:5] for row in rows(measured, FOUND)}

    def errors(**parameters):
        labelled = rows_of("step_labels", measured, use_given_errors=False, **parameters)
        return {
            (row["problem_id"], row["leaf_id"]): len(row["labels"]) - 1
            for row in labelled
            if not all(row["labels"])
        }

    located = {key: own for key, (own, _) in found.items() if own not in (None, -1)}
    agreed = {key: own for key, own in located.items() if own == found[key][1]}
    assert errors(reviews="ignore") == located
    assert errors(reviews="agree") == errors() == agreed != located


def test_a_sampled_step_label_is_sound_only_at_the_very_step(measured, tmp_path):
    options = {"run": RUN, "workspace": measured, "reviewers": [MODEL]}
    drawing = {
        "recipe": "step_labels",
        "parameters": {"reviews": "ignore", "use_given_errors": False},
    }
    (sample,) = stepmine.audit(out=tmp_path / "sample.jsonl", **drawing, **options).samples
    found = {row[:2]: row[3:5] for row in rows(measured, FOUND)}
    for row in sample.rows:
        label, review = found.get((row["problem_id"], row["leaf_id"]), (None, None))
        is_earlier = review not in (None, -1) and not 0 <= label <= review
        fault = "wrong_called_right" if is_earlier else "right_called_wrong"
        assert row["verdict"] == (None if review is None else "sound" if label == review else fault)
    assert min(map(sample.count, (None, "sound", "right_called_wrong"))) > 0


def test_doubt_is_a_flag_on_a_right_answer_or_an_error_that_was_not_located(measured):
    settings = {"reviewer": {"model": "another"}, "review": {"solutions": "doubtful"}}
    wanted = plan_review(settings, RUN, measured, ())[1].kind.wanted
    query = """SELECT problem_id, s.verdict = 'correct', flags, first_error
        FROM solutions s JOIN trajectories USING (run, problem_id, leaf_id)"""
    doubts = {
        key: bool(flags) if is_right else error is None
        for key, is_right, flags, error in rows(measured, query)
    }
    assert set() < set(wanted.problems) == set(filter(doubts.get, doubts)) < set(doubts)
