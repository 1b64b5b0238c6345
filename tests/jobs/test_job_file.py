from pathlib import Path

import pytest

from stepmine import UsageError, load_job
from stepmine.jobs.job_file import known_keys
from stepmine.runs.kinds.generate import Generate

ROOT = Path(__file__).parents[2]


def prompt_of(job):
    return Generate.plan(None, job).toolset.generators["policy"].prompts["solve"]


def test_presets_hold_the_published_budgets():
    first, second = load_job("round1"), load_job("round2")
    assert (first.search.rollouts, first.search.candidates) == (8, 5)
    assert (second.search.rollouts, second.search.extra_rollouts) == (16, (16,))
    assert (first.policy.prompt, second.policy.prompt, second.round) == ("bootstrap", "tuned", 2)
    assert first.sandbox.backend == second.sandbox.backend == "docker"
    assert len(Path(load_job("demo").problems).read_text().splitlines()) == 12


def test_overrides_are_yaml_and_reach_missing_sections():
    job = load_job("round1", ["policy.url=[http://a/v1, http://b/v1]", "run.limit=5"])
    assert (job.policy.url, job.run.limit) == (("http://a/v1", "http://b/v1"), 5)
    assert load_job(job, {"seed": 3}) == job.model_copy(update={"seed": 3})


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("search.rolouts=4", r"search.rolouts: unknown key. Did you mean search.rollouts\?"),
        ("rollouts=4", r"Did you mean search.rollouts\?"),
        ("search.temperature=1", r"Did you mean policy.temperature\?"),
        ("search.rollouts=0", "search.rollouts: .*greater than or equal to 1"),
        ("search.rollouts=true", "search.rollouts: .*integer"),
        ("search.strategy=best", "no search.strategy best. Use adaptive, paper, mutual, or a"),
        ("search=3", "search: expected keys"),
        ("policy.backend=server", "needs a url"),
        ("run.task=1", "under tasks"),
        ("reward.modle=ppm", r"Did you mean reward.model\?"),
        ("seed", "takes key=value"),
    ],
)
def test_a_bad_setting_is_named(override, message):
    with pytest.raises(UsageError, match=message):
        load_job("demo", [override])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("round: 1\nround: 2\n", "(?s)round is set twice.*line 2"),
        ("policy: [", "not valid YAML"),
        ("", "must hold keys and values"),
        ("round: 1", "policy: this key is required"),
        ("#" * 2**21, "over 1 MiB"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_explained(tmp_path, content, message):
    (tmp_path / "job.yaml").write_text(content)
    with pytest.raises(UsageError, match=message):
        load_job(tmp_path / "job.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_paths_are_relative_to_the_file(tmp_path, encoding):
    (tmp_path / "mine.txt").write_text("Solve {x}: {question}  \n\n")
    text = "policy:\r\n  model: m\r\n  prompt_file: mine.txt\r\n"
    (tmp_path / "job.yaml").write_text(text, encoding=encoding)
    assert prompt_of(load_job(tmp_path / "job.yaml")) == "Solve {x}: {question}\n"


def test_a_prompt_file_needs_a_place_for_the_question(tmp_path):
    (tmp_path / "mine.txt").write_text("Solve it.")
    with pytest.raises(UsageError, match="exactly once"):
        prompt_of(load_job("demo", {"policy.prompt_file": str(tmp_path / "mine.txt")}))


def test_every_key_is_documented():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert [
        key
        for key in known_keys()
        if f"`{key.rpartition('.')[2]}`" not in manual and f"`{key}`" not in manual
    ] == []
