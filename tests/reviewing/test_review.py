"""`review` by a model, through Beam and a server on loopback."""

import json

import pytest
from aiohttp import web

import stepmine
from stepmine.store.attempts import read_attempts
from stepmine.store.sweep import retire
from stepmine.store.workspace import Workspace
from testbed.completions_server import CompletionsServer, on_a_thread
from tests.reviewing.sums import RUN, critic, finds_oops, imported, job, parts, rows

FOUND = """
SELECT given_first_error, r.first_error FROM solutions
LEFT JOIN reviewed r USING (round, run, problem_id, tree, leaf_id) ORDER BY "row"
"""
STEPS = """
SELECT trim(text, chr(10)), score FROM reviews JOIN nodes USING (run, problem_id, tree, node_id)
"""


def test_each_step_is_judged_once_and_none_after_an_error(sums, cli, tmp_path):
    with critic() as server:
        (file := tmp_path / "review.yaml").write_text(json.dumps(job(server)))
        assert stepmine.doctor(file, workspace=sums).passed
        shown = cli("review", file, "--run", RUN, "-w", sums)
        asked = len(server.searches)
        again = stepmine.review(file, run=RUN, workspace=sums)
    assert shown.status == 0
    assert "With a wrong step  3 of 6" in shown.out
    assert asked == len(server.searches) == 6  # Two of the seven share their error.
    assert (again.sound, again.faulty, again.no_verdict) == (3, 3, {})
    given, found = zip(*rows(sums, FOUND), strict=True)
    assert given == found
    judged = rows(sums, STEPS)
    assert len(judged) == 3 + 1 + 1 + 1 + 3 + 2
    assert all(score == ("Oops," not in text) and "think" not in text for text, score in judged)
    assert set(rows(sums, "SELECT reason FROM reviews WHERE step = 1 AND score = 0")) == {
        ("I have read it.\nFirst wrong part: 1",)
    }
    tokens = rows(sums, "SELECT sum(prompt_tokens), sum(generated_tokens) FROM opinions")
    assert tokens == [(again.prompt_tokens, 6 * 8)]
    assert "Oops? No." not in json.dumps(server.searches)
    with pytest.raises(stepmine.UsageError, match="policy: this key is required"):
        stepmine.generate(file, workspace=sums)


def test_only_what_is_kept_is_paid_for_and_more_can_follow(sums):
    kept = {"review.recipes": "sft", "review.parameters": {"keep": 1, "use_given_errors": False}}
    with critic() as server:
        first = stepmine.review(job(server, "kept"), run=RUN, workspace=sums, overrides=kept)
        # The lucky solution has the highest mean Q, so the next best is reviewed too.
        assert (first.sound, first.faulty, len(server.searches)) == (2, 1, 3)
        rest = stepmine.review(job(server), run=RUN, workspace=sums)
    assert (rest.run, rest.sound, rest.faulty, len(server.searches)) == (first.run, 3, 3, 6)
    assert rest.generated_tokens == 6 * 8


def test_a_pilot_prices_a_review_and_vetoes_nothing(sums):
    with critic() as server:
        priced = stepmine.estimate(job(server), run=RUN, kind="review", workspace=sums)
    assert priced.generated_tokens.value == 6 * 8
    assert rows(sums, "SELECT count(*) FROM reviews") == [(0,)]


def test_a_failure_is_counted_is_no_verdict_and_can_be_asked_again(tmp_path):
    odd = ["Mumble.", "Ramble.", "Miscount.", "Endless.", "Crash.", "First wrong part: none"]
    solutions = [[text, "It is \\boxed{7}."] for text in ["Fine.", *odd]]
    workspace = imported(tmp_path, {"What is 3 plus 4?": solutions})
    replies = {
        "> Mumble.\n": "Looks right.",
        "> Ramble.\n": {"content": "First wrong part: none", "finish": "length"},
        "> Miscount.\n": "First wrong part: 9",
    }
    refusals = {"Endless.": "The maximum context length is 8 tokens.", "Crash.": "No."}

    def write(written, seed, body):
        return replies.get(parts(body)[0]) or finds_oops(written, seed, body)

    def refuse(body):
        for word, message in refusals.items():
            if word in json.dumps(body):
                return web.json_response({"error": {"message": message}}, status=400)
        return None

    with critic(write, intercept=refuse) as server:
        summary = stepmine.review(job(server), run=RUN, workspace=workspace)
        causes = "cut_off holds_verdict no_verdict out_of_range server_error too_long"
        assert (summary.sound, summary.no_verdict) == (1, dict.fromkeys(causes.split(), 1))
        assert rows(workspace, "SELECT count(*) FROM reviews") == [(2,)]
        (_, review) = stepmine.audit(run=RUN, workspace=workspace).comparison.methods
        assert (review.solutions, review.unknown, review.on_clean.value) == (7, 6, 1 / 7)
        replies.clear(), refusals.clear()
        retry = {"review.retry": True, "reviewer.max_tokens": 9999}
        summary = stepmine.review(job(server), run=RUN, workspace=workspace, overrides=retry)
    assert (summary.sound, summary.no_verdict) == (6, {"holds_verdict": 1})


