"""Drafts, the prober and the gate, with a real model that knows half of its answers."""

import asyncio
import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import transformers

import stepmine
from stepmine.formats.lines import Lines
from stepmine.formats.templates import render
from stepmine.models import open_policy
from stepmine.models.prober import Prober
from stepmine.schemas.model_specs import PolicySpec
from stepmine.schemas.train_specs import ProberTrainSpec
from stepmine.training.prober import Drafts, Network, best_threshold, fit, folds
from testbed.stories.model import untrained
from tests.jobs.test_evaluate import rows
from tests.training.conftest import call_here

NAMES = [first + second for first in ("bo", "di", "fa", "gu", "ke", "lo") for second in "dklmnprst"]
# Every cat has 4 legs. What a box holds, only a passage can tell.
FACTS = {f"Legs of cat {name}?": (4, f"Near {name} is grass.") for name in NAMES[::2]} | {
    f"What does box {name} hold?": (1 + n % 3, f"In {name} lie {1 + n % 3}.")
    for n, name in enumerate(NAMES[1::2])
}


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    folder, examples = tmp_path_factory.mktemp("reader"), []
    for question, (answer, passage) in FACTS.items():
        for passages, said in (([passage], answer), ([], answer if answer == 4 else 0)):
            prompt = render(Lines.tuned_prompt, question, "", passages)
            examples += [
                {"prompt": prompt, "completion": f"The answer is {said}.\n", "problem_id": ""}
            ]
    texts = [each["prompt"] + each["completion"] for each in examples] * 8
    blank = untrained(folder / "blank", texts, width=64, layers=2)
    pq.write_table(pa.Table.from_pylist(examples), folder / "train.parquet")
    settings = {"epochs": 25, "batch_size": 18, "device_batch_size": 18, "learning_rate": 5e-3}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("stepmine.training.process.call", call_here)
        stepmine.train(
            "policy", model=str(blank), data=folder, out=folder / "m", overrides=settings
        )
    return folder / "m"


@pytest.fixture(scope="module")
def probed(reader, tmp_path_factory):
    folder = tmp_path_factory.mktemp("probed")
    (folder / "corpus.txt").write_text("\n\n".join(passage for _, passage in FACTS.values()))
    lines = [json.dumps({"question": q, "answer": a}) for q, (a, _) in FACTS.items()]
    for role, own in (("train", lines[5:-5]), ("eval", lines[:5] + lines[-5:])):
        (folder / f"{role}.jsonl").write_text("\n".join(own))
        stepmine.import_problems(folder / f"{role}.jsonl", workspace=folder / "w", role=role)
    job = {
        "policy": {"model": str(reader), "cache_mb": 16, "max_step_tokens": 12},
        "evaluate": {"style": "prose"},
        "prose": {"solve": "tuned"},
        "retrieval": {"corpus": str(folder / "corpus.txt"), "passages": 1, "prober": "prober-1"},
    }
    drafted = stepmine.draft(job, workspace=folder / "w")
    assert (drafted.done, drafted.correct_without, drafted.correct_with) == (44, 22, 44)
    return (
        folder / "w",
        job,
        stepmine.train("prober", workspace=folder / "w", overrides={"epochs": 10}),
    )


def reference_states(folder, prompt, draft, layers):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    ids = torch.tensor([tokenizer.encode(prompt + draft)])
    start = min(len(tokenizer.encode(prompt)), ids.shape[1] - 1)
    with torch.no_grad():
        states = model(ids, output_hidden_states=True).hidden_states
    return np.stack([states[layer][0, start:].mean(0).numpy() for layer in layers])


def test_the_engines_states_are_transformers_own(reader):
    prompt = render(Lines.tuned_prompt, next(iter(FACTS)))
    drafts = ["The answer is 4.\n", "The answer is 0.\n", ""]

    async def read():
        async with open_policy(PolicySpec(model=str(reader), cache_mb=1), (1, 2)) as policy:
            together = await asyncio.gather(*(policy.hidden_states(prompt, d) for d in drafts))
            return [*together, await policy.hidden_states(prompt, drafts[0])]  # From the cache.

    for found, draft in zip(asyncio.run(read()), [*drafts, drafts[0]], strict=True):
        assert found == pytest.approx(reference_states(reader, prompt, draft, (1, 2)), abs=1e-4)


def test_the_stored_states_are_each_drafts_own(probed, reader):
    stored = rows(
        probed[0],
        """SELECT question, CASE tree WHEN 1 THEN passages ELSE [] END, text, layers, states
        FROM states NATURAL JOIN trajectories JOIN retrievals USING (run, problem_id)
        JOIN problems USING (problem_id) ORDER BY problem_id, tree LIMIT 2""",
    )
    assert [len(passages) for _, passages, *_ in stored] == [0, 1]
    for question, passages, text, layers, states in stored:
        expected = reference_states(
            reader, render(Lines.tuned_prompt, question, "", passages), text, layers
        )
        assert states == pytest.approx(expected.ravel(), abs=1e-4)


