import random
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

import stepmine
from stepmine.runs.projection import Interval, project_count, project_sum
from testbed.simulation.engine import Costs
from testbed.simulation.server import serving
from tests.support.simulated import simulated_job


def test_intervals_cover_the_truth_about_95_times_in_100():
    rng = random.Random(0)
    costs = [rng.expovariate(1) for _ in range(2000)]
    samples = [rng.sample(costs, 100) for _ in range(400)]
    sums = [project_sum(sample, 2000) for sample in samples]
    counts = [project_count(sum(x > 1 for x in sample), 100, 2000) for sample in samples]
    for intervals, truth in ((sums, sum(costs)), (counts, sum(x > 1 for x in costs))):
        assert 0.91 < sum(each.low <= truth <= each.high for each in intervals) / 400 < 0.99


def test_a_pilot_of_everything_is_exact_and_is_not_training_data(mined_copy, simulated_server):
    examples = stepmine.sql("FROM sft ORDER BY ALL", workspace=mined_copy)
    (actual,) = stepmine.status(workspace=mined_copy)
    pilot = stepmine.estimate(simulated_job(simulated_server), workspace=mined_copy, gpus=4)
    for name in ("generated_tokens", "solved", "trajectories", "pairs"):
        assert getattr(pilot, name) == Interval(*[pytest.approx(getattr(actual, name))] * 3)
    assert pilot.gpu_hours.value == pytest.approx(4 * pilot.seconds.value / 3600)
    assert stepmine.sql("FROM sft ORDER BY ALL", workspace=mined_copy) == examples
    assert stepmine.status(workspace=mined_copy) == [actual]


def test_a_pilot_searches_its_sample_alone(mined_copy, simulated_server):
    pilot = stepmine.estimate(simulated_job(simulated_server), workspace=mined_copy, sample=6)
    query = f"SELECT generated_tokens FROM outcomes WHERE run = '{pilot.run}'"
    tokens = stepmine.sql(query, workspace=mined_copy)["generated_tokens"].to_pylist()
    assert (len(tokens), pilot.sampled, pilot.problems) == (6, 6, 24)
    assert (
        pilot.generated_tokens.low < pilot.generated_tokens.value == pytest.approx(4 * sum(tokens))
    )


@pytest.mark.parametrize(
    ("costs", "is_limit"),
    [(Costs(request=0.02), True), (Costs(decode_token=0.001, slots=2), False)],
    ids=["front end", "GPU"],
)
def test_status_and_estimate_tell_when_the_front_end_is_the_limit(mined_copy, costs, is_limit):
    with serving(costs=costs) as server, ThreadPoolExecutor(1) as pool:
        pilot = stepmine.estimate(simulated_job(server), workspace=mined_copy, sample=16)
        run = pool.submit(stepmine.generate, simulated_job(server, round=2), workspace=mined_copy)
        named = set()
        while not wait([run], 0.3).done:
            now = stepmine.status(workspace=mined_copy)[-1].activity
            named |= {now.bottleneck} if now and now.front_end_load is not None else set()
    assert pilot.front_end_load is not None
    assert pilot.is_limited_by_front_end == is_limit
    assert ("front end" if is_limit else "policy") in named
    assert is_limit or "front end" not in named
