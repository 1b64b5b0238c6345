"""Whole jobs in the formats that models write untuned."""

import asyncio
import json
from contextlib import contextmanager
from dataclasses import replace

import pytest

import stepmine
from stepmine.formats.prose import Prose
from stepmine.formats.tool_calls import ToolCalls
from stepmine.models import open_policy
from stepmine.models.templated import ChatTemplate
from stepmine.schemas.model_specs import PolicySpec
from stepmine.search.generator import Generator
from stepmine.search.tree import Tree
from testbed.chat_server import ChatServer, calling, multiplier, shown
from testbed.completions_server import on_a_thread
from testbed.rig import all_rows

WAYS = [
    ("prose", "completions"),
    ("prose", "chat"),
    ("fenced", "completions"),
    ("fenced", "chat"),
    ("tool_calls", "chat"),
]
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ONE_ROLLOUT = {"search.rollouts": 1}


class Run:
    def __init__(self, server, folder, policy):
        self.server, self.workspace = server, folder / "w"
        self.job = {"policy": server.model | policy}
        self.problems = folder / "rows.csv"
        self.problems.write_text("question,answer\nWhat is 6 times 7?,42\n")

    def generate(self, overrides=()):
        arguments = {"workspace": self.workspace, "problems": self.problems}
        return stepmine.generate(self.job, overrides=overrides, **arguments)

    def rows(self, query):
        with stepmine.connect(workspace=self.workspace) as connection:
            return connection.sql(query).fetchall()


@pytest.fixture
def serve(tmp_path):
    @contextmanager
    def serving(write, continues=True, completes=True, **policy):
        with on_a_thread(ChatServer(write, continues=continues, completes=completes)) as server:
            yield Run(server, tmp_path, policy)

    return serving


@pytest.mark.parametrize("strategy", ["adaptive", "paper"])
@pytest.mark.parametrize(("format", "api"), WAYS)
def test_a_round_pairs_the_wrong_step_with_a_right_one(serve, format, api, strategy, tmp_path):
    with serve(multiplier(format), format=format, api=api) as run:
        summary = run.generate({"search.strategy": strategy, "search.unsteered_rollouts": 8})
    assert (summary.solved, summary.dropped_steps) == (1, 0)
    ((chosen, rejected),) = run.rows("SELECT chosen, rejected FROM ppm WHERE kind = 'step'")
    assert "6 * 7" in chosen
    assert "6 * 8" in rejected
    assert not run.rows("FROM nodes WHERE text LIKE '%99%'")
    assert run.rows("SELECT answer, flags FROM sft") == [("42", ["uncorroborated"])]
    before = all_rows(run.workspace)
    stepmine.regrade(workspace=run.workspace)
    assert all_rows(run.workspace) == before
    stepmine.write_report(workspace=run.workspace, out=tmp_path / "report.html")
    assert "6 * 8" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("strategy", ["adaptive", "paper"])
def test_thirty_paragraphs_cost_one_request_and_every_token_is_counted(serve, strategy):
    whole = "".join(f"Remark {'i' * n}.\n\n" for n in range(1, 30)) + r"So \boxed{42}."
    with serve(lambda written, *_: whole.removeprefix(written), format="prose") as run:
        summary = run.generate(ONE_ROLLOUT | {"search.strategy": strategy})
    _trial, *searches = run.server.searches
    assert len(searches) == 1
    assert run.rows("SELECT text, len(steps) FROM trajectories") == [(whole, 30)]
    assert summary.generated_tokens == searches[0]["n"] * len(whole.split())


def test_a_policy_that_repeats_itself_is_not_asked_again_at_every_paragraph(serve):
    whole = "".join(f"Remark {'i' * n}.\n\n" for n in range(1, 20)) + r"So \boxed{41}."
    with serve(lambda written, *_: whole.removeprefix(written), format="prose") as run:
        assert run.generate().done == 1
    assert len(run.server.searches) < 20


def test_a_box_before_a_last_check_is_the_answer_and_is_not_disputed(serve):
    first = "So \\boxed{42}. To check:\n```python\n6 * 7 == 42\n```"
    with serve(lambda written, *_: "" if written else first, format="fenced") as run:
        run.generate(ONE_ROLLOUT)
    assert run.rows("SELECT answer FROM sft") == [("42",)]


@pytest.mark.parametrize(
    ("chosen", "rejected", "contrast"),
    [("r = [6, 7]\nr", "s = [6] + [7]\ns", "same_effect"), ("undefined", "[6, 7]", "fluke")],
)
def test_a_sound_cell_is_not_blamed_for_the_answer_after_it(serve, chosen, rejected, contrast):
    def write(written, seed, body):
        if len(body["messages"]) == 1:
            return calling([chosen, rejected][seed % 2])
        call = json.loads(body["messages"][1]["tool_calls"][0]["function"]["arguments"])
        return rf"\boxed{{{42 if call['code'] == chosen else 13}}}"

    with serve(write, format="tool_calls") as run:
        run.generate({"search.strategy": "paper", "search.rollouts": 2})
    assert run.rows("SELECT contrast FROM pairs WHERE kind = 'step'") == [(contrast,)]