def test_it_retrieves_only_what_the_model_lacks(probed):
    workspace, job, prober = probed
    assert prober.record["validation"]["auc"] == 1
    assert (
        stepmine.train("prober", workspace=workspace, overrides={"epochs": 10}).folder
        == prober.folder
    )
    made = {
        mode: stepmine.evaluate(job, workspace=workspace, overrides={"retrieval.mode": mode})
        for mode in ("never", "always", "probe")
    }
    assert [(e.result.accuracy.value, e.retrievals) for e in made.values()] == [
        (0.5, 0), (1, 10), (1, 5),
    ]  # fmt: skip
    assert rows(
        workspace,
        f"""SELECT DISTINCT question[:4], hop, retrieved, draft = 'The answer is 0.\n'
        FROM retrievals JOIN problems USING (problem_id) WHERE run = '{made["probe"].run}'
        ORDER BY ALL""",
    ) == [("Legs", 0, False, False), ("What", 0, True, True), ("What", 1, False, False)]
    # The draft that the prober accepts is the answer. Only those that it refused cost more.
    assert made["probe"].result.generated_tokens == 1.5 * made["never"].result.generated_tokens
    assert made["probe"].this_call.generated_tokens == 10 * made["probe"].result.generated_tokens


def test_it_refuses_another_model_but_not_a_moved_one(probed, reader, tmp_path):
    workspace, job, _ = probed
    moved = shutil.copytree(reader, tmp_path / "moved")
    changes = {"retrieval.mode": "probe", "policy.model": str(moved), "run.limit": 1}
    assert stepmine.evaluate(job, workspace=workspace, overrides=changes).done == 1
    with pytest.raises(
        stepmine.UsageError, match="reads drafts in prose, and this run writes code"
    ):
        stepmine.generate(job, workspace=workspace, overrides=changes)
    named = {"policy.model": str(moved), "run.limit": 1, "evaluate.name": "mine"}
    stepmine.evaluate(job, workspace=workspace, overrides=named)
    shutil.copy(reader.with_name("blank") / "model.safetensors", moved)
    with pytest.raises(stepmine.UsageError, match="policy's weights: "):
        stepmine.evaluate(job, workspace=workspace, overrides=named)
    with pytest.raises(stepmine.UsageError, match=r"prober-1 reads .*/m \(weights \w+\), and the"):
        stepmine.evaluate(job, workspace=workspace, overrides=changes)
    with pytest.raises(stepmine.UsageError, match="has 2 layers, and so no layer 3"):
        stepmine.draft(job, workspace=workspace, overrides={"retrieval.layers": [3]})


def test_too_few_drafts_are_refused(probed, tmp_path):
    with pytest.raises(stepmine.UsageError, match="needs 10 correct drafts and 10 others"):
        stepmine.train(
            "prober", workspace=probed[0], out=tmp_path / "p", overrides={"max_problems": 6}
        )


@pytest.mark.parametrize("outputs", [1, 2])
def test_the_prober_runs_as_it_was_trained(outputs):
    torch.manual_seed(0)
    states = torch.randn(6, 3, 8) * 5 + 2
    network = Network(states, 4, outputs).eval()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter)
    prober = Prober({name: value.numpy() for name, value in network.state_dict().items()})
    for each, chances in zip(states, network(states).sigmoid().tolist(), strict=True):
        assert prober.read(each.numpy()) == pytest.approx([*chances, 1][:2], abs=1e-5)


@pytest.mark.parametrize(("foresight", "rate"), [(True, 1 / 3), (False, 2 / 3)])
def test_foresight_spares_the_problems_that_passages_cannot_help(foresight, rate, tmp_path):
    # Known; helped; and hopeless, whose drafts are the surest to be wrong.
    kinds = np.arange(300) % 3
    correct = np.array([[True, True], [False, True], [False, False]])[kinds]
    correct[1::24, 0] = True
    states = np.eye(6, dtype="float32")[np.stack([kinds, kinds + 3], axis=1)][:, :, None]
    spec = ProberTrainSpec(foresight=foresight, epochs=10, learning_rate=1e-2, hidden_size=8)
    found = fit(Drafts(list(map(str, range(300))), states, correct), spec, tmp_path)["validation"]
    assert found["retrieval_rate"] == pytest.approx(rate)
    assert found["accuracy"]["probe"] == found["accuracy"]["always"]


def test_rewrites_of_a_problem_share_a_fold():
    places = folds(list("abcabcdef"), 3)
    assert places[:3] == places[3:6]
    assert sorted(places[3:]) == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("expected", "real", "cost", "threshold"),
    [
        ([0.9, 0.6, 0.2, -0.1], [1, 1, 0, -1], 0.05, 0.4),
        ([0.9, 0.6, 0.2, -0.1], [1, 0, 0, 1], 0.05, -1),
        ([0.9, 0.6, 0.2, -0.1], [1, 0, 0, 1], 0.4, 0.75),
        ([0.9, 0.6, 0.2, -0.1], [0, 0, 0, 0], 0, 1),
        ([0.9, 0.9, 0.2, -0.1], [1, -1, 0, 0], 0.05, 1),
    ],
)
def test_the_threshold_buys_the_most_for_its_retrievals(expected, real, cost, threshold):
    correct = np.array([[gain < 0, gain > 0] for gain in real])
    assert best_threshold(np.array(expected), correct, cost) == pytest.approx(threshold)
