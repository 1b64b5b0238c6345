"""A worker as a cluster's runner uses it, with a driver on another machine."""

import time

import pytest

import stepmine
from stepmine.curation.backlog import Backlog
from stepmine.pipelines.work_order import WorkOrder
from stepmine.pipelines.worker import Worker
from stepmine.runs.kinds.generate import Generate
from stepmine.store.launches import DRIVER, Heartbeat, Launch
from stepmine.store.workspace import Workspace
from tests.support.simulated import import_simulated, simulated_job


@pytest.fixture
def order(simulated_server, tmp_path, monkeypatch):
    store = Workspace.open(import_simulated(tmp_path, 4))
    job = stepmine.load_job(simulated_job(simulated_server, run={"shard_size": 2}))
    with monkeypatch.context() as patch:
        patch.setattr("stepmine.store.owners._host", lambda: "elsewhere")
        launch = Launch.create(store, 1, "round-1", 4)
    plan = Generate.plan(store, job)
    launch.write_plan(Backlog(store, job.run, (), plan.scope).shards())
    return WorkOrder(store.uri(), launch.name, 1, job.run, plan.kind, plan.toolset)


def test_a_finished_shard_that_is_handed_out_again_costs_no_request(order, simulated_server):
    requests = []
    for shard in (0, 0, 1):
        before, worker = simulated_server.stats()["requests"], Worker(order)
        worker.admit(shard)
        worker.drain()
        worker.close()
        requests.append(simulated_server.stats()["requests"] > before)
    assert requests == [True, False, True]


def test_an_idle_worker_ends_once_its_driver_is_silent(order, monkeypatch):
    launch = order.open_launch()
    launch.write_beat(DRIVER, Heartbeat(0, time.time()), None)
    worker = Worker(order)
    worker.admit(0)
    worker.drain()
    assert not launch.is_dead()
    monkeypatch.setattr("stepmine.store.launches._SILENT_SECONDS", 2)  # The worker beats oftener.
    worker.ended.result(timeout=60)
    assert "taken for dead" in launch.stop_reason()