def test_a_solution_longer_than_the_depth_limit_ends_in_one_step(serve):
    whole = "A.\n\nB.\n\nC.\n\nD.\n\n" + r"\boxed{42}"
    with serve(lambda *_: whole, format="prose") as run:
        run.generate(ONE_ROLLOUT | {"search.max_depth": 3})
    assert run.rows("SELECT steps FROM sft") == [(["A.\n\n", "B.\n\n", whole[8:]],)]


@pytest.mark.parametrize("format", ["fenced", "tool_calls"])
def test_cells_echo_raise_keep_their_state_and_are_cut(serve, format):
    cells = ["x = 40\nx / 0", "x +", "x += 2; x", "print('ab' * 9000)", "x;", "print(1)\n'x', x"]

    def write(written, seed, body):
        if len(outputs := shown(written, body)) == len(cells):
            return r"\boxed{42}"
        code = cells[len(outputs)]
        return calling(code) if format == "tool_calls" else f"```python\n{code}\n```\nIt is 7."

    with serve(write, format=format, api="chat", max_output_chars=20) as run:
        assert run.generate(ONE_ROLLOUT).solved == 1
    last = run.server.searches[-1]
    outputs = shown(last["messages"][-1]["content"] * (format == "fenced"), last)
    assert outputs.pop(1).startswith("SyntaxError")
    assert outputs == [
        "ZeroDivisionError: division by zero",
        "42",
        "ababababab\n[17980 characters left out]\nababababab",
        "",
        "1\n('x', 42)",
    ]
    assert run.rows("SELECT flags FROM sft") == [(["raised", "uncorroborated"],)]


@pytest.mark.parametrize("format", ["prose", "fenced", "tool_calls"])
def test_thinking_is_kept_and_is_neither_an_answer_nor_a_first_error(serve, format, tmp_path):
    with serve(multiplier(format, thinks=True), format=format, api="chat") as run:
        run.generate({"search.unsteered_rollouts": 8})
    for text, answer in run.rows("SELECT text, answer FROM trajectories"):
        assert text.startswith("<think>\nPerhaps 6 * ")
        assert answer in ("42", "48")
    assert ("thinking",) in run.rows("SELECT contrast FROM ppm WHERE kind = 'step'")
    stepmine.export(
        "step_labels", format="jsonl", out=tmp_path / "o", workspace=run.workspace, validation=0
    )
    for line in (tmp_path / "o/train.jsonl").read_text().splitlines():
        assert json.loads(line)["labels"][0]


def test_a_box_in_the_thinking_alone_is_no_answer(serve):
    replies = [r"<think>It is \boxed{42}.</think>I cannot say.", r"\boxed{41}"]
    with serve(lambda _, seed, body: replies[seed % 2], format="prose", api="chat") as run:
        assert run.generate({"search.strategy": "paper", "search.rollouts": 2}).solved == 0
    assert sorted(run.rows("SELECT verdict FROM trajectories")) == [("no_answer",), ("wrong",)]


def test_a_chat_request_has_the_system_prompt_tools_and_earlier_turns(serve):
    policy = {"system": "Be exact.", "thinking": True, "extra_body": {"top_k": 20}}
    with serve(
        multiplier("tool_calls", thinks=True), completes=False, format="tool_calls", **policy
    ) as run:
        run.generate(ONE_ROLLOUT)
    body = run.server.searches[-1]
    system, user, turn, result = body["messages"]
    assert system == {"role": "system", "content": "Be exact."}
    assert user["content"].startswith("What is 6 times 7?")
    assert turn["reasoning"] == turn["reasoning_content"] != ""
    assert json.loads(turn["tool_calls"][0]["function"]["arguments"])["code"].endswith("\nn")
    assert result["tool_call_id"] == turn["tool_calls"][0]["id"]
    assert (body["top_k"], body["chat_template_kwargs"]["enable_thinking"]) == (20, True)
    assert body["tools"][0]["function"]["name"] == "python"
    assert "continue_final_message" not in body


def test_a_server_that_cannot_continue_a_turn_branches_at_turns(serve):
    with serve(multiplier("prose"), continues=False, format="prose", api="chat") as run:
        assert run.generate({"search.unsteered_rollouts": 8}).pairs
        assert run.rows("SELECT max(depth) FROM nodes") == [(1,)]
        assert all(body["messages"][-1]["role"] == "user" for body in run.server.searches)
        with pytest.raises(stepmine.UsageError, match="not seen to go on with a message"):
            run.generate({"policy.format": "fenced", "round": 2})