@pytest.mark.parametrize("problems", [2, 60])
def test_a_critic_that_gives_no_verdict_stops_the_run(tmp_path, problems):
    solutions = {f"What is {n} less {n - 7}?": [["It is \\boxed{7}."]] for n in range(problems)}
    workspace = imported(tmp_path, solutions)
    with (
        critic(lambda *_: {"content": "Well, well", "finish": "length"}) as server,
        pytest.raises(stepmine.StepmineError, match=r"(?s)no verdict.*reviewer.max_tokens.*well"),
    ):
        stepmine.review(job(server), run=RUN, workspace=workspace, overrides=["run.concurrency=2"])
    assert len(server.searches) <= min(problems, 20)
    assert rows(workspace, "SELECT count(*) FROM reviews") == [(0,)]


def per_step(text):
    return [[0, -3 if "Oops," in step else 3] for step in text.split("<extra_0>")[:-1]]


def last_token(text):
    return -3 if "Oops," in text.strip().rpartition("\n")[2] else 3


@pytest.mark.parametrize(
    ("quirks", "keys"),
    [
        ({"step_logits": per_step}, {"step_token": "<extra_0>"}),
        ({"logit": last_token}, {"scale": 2, "closing_token": "", "objective": "prm"}),
    ],
)
def test_a_process_reward_model_reviews_with_its_chances(sums, quirks, keys):
    with on_a_thread(CompletionsServer(**quirks)) as server:
        stepmine.review(job(server, kind="reward", **keys), run=RUN, workspace=sums)
    given, found = zip(*rows(sums, FOUND), strict=True)
    assert given == found
    assert {round(score, 2) for _, score in rows(sums, STEPS)} == {0.05, 0.95}
    assert len(rows(sums, STEPS)) == 11
    assert stepmine.audit(run=RUN, workspace=sums).comparison.methods[1].generated_tokens is None


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"reviewer": None}, "has no reviewer"),
        ({"reviewer.scale": 2}, "scale is only for kind: reward"),
        ({"reviewer.kind": "reward", "reviewer.system": "Hi"}, "system is only for kind: critic"),
        ({"reviewer.extra_body": {"n": 2}}, "reviewer: extra_body cannot set n"),
        ({"reviewer.prompt_file": "nowhere.txt"}, "Cannot read reviewer.prompt_file"),
        ({"review.parameters": {"kep": 1}}, "kep, which is no parameter of sft or ppm"),
        ({"review.recipes": "rl_prompts"}, "no solutions or pairs"),
        (
            {"reviewer.kind": "reward", "reviewer.scale": 5, "reviewer.closing_token": ""},
            "preference model, whose score only ranks",
        ),
    ],
)
def test_a_bad_job_is_refused_before_any_request(sums, keys, message):
    with critic() as server, pytest.raises(stepmine.UsageError, match=message):
        stepmine.review(job(server, "kept"), run=RUN, workspace=sums, overrides=keys)
    assert server.bodies == []


def test_an_opinion_does_not_pass_to_another_step_under_the_same_id(tmp_path):
    def written(text):
        return imported(tmp_path, {"What is 3 plus 4?": [[text, "It is \\boxed{7}."]]})

    store = Workspace.open(workspace := written("Fine."))
    with critic() as server:
        stepmine.review(job(server), run=RUN, workspace=workspace)
        retire(store, *(each for each in read_attempts(store) if each.run == RUN))
        written("Oops, guess.")
        assert rows(workspace, FOUND) == [(0, None)]
        stepmine.review(job(server), run=RUN, workspace=workspace)
    assert rows(workspace, FOUND) == [(0, 0)]
