"""The PRM, ORM and Q-regression objectives, with a real tiny model."""

import asyncio
import json
import math
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import transformers

import stepmine
from stepmine.curation.dataset import SPLIT_RULE
from stepmine.formats.lines import Lines
from stepmine.formats.templates import render
from stepmine.models import check_reward, open_reward
from stepmine.problems.contamination import Matcher
from stepmine.problems.sources import find_sources
from stepmine.schemas.model_specs import RewardSpec
from stepmine.schemas.records import ScoreRequest
from stepmine.schemas.train_specs import RewardTrainSpec
from stepmine.training import prm800k
from stepmine.training.examples import _labelled
from stepmine.training.pointwise import losses
from testbed.stories.model import untrained

pytestmark = pytest.mark.usefixtures("in_process")

PROMPT = render(Lines.tuned_prompt, "How many?")
GOOD, BAD = "add it\n", "lose it\n"
QUICK = {"batch_size": 8, "device_batch_size": 4, "learning_rate": 1e-2}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    texts = [PROMPT + GOOD + BAD] * 8
    return str(untrained(tmp_path_factory.mktemp("base"), texts, width=32, layers=1))


def scores(folder, texts):
    async def score():
        spec = RewardSpec(model=folder, cache_mb=8)
        async with open_reward(spec, await check_reward(spec)) as model:
            return await model.score(ScoreRequest(tuple(PROMPT + text for text in texts)))

    return asyncio.run(score())


def test_the_losses():
    logits, ones = torch.tensor([0.0, math.log(3)]), torch.ones(2)
    assert losses("prm", logits, ones).tolist() == pytest.approx([math.log(2), math.log(4 / 3)])
    assert losses("q", logits, ones).tolist() == pytest.approx([1, 0.25])  # Scores of 0 and 0.5.


@pytest.mark.parametrize(
    ("objective", "lora", "expected"),
    [("prm", None, (1, -1)), ("prm", 4, (1, -1)), ("orm", None, (1, -1)), ("q", None, (0.6, -0.4))],
)
def test_the_search_gets_the_scores_that_were_trained(objective, lora, expected, base, tmp_path):
    rng, rows = random.Random(0), []
    for index in range(120):
        steps = [GOOD] * rng.randrange(3) + [rng.choice([GOOD, BAD])]
        is_good = steps[-1] == GOOD
        rows.append(
            {"problem_id": str(index), "prompt": PROMPT, "completion": "".join(steps)}
            | {"completions": steps, "labels": [step == GOOD for step in steps]}
            | {"label": is_good, "value": 0.6 if is_good else -0.4}
        )
    for split, part in (("train", rows[:80]), ("validation", rows[80:])):
        pq.write_table(pa.Table.from_pylist(part), tmp_path / f"{split}.parquet")
    settings = QUICK | {"objective": objective, "epochs": 8, "lora_rank": lora}
    made = stepmine.train(
        "reward", model=base, data=tmp_path, out=tmp_path / "m", overrides=settings
    )
    found = made.record["validation"]
    labels = sum(len(row["labels"]) for row in rows[80:]) if objective == "prm" else 40
    assert (found["auc"], found["examples"], found["problems"]) == (1, labels, 40)
    assert scores(made.folder, [GOOD + GOOD, GOOD + BAD]) == pytest.approx(expected, abs=0.1)


def test_a_step_whose_end_would_merge_with_the_next_is_read_alone():
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    steps = ["a = 1\n", "if a:\n", "    a = 2\n", "b = 3\n"]
    row = {"problem_id": ["p"], "prompt": ["Go.\n"], "completions": [steps]}
    made = _labelled(row | {"labels": [[None, True, True, False]]}, tokenizer, "prm")
    read = {
        tuple(ids[: position + 1]): target
        for ids, *own in zip(made["input_ids"], made["positions"], made["targets"], strict=True)
        for position, target in zip(*own, strict=True)
    }
    assert len(made["input_ids"]) == 2
    assert read == {
        tuple(tokenizer.encode("Go.\n" + "".join(steps[:end]))): target
        for end, target in ((2, 1), (3, 1), (4, 0))
    }


