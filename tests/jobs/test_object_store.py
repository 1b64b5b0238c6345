"""A workspace on a real S3-compatible server: SeaweedFS, on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import fsspec
import pytest
import s3fs

import stepmine
from stepmine.store.workspace import Workspace
from testbed.rig import all_rows
from testbed.simulation.world import write_problems
from tests.support.simulated import simulated_job

pytestmark = pytest.mark.skipif(
    not shutil.which("weed"), reason="SeaweedFS's `weed` is not on PATH"
)

KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    names = [
        f"{part}.port{rpc}" for part in ("s3", "master", "volume", "filer") for rpc in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    folder = tmp_path_factory.mktemp("weed")
    command = ["weed", "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    command += ["-s3.port.iceberg=0", "-master.peers=none", "-master.telemetry=false"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=10MiB"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        subprocess.Popen(command, cwd=folder, env=os.environ | KEYS, **quiet) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        settings = KEYS | {"AWS_ENDPOINT_URL": endpoint, "AWS_EC2_METADATA_DISABLED": "true"}
        for name, value in settings.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", ports["s3.port"])) == 0:
                        break
                time.sleep(0.1)
            fsspec.filesystem("s3").mkdir("math")
            yield "s3://math"
        finally:
            server.kill()
            s3fs.S3FileSystem.clear_instance_cache()


def test_a_name_can_be_taken_only_once(bucket):
    store = Workspace.open(f"{bucket}/names", create=True)
    store.write_json("record.json", 1)
    with pytest.raises(FileExistsError):
        store.write_json("record.json", 2)
    assert store.read_json(["record.json", "missing.json"]) == {"record.json": 1}


def test_a_whole_round(bucket, mined, simulated_server, tmp_path):
    workspace = f"{bucket}/round"
    problems = write_problems(tmp_path / "puzzles.jsonl", 24, 0)
    fsspec.filesystem("s3").put_file(problems, f"{bucket}/puzzles.jsonl")
    stepmine.import_problems(f"{bucket}/*.jsonl", workspace=workspace)

    job = simulated_job(simulated_server, run={"shard_size": 8})
    assert stepmine.generate(job, workspace=workspace, overrides=["run.limit=10"]).done == 10
    assert stepmine.generate(job, workspace=workspace).this_call.done == 14
    assert all_rows(workspace) == all_rows(mined)
    assert stepmine.status(workspace=workspace) == stepmine.status(workspace=mined)
    assert stepmine.regrade(workspace=workspace).problems == 24
    assert stepmine.repair(workspace=workspace).damaged == ()
    assert not Workspace.open(workspace).sizes("launches")

    query = ["sql", "-w", workspace, "--format", "json", "SELECT count(*) AS n FROM sft"]
    answer = subprocess.check_output([sys.executable, "-m", "stepmine", *query])
    assert json.loads(answer) == [{"n": len(stepmine.sql("FROM sft", workspace=mined))}]

    stepmine.export("sft", workspace=workspace, format="trl", out=f"{bucket}/sft")
    assert fsspec.filesystem("s3").exists(f"{bucket}/sft/README.md")


def test_an_unfinished_copy_is_repaired(bucket, mined):
    fs, workspace = fsspec.filesystem("s3"), f"{bucket}/copy"
    for file in mined.rglob("*.*"):
        if (path := file.relative_to(mined)).parts[0] not in ("commits", "pairs"):
            fs.put_file(str(file), f"{workspace}/{path}")
    report = stepmine.repair(workspace=workspace)
    assert all_rows(workspace) == all_rows(mined)
    assert report.trashed
    assert all(map(fs.exists, report.trashed))


def test_a_missing_bucket_is_a_clear_error(bucket):
    with pytest.raises(stepmine.UsageError, match="no workspace at s3://nosuch/x"):
        stepmine.status(workspace="s3://nosuch/x")
