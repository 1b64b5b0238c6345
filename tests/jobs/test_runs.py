"""Trying a setting beside a round: named runs, `run.where`, and `runs compare`."""

import shutil
from unittest.mock import patch

import numpy as np
import pytest

import stepmine
from stepmine import UsageError
from stepmine.runs.paired import paired_rate, paired_share
from tests.support.commands import cli
from tests.support.simulated import simulated_job

SHORT = "length(question) < (SELECT median(length(question)) FROM problems)"


def column(workspace, query):
    return stepmine.sql(query, workspace=workspace).column(0).to_pylist()


@pytest.fixture(scope="module")
def tried(mined, simulated_server, tmp_path_factory):
    """The mined round, and beside it the run `cheap` on its shorter questions."""
    workspace = shutil.copytree(mined, tmp_path_factory.mktemp("tried") / "workspace")
    changes = {"search.rollouts": 2, "run.where": SHORT}
    job = simulated_job(simulated_server)
    summary = stepmine.generate(job, workspace=workspace, overrides=changes, name="cheap")
    assert summary.run == "round-1-cheap"
    return workspace


def test_a_named_run_is_exported_only_when_asked_for(tried, mined, tmp_path):
    assert stepmine.funnel("sft", workspace=tried) == stepmine.funnel("sft", workspace=mined)
    assert column(tried, "SELECT DISTINCT run FROM ppm") == ["round-1"]
    stepmine.export("sft", workspace=tried, format="parquet", out=tmp_path, run="round-1-cheap")
    assert column(tried, f"SELECT DISTINCT run FROM '{tmp_path}/*.parquet'") == ["round-1-cheap"]


def test_where_takes_the_problems_that_meet_it(tried):
    wanted = column(tried, f"SELECT problem_id FROM problems WHERE {SHORT} ORDER BY 1")
    done = column(tried, "SELECT problem_id FROM outcomes WHERE run = 'round-1-cheap' ORDER BY 1")
    assert done == wanted
    assert 5 <= len(done) < 24


def test_where_may_read_results_and_comes_before_the_limit(mined_copy, simulated_server):
    where = "problem_id IN (SELECT problem_id FROM outcomes WHERE difficulty = 'medium')"
    overrides = [f"run.where={where}", "run.limit=2", "search.rollouts=1"]
    job = simulated_job(simulated_server)
    stepmine.generate(job, workspace=mined_copy, overrides=overrides, name="round-1-again")
    query = "SELECT problem_id FROM outcomes WHERE {} ORDER BY 1"
    medium = column(mined_copy, query.format("run = 'round-1' AND difficulty = 'medium'"))
    assert column(mined_copy, query.format("run = 'round-1-again'")) == medium[:2]


@pytest.mark.parametrize("where", ["question LIKE '%a: b #c%'", "'x' = problem_set", '"row" < 3'])
def test_a_condition_on_the_command_line_is_not_read_as_yaml(where):
    assert stepmine.load_job("demo", [f"run.where={where}"]).run.where == where


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"overrides": {"run.where": "levl = 5"}}, r"(?s)run\.where failed.*levl"),
        ({"overrides": {"run.where": "true; DROP VIEW problems"}}, r"run\.where failed"),
        ({"overrides": {"run.where": "length(question)"}}, "true or false"),
        ({"overrides": {"run.where": "false"}}, "takes 0 problems"),
        ({"name": "../up"}, "--name takes"),
        ({"name": ""}, "--name takes"),
        ({"name": "cheap"}, r"(?s)round-1-cheap was started with other settings.*rollouts"),
    ],
)
def test_bad_names_and_conditions_are_refused(tried, simulated_server, options, message):
    with pytest.raises(UsageError, match=message):
        stepmine.generate(simulated_job(simulated_server), workspace=tried, **options)
    assert column(tried, "SELECT run FROM runs ORDER BY 1") == ["round-1", "round-1-cheap"]