def test_a_chat_only_server_is_named_as_one(serve):
    with (
        serve(multiplier("prose"), completes=False, format="prose") as run,
        pytest.raises(stepmine.UsageError, match=r"set policy\.api to chat"),
    ):
        run.generate()


@pytest.mark.parametrize(("format", "api"), WAYS[1:])
def test_an_evaluation_votes_on_independent_solutions(serve, format, api):
    with serve(multiplier(format), format=format, api=api) as run:
        overrides = {"evaluate.method": "self_consistency", "evaluate.samples": 9}
        found = stepmine.evaluate(
            run.job, workspace=run.workspace, problems=run.problems, overrides=overrides
        )
    assert found.result.accuracy.value == 1
    votes = "SELECT answer, votes FROM ballots JOIN trajectories USING (leaf_id) ORDER BY ALL"
    assert run.rows(votes) == [("42", 6), ("48", 3)]


@pytest.mark.parametrize("format", ["prose", "fenced", "tool_calls"])
@pytest.mark.parametrize("method", ["best_of_n", "beam", "mcts"])
def test_a_reward_model_scores_the_text_that_pairs_are_exported_as(serve, format, method):
    with serve(multiplier(format), format=format, api="chat") as run:
        run.server.logit = lambda text: -2.0 if "6 * 7" in text else 2.0  # It likes the error.
        run.job["reward"] = run.server.model | {"scale": 1, "bias": 0, "closing_token": "$"}
        run.job["evaluate"] = {"method": method, "samples": 6, "candidates": 6, "beam_width": 2}
        found = stepmine.evaluate(run.job, workspace=run.workspace, problems=run.problems)
    assert (found.done, found.result.accuracy.value) == (1, 0)
    scored = {text for body in run.server.bodies for text in body.get("input", ())}
    ((solution,),) = run.rows("SELECT min(text) FROM trajectories WHERE answer = '48'")
    assert f"Problem: What is 6 times 7?\n\nSolution:\n{solution}$" in scored


def test_limits_follow_the_format_unless_the_job_sets_them():
    job = stepmine.load_job(
        {"policy": {"model": "m"}}, ["policy.format=tool_calls", "search.max_depth=5"]
    )
    assert (job.policy.api, job.policy.max_step_tokens, job.search.max_depth) == ("chat", 16384, 5)
    assert (
        stepmine.load_job(stepmine.Job(policy={"model": "m", "format": "tool_calls"})).policy
        == job.policy
    )


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"system": "Hi"}, "need api: chat"),
        ({"api": "chat", "chat_template": True}, "leave chat_template out"),
        ({"extra_body": {"stream": True}}, "cannot set stream"),
        ({"extra_body": {"top_k": 1}}, "only for the server back end"),
        ({"format": "fence"}, "Use rstar, fenced, tool_calls, prose"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(policy, message):
    with pytest.raises(stepmine.UsageError, match=message):
        stepmine.load_job({"policy": {"model": "m"} | policy})


def test_the_prompt_that_is_shown_is_the_one_that_a_preset_sends(serve, tmp_path):
    with serve(multiplier("tool_calls")) as run:
        ours = {f"policy.{key}": value for key, value in run.server.model.items()}
        ours |= {"sandbox.backend": "process"}
        stepmine.generate(
            "thinking", workspace=run.workspace, problems=run.problems, overrides=ours
        )
        first, body = stepmine.prompt("thinking", workspace=run.workspace), run.server.searches[0]
        assert (list(first.messages), list(first.tools)) == (body["messages"], body["tools"])
        framed = stepmine.prompt("qwen-math", question="Why?", overrides=ours)
    assert framed.text.startswith("[INST] Please integrate")
    assert framed.text.endswith("\\boxed{}. Why? [/INST]")
    assert framed.stop == ("```output",)


def test_a_local_model_is_given_its_chat_template_and_branches_inside_a_turn():
    spec = PolicySpec(model=SMOL, api="chat", system="Be brief.", format="prose", temperature=0)
    tree, written = Tree("Count to five."), "1, 2, 3,"

    async def continued():
        async with open_policy(spec) as policy:
            asked = Generator(policy, spec, {"solve": "{question}"}, Prose()).request(
                tree, written, ()
            )
            with pytest.raises(stepmine.UsageError, match="leaves out tools"):
                await policy.sample(replace(asked, chat=replace(asked.chat, tools=ToolCalls.tools)))
            return ChatTemplate(spec).render(asked.chat), await policy.sample(
                replace(asked, max_tokens=2)
            )

    prompt, (completion,) = asyncio.run(continued())
    assert prompt == (
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nCount to five.<|im_end|>\n"
        "<|im_start|>assistant\n1, 2, 3,"
    )
    assert completion.text == " 4"