def rated(question, finish="found_error", **extra):
    """A good step beside a bad one, a human's step, a neutral one, then the first error."""

    def step(*ratings, chosen=None, human=None):
        candidates = [{"text": text, "rating": r, "flagged": text == "odd"} for text, r in ratings]
        return {"completions": candidates, "chosen_completion": chosen, "human_completion": human}

    steps = [
        step(("b", -1), ("a", 1), ("odd", -1), chosen=1),
        step(("c", -1), human={"text": "h", "rating": None}),
        step(("n", 0), chosen=0),
        step(("So.\n\n# Answer\n\n5", -1), ("e", 1)),
    ]
    solution = {"pre_generated_steps": ["a", "# Answer\n\n5"], "pre_generated_answer": "5"}
    asked = {"problem": question, "ground_truth_answer": "6"} | solution
    return {"question": asked, "label": {"steps": steps, "finish_reason": finish}} | extra


WRONG = "So. The answer is 5.\n"


@pytest.mark.parametrize(
    ("objective", "columns", "expected"),
    [
        (
            "prm",
            ("completions", "labels"),
            [
                (["a\n", "h\n", "n\n"], [True] * 3),
                (["b\n"], [False]),
                (["a\n", "c\n"], [None, False]),
                (["a\n", "h\n", "n\n", WRONG], [None] * 3 + [False]),
                (["a\n", "h\n", "n\n", "e\n"], [None] * 3 + [True]),
            ],
        ),
        ("orm", ("completion", "label"), [("a\nThe answer is 5.\n", False)]),
        (
            "q",
            ("completion", "value"),
            [
                *[("b\n", -1), ("a\n", 1), ("a\nc\n", -1), ("a\nh\n", 1), ("a\nh\nn\n", 0)],
                *[("a\nh\nn\n" + WRONG, -1), ("a\nh\nn\ne\n", 1)],
            ],
        ),
        (
            "ppm",
            ("prompt", "chosen", "rejected"),
            [
                (PROMPT, "a\n", "b\n"),
                (PROMPT + "a\n", "h\n", "c\n"),
                (PROMPT + "a\nh\nn\n", "e\n", WRONG),
            ],
        ),
    ],
)
def test_prm800k_files_train_every_objective(
    objective, columns, expected, base, tmp_path, monkeypatch, caplog
):
    (tmp_path / "test.jsonl").write_text('{"question": "What is held out?", "answer": 1}')
    stepmine.import_problems(tmp_path / "test.jsonl", workspace=tmp_path / "w", role="eval")
    rows = [
        rated("How many?"),
        rated("What is held out?"),
        rated("Given up?", "give_up"),
        rated("Asked of all?", is_quality_control_question=True),
    ]
    (file := tmp_path / "phase2.jsonl").write_text("\n".join(map(json.dumps, rows)))
    monkeypatch.setattr("shutil.rmtree", lambda *_, **__: None)  # Keeps the converted data.
    settings = QUICK | {"objective": objective, "validation": 0}
    made = stepmine.train(
        "reward",
        workspace=tmp_path / "w",
        model=base,
        data=file,
        overrides=settings,
    )
    table = pq.read_table(f"{made.folder}.unfinished/data/train.parquet", columns=list(columns))
    assert [tuple(row.values()) for row in table.to_pylist()] == expected
    assert made.record["examples"] == {"train": len(expected)}
    assert "1 evaluation problem, 1 give_up, 1 quality control" in caplog.text


async def test_prm800k_problems_fall_in_the_splits_that_exports_give_them(tmp_path):
    questions = [f"How many are {n}?" for n in range(40)]
    problems, file = tmp_path / "problems.jsonl", tmp_path / "phase2.jsonl"
    problems.write_text("\n".join(json.dumps({"question": q, "answer": 1}) for q in questions))
    file.write_text("\n".join(json.dumps(rated(question)) for question in questions))
    stepmine.import_problems(problems, workspace=tmp_path / "w")
    query = f"SELECT problem_id FROM problems WHERE {SPLIT_RULE.format(share=0.5)}"
    expected = stepmine.sql(query, workspace=tmp_path / "w")

    spec = RewardTrainSpec(objective="q", validation=0.5)
    await prm800k.convert(find_sources([file]), spec, Matcher(()), tmp_path / "data")
    held_out = pq.read_table(tmp_path / "data/validation.parquet")["problem_id"].to_pylist()
    assert set(held_out) == set(expected["problem_id"].to_pylist())
    assert 0 < len(expected) < len(questions)


def test_a_file_of_another_layout_is_explained(base, tmp_path):
    (file := tmp_path / "p.jsonl").write_text('{"question": "How many?", "answer": 1}')
    with pytest.raises(
        stepmine.UsageError, match=r"Row 1 of .*p\.jsonl is not in PRM800K's layout"
    ):
        stepmine.train("reward", model=base, data=file, out=tmp_path / "m")