def test_status_remembers_a_limit_and_shows_every_run(tried):
    assert [state.run for state in stepmine.status(workspace=tried)] == ["round-1"]
    _, cheap = stepmine.status(workspace=tried, every_run=True)
    assert cheap.done == cheap.problems == 24 - cheap.left_out < 24
    shown = cli("status", "-w", tried).stdout
    assert "Round 1, round-1-cheap: finished" in shown
    assert f"{cheap.done} of {cheap.done} (100.0%)" in shown


def test_a_run_whose_condition_changes_is_not_finished_early(mined_copy, simulated_server):
    def search(where):
        overrides = {"run.where": where, "search.rollouts": 1}
        job = simulated_job(simulated_server)
        stepmine.generate(job, workspace=mined_copy, overrides=overrides, name="n")

    search('"row" BETWEEN 1 AND 4')
    stop = patch("stepmine.pipelines.driver.drive", return_value="It was stopped.")
    with stop, pytest.raises(stepmine.StepmineError, match="stopped"):
        search('"row" IN (5, 6)')
    query = "SELECT concat_ws(' ', state, done, problems) FROM runs WHERE run = 'round-1-n'"
    assert column(mined_copy, query) == ["unfinished 4 6"]


def test_a_comparison_counts_only_shared_problems(tried):
    found = stepmine.compare_runs("round-1", "1/round-1-cheap", workspace=tried)
    shared = "problem_id IN (SELECT problem_id FROM outcomes WHERE run = 'round-1-cheap')"
    tokens = f"SELECT avg(generated_tokens) FROM outcomes WHERE {shared} GROUP BY run ORDER BY run"
    figures = {each.name: each for each in found.figures}
    cost = figures["Tokens a problem"]
    assert [cost.first.value, cost.second.value] == pytest.approx(column(tried, tokens))
    assert cost.change.high < 1
    assert cost.is_clear
    rows = figures["sft rows a problem"]
    (in_round,) = column(tried, f"SELECT count(*) FROM sft WHERE {shared}")
    named = stepmine.funnel("sft", workspace=tried, run="round-1-cheap").kept
    counts = [found.problems * side.value for side in (rows.first, rows.second)]
    assert counts == pytest.approx([in_round, named])
    lost, gained = found.solved_only_by
    assert figures["Solved"].change.value == pytest.approx((gained - lost) / found.problems)
    assert [(key, values[1]) for key, values in found.settings.items()] == [("search.rollouts", 2)]


def test_the_commands_list_and_compare(tried):
    listed = cli("runs", "-w", tried).stdout
    assert "round-1-cheap" in listed
    assert "24 of 24" in listed
    compared = cli("runs", "-w", tried, "compare", "round-1", "round-1-cheap").stdout
    for part in ("search.rollouts", "Tokens a solved problem", "points (", " *"):
        assert part in compared
    missing = cli("runs", "compare", "round-1", "cheap", "-w", tried)
    assert missing.returncode == 2
    assert "has round-1, round-1-cheap" in missing.stderr


def test_intervals_cover_the_truth_and_pairing_narrows_them():
    rng, shares, rates = np.random.default_rng(0), 0, 0
    for _ in range(200):
        ease = rng.random(60)
        solved = np.array([rng.random(60) < ease, rng.random(60) < 0.8 * ease], float)
        change = paired_share("", *solved).change
        shares += change.low <= -0.1 <= change.high
        tokens = rng.exponential(1000, 60) * rng.uniform(0.8, 1.2, (2, 60)) * [[1], [0.9]]
        cost = paired_rate("", tokens, np.ones((2, 60)))
        rates += cost.change.low <= 0.9 <= cost.change.high
    assert min(shares, rates) >= 180
    assert cost.is_clear
    assert cost.second.high > cost.first.low


def test_a_few_equal_results_are_no_proof_of_equality():
    change = paired_share("", np.ones(5), np.ones(5)).change
    assert change.low < -0.2 < 0.2 < change.high


def test_rows_that_only_one_run_has_are_shown_in_either_order():
    rows, problems = np.array([[0] * 6, [2] * 6]), np.ones((2, 6))
    changes = [paired_rate("", each, problems).change.value for each in (rows, rows[::-1])]
    assert changes == [np.inf, 0]
