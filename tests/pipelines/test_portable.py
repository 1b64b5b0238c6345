"""What can be checked of Flink and Dataflow without either."""

import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.internal import pickler
from apache_beam.runners.portability.stager import Stager

from stepmine import UsageError, load_job
from stepmine.pipelines.graph import SearchShard, build_pipeline, pipeline_options
from stepmine.pipelines.work_order import WorkOrder
from stepmine.runs.kinds.generate import Generate
from testbed.rig import all_rows, import_simulated

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "deploy/worker.Dockerfile").read_text()
OWN_STRATEGY = f"search.strategy={ROOT}/examples/independent_rollouts.py:IndependentRollouts"
PLAN = Generate.plan(None, load_job("round1", [OWN_STRATEGY]))
ORDER = WorkOrder("s3://bucket/math", "launch", 1, PLAN.job.run, PLAN.kind, PLAN.toolset)


def test_flink_options_pass_through_and_the_graph_becomes_a_portable_job():
    options = pipeline_options(
        ["--runner=FlinkRunner", "--parallelism=8", "--environment_config=stepmine-worker"]
    )
    assert options.get_all_options()["parallelism"] == 8
    proto = build_pipeline(ORDER, range(5), options).to_runner_api()
    transforms = proto.components.transforms.values()
    (mine,) = [each for each in transforms if each.unique_name == "Search"]
    assert mine.spec.urn == "beam:transform:pardo:v1"


def test_dataflow_options_pass_through():
    flags = ["--runner=DataflowRunner", "--num_workers=8", "--sdk_container_image=stepmine-worker"]
    assert pipeline_options(flags).get_all_options()["sdk_container_image"] == "stepmine-worker"


def test_the_dofn_survives_beams_pickler():
    assert pickler.loads(pickler.dumps(SearchShard(ORDER)))._order == ORDER


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--runner=SteamRunner", "cannot load that runner"),
        ("--no_such_thing=1", "no option --"),
        ("--setup_file=nosuch.py", "no --setup_file"),
    ],
)
def test_a_bad_option_is_refused(flag, message):
    with pytest.raises(UsageError, match=message):
        pipeline_options([flag])


def test_what_the_worker_image_copies_stages_as_a_whole_package(tmp_path, monkeypatch):
    for line in re.findall(r"^COPY (.*) \S+$", DOCKERFILE, re.MULTILINE):
        for name in line.split():
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(
                ROOT / name, tmp_path / name
            )
    monkeypatch.chdir(tmp_path)
    options = pipeline_options(["--setup_file=setup.py", "--sdk_location=container"])
    (tmp_path / "staged").mkdir()
    Stager.create_job_resources(
        options, str(tmp_path / "staged"), log_submission_env_dependencies=False
    )

    (sdist,) = (tmp_path / "staged").glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        staged = {name.partition("/")[2] for name in archive.getnames()}
    files = (path for path in Path("stepmine").rglob("*") if path.is_file())
    assert {str(path) for path in files if path.suffix != ".pyc"} - staged == set()


def test_the_worker_image_has_the_pinned_beam():
    assert f"_sdk:{beam.__version__}\n" in DOCKERFILE


def test_a_job_runs_on_a_separate_sdk_harness(mined, tmp_path):
    """Beam's services listen on every interface, so all this runs in a network of its own."""
    alone = ["unshare", "--user", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*alone, "true"]).returncode:
        pytest.skip("needs `unshare`, and leave to make namespaces")
    workspace = import_simulated(tmp_path, 24)
    command = [*alone, sys.executable, "-m", "testbed.portable", workspace]
    subprocess.run(command, cwd=ROOT, check=True, timeout=300)
    assert all_rows(workspace) == all_rows(mined)
