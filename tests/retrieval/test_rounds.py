"""A round that retrieves from the round before it, through the whole pipeline."""

import json
import shutil

import pyarrow.parquet as pq
import pytest

import stepmine
from stepmine.formats.rstar import Rstar
from stepmine.formats.templates import render
from stepmine.retrieval.corpus import round_passages
from stepmine.store.workspace import Workspace
from testbed.rig import all_rows
from tests.jobs.test_evaluate import rows
from tests.support.talker import Talker, serving

THEMES = ["apples in a basket", "trains in a station", "birds on a wire", "coins in a purse"]
QUESTIONS = {
    # Each shares words with every other, and is nearest to its own copy.
    f"Count the {theme}, {place} {n}. {copy}": n
    for n, (theme, place) in enumerate(zip(THEMES, ["row", "day", "field", "shop"], strict=True))
    for copy in ("", "Show your work.")
}


class Coder(Talker):
    """Prints the number in its question, after a step that names it."""

    def write(self, prompt, rng):
        self.requests.append(prompt)
        question, _, written = prompt.rpartition("Count the")[2].partition("<code>\n")
        number = next(filter(str.isdigit, question))
        first = "" if written else f"n = {number}  # {question[:12]}\n<end_of_step>\n"
        return f"{first}print(n)\n<end_of_code>"


@pytest.fixture(scope="module")
def rounds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rounds")
    lines = (json.dumps({"question": q.strip(), "answer": a}) for q, a in QUESTIONS.items())
    (folder / "p.jsonl").write_text("\n".join(lines))
    with serving(Coder()) as server:
        job = {"policy": server.model | {"prompt": "tuned"}, "search": {"answer": "output"}}
        stepmine.generate(job, workspace=folder / "w", problems=folder / "p.jsonl")
        assert not (folder / "w/indexes").exists()
        assert not (folder / "w/retrievals").exists()
        server.talker.requests.clear()
        job |= {"round": 2, "retrieval": {"mode": "always", "rounds": [1], "passages": 8}}
        made = stepmine.generate(job, workspace=folder / "w")
        assert (made.done, made.solved) == (8, 8)
        trial, *searched = server.talker.requests  # The check before the run takes one step.
        assert "Passage:" not in trial
        yield folder / "w", job, searched


def test_a_damaged_trajectory_file_gives_no_passages(rounds, tmp_path):
    workspace = shutil.copytree(rounds[0], tmp_path / "w")
    file = min(workspace.glob("trajectories/*/*"))
    file.write_bytes(file.read_bytes().replace(b"parquet-cpp", b"parquet-cpq"))
    with pytest.raises(stepmine.StepmineError, match=f"{file.name} is damaged"):
        round_passages(Workspace.open(workspace), [1])


def test_no_problem_sees_its_own_solution_or_its_copys(rounds):
    workspace, _, prompts = rounds
    solutions = dict(rows(workspace, "SELECT question, text FROM sft WHERE round = 1"))
    found = rows(
        workspace, "SELECT question, passages FROM retrievals JOIN problems USING (problem_id)"
    )
    assert len(found) == len(solutions) == 8
    for question, passages in found:
        theme = next(each for each in THEMES if each in question)
        others = [f"{q}\n{text.rstrip()}" for q, text in solutions.items() if theme not in q]
        assert sorted(passages) == sorted(others)  # All six others, though it asked for eight.
        own = [prompt for prompt in prompts if f"\n{question}\n<|assistant|>" in prompt]
        assert own
        assert all(
            prompt.startswith(render(Rstar.tuned_prompt, question, "", passages)) for prompt in own
        )
        assert all(prompt.count(theme) == 1 for prompt in own)


def test_an_export_has_the_passages_that_each_example_was_written_with(rounds, tmp_path):
    workspace, _, prompts = rounds

    def exported(format, round, recipe="sft"):
        out = tmp_path / f"{format}-{round}"
        stepmine.export(
            recipe, workspace=workspace, format=format, out=out, round=round, validation=0
        )
        if format == "rstar":
            return json.loads((out / "train.json").read_text())
        return pq.read_table(out / "train.parquet").to_pylist()

    written = [row["prompt"] for row in exported("trl", 2)]
    assert len(written) == 8
    assert set(written) <= set(prompts)
    assert [
        render(Rstar.tuned_prompt, row["query"], "<code>\n") for row in exported("rstar", 2)
    ] == written
    assert [len(row["passages"]) for row in exported("parquet", 2)] == [6] * 8
    assert not any("Passage:" in row["prompt"] for row in exported("trl", 1))
    (mine := tmp_path / "mine.sql").write_text("SELECT problem_id, text FROM sft")
    with pytest.raises(stepmine.UsageError, match="Return `round` and `run` too"):
        exported("verl", None, mine)


def test_regrading_and_repair_keep_the_retrievals(rounds, tmp_path):
    workspace = shutil.copytree(rounds[0], tmp_path / "w")
    stepmine.regrade(workspace=workspace)
    next((workspace / "trajectories/round=2").iterdir()).unlink()
    assert stepmine.repair(workspace=workspace).rebuilt == 8
    assert all_rows(workspace) == all_rows(rounds[0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"retrieval.mode": "never"}, "retrieval.mode: always, now never"),
        ({"retrieval.passages": 1}, "retrieval.passages: 8, now 1"),
        ({"retrieval.rounds": [2]}, "only from earlier"),
        ({"round": 9, "retrieval.rounds": [5]}, "no verified trajectory"),
        ({"retrieval.rounds": []}, "needs a corpus"),
        ({"retrieval.mode": "probe"}, "needs a prober"),
        ({"retrieval.mode": "probe", "retrieval.prober": "p"}, "server back end does not give"),
    ],
)
def test_what_cannot_work_is_refused(rounds, changes, message):
    with pytest.raises(stepmine.UsageError, match=message):
        stepmine.generate(rounds[1], workspace=rounds[0], overrides=changes)


def test_drafts_need_hidden_states(rounds):
    with pytest.raises(stepmine.UsageError, match=r"Set policy\.backend to torch\.$"):
        stepmine.draft(rounds[1], workspace=rounds[0])


def test_a_problem_that_is_held_out_later_leaves_the_exports_and_strands_no_run(rounds, tmp_path):
    workspace, job = shutil.copytree(rounds[0], tmp_path / "w"), rounds[1] | {"round": 3}
    (tmp_path / "notes.txt").write_text("Count with care.")
    both = {"retrieval.corpus": str(tmp_path / "notes.txt")}
    stepmine.generate(job, workspace=workspace, overrides=both | {"run.limit": 1})
    question = next(iter(QUESTIONS))
    (tmp_path / "test.json").write_text(json.dumps([{"question": question, "answer": 0}]))
    stepmine.import_problems(tmp_path / "test.json", workspace=workspace, role="eval")
    assert stepmine.generate(job, workspace=workspace, overrides=both).this_call.done >= 6
    kept = rows(workspace, "SELECT passages FROM sft JOIN retrievals USING (round, problem_id)")
    assert len(kept) >= 6
    assert not any(text.startswith(f"{question.strip()}\n") for (own,) in kept for text in own)
    (tmp_path / "notes.txt").write_text("Count with more care.")
    with pytest.raises(stepmine.UsageError, match="corpus: "):
        stepmine.generate(job, workspace=workspace, overrides=both)
