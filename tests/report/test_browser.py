import json
from dataclasses import astuple

import pytest

import stepmine
from stepmine.cli.terminal import percent
from stepmine.report import funnels
from stepmine.store.attempts import read_attempts
from stepmine.store.sweep import retire
from stepmine.store.workspace import Workspace
from tests.support.recordings import boxed, cell, write_rows
from tests.support.talker import serving
from tests.support.written_trees import write_round

MARKUP = "=1+1 </script><script>window.ran=1</script><iframe src=x><!-- $data"
HOSTILE = MARKUP + " \x1b[31m\u202e!"
SPELT_OUT = MARKUP + r" \x1b[31m\u202e!"


def one(workspace, query):
    return stepmine.sql(query, workspace=workspace).to_pylist()[0]


def test_each_round_shows_its_own_figures(show, two_rounds):
    page = show(two_rounds)
    for round in (2, 1):
        counts = one(
            two_rounds,
            f"""SELECT count(*) FILTER (correct_leaves > 0) AS solved,
                (SELECT count(*) FROM ppm WHERE round = {round}) AS pairs
            FROM outcomes WHERE round = {round}""",
        )
        assert page.texts("h1") == [f"Round {round}"]
        assert page.texts(".tiles small")[0] == f"{counts['solved']} of 40 problems"
        assert page.texts("#ppm tr:last-child .number")[0] == str(counts["pairs"])
        assert page.texts("#change h2") == ["Change from round 1"] * (round == 2)
        page.click("header nav button")


def test_figures_from_a_sample_say_so(show, two_rounds, monkeypatch):
    monkeypatch.setattr(funnels, "SAMPLE_PROBLEMS", 10)
    page = show(two_rounds)
    assert "a sample of 10 problems" in page.texts("#sft .note")[0]
    kept = int(page.texts("#sft tr:last-child .number")[0])
    assert page.texts(".tiles dd")[1].startswith(f"≈ {4 * kept}")


def test_a_picked_step_shows_its_code_output_visits_and_q(show, mined):
    node = one(mined, "FROM nodes WHERE action = 'run' AND q = 1 ORDER BY visits DESC, problem_id")
    page = show(mined, problem_ids=node["problem_id"])
    page.click(f"[data-node='{node['node_id']}']")
    assert len(page.texts(".step")) == node["depth"]
    assert node["text"].startswith(page.texts(".step .code")[-1] + "\n<end_of_code>")
    assert page.texts(".step .output")[-1] == "output" + node["printed"]
    assert f"{node['visits']} visit" in page.texts(".step .facts")[-1]
    assert "Q +1.00" in page.texts(".step .facts")[-1]


def test_a_pair_shows_both_sides_and_why(show, two_rounds):
    pair = one(two_rounds, "FROM ppm WHERE round = 2 AND kind = 'step' ORDER BY ALL")
    page = show(two_rounds, problem_ids=pair["problem_id"])
    label = f"step #{pair['chosen_id']} › #{pair['rejected_id']}"
    page.click(".pair", page.texts(".pair").index(label))
    chosen, rejected = page.texts(".sides .code")
    assert chosen in pair["chosen"]
    assert rejected in pair["rejected"]
    (why,) = page.texts(".why")
    own = f"problem_id = '{pair['problem_id']}' AND node_id = {pair['chosen_id']}"
    visits = one(two_rounds, f"FROM nodes WHERE round = 2 AND {own}")["visits"]
    assert f"Q {pair['chosen_q']:+.2f}, the mean reward of {visits} visit" in why
    assert f"found {pair['chosen_correct_leaves']} correct" in why
    assert why.endswith("export keeps it.")


def test_every_node_and_pair_of_a_real_round_can_be_picked(show, mined):
    page = show(mined)
    picked = page.evaluate("""{
        let picked = 0;
        for (const problem of document.querySelectorAll(".problems button")) {
            problem.click();
            document.querySelector(".controls input").click();
            for (const each of document.querySelectorAll(".node, .pair")) {
                each.dispatchEvent(new Event("click"));
                const text = document.querySelector(".detail-panel").textContent;
                picked += each.ariaPressed === "true" && !/undefined|NaN/.test(text);
            }
        }
        picked
    }""")
    total = "SELECT (SELECT count(*) FROM nodes) + (SELECT count(*) FROM pairs) AS n"
    assert picked == one(mined, total)["n"]


def test_markup_and_escape_codes_stay_text_everywhere(show, tmp_path):
    page = show(write_round(tmp_path, HOSTILE))
    page.click(".controls input")
    places = [".question", ".problems .text", "#sources tbody th", "#failures th"]
    for place in [*places, ".step .code", ".step .output"]:
        assert SPELT_OUT in page.texts(place)[0], place
    assert MARKUP[:50] in "".join(page.texts("#dropped small"))
    page.click(".node.dropped")
    assert page.texts(".step .output") == ["error" + SPELT_OUT]
    assert page.evaluate("[window.ran, document.scripts.length, frames.length]") == [
        None,
        2,
        0,
    ]


def test_the_policy_refuses_markup_and_foreign_style(browser, two_rounds, tmp_path):
    out = tmp_path / "report.html"
    stepmine.write_report(workspace=two_rounds, out=out, trees=0)
    browser.open(out)
    assert browser.evaluate("try { document.body.innerHTML = '<b>' } catch (e) { e.name }") == (
        "TypeError"
    )
    display = browser.evaluate("""{
        document.head.appendChild(document.createElement("style")).append("body { display: none }");
        getComputedStyle(document.body).display
    }""")
    assert display == "block"


def test_a_round_in_which_everything_failed_still_reads(show, tmp_path):
    workspace = write_round(tmp_path, "The sandbox is down.")
    store = Workspace.open(workspace)
    retire(store, next(each for each in read_attempts(store) if each.status == "done"))
    assert show(workspace).texts("#failures th") == ["The sandbox is down."]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone_and_follows_the_colour_scheme(show, two_rounds, scheme):
    page = show(two_rounds, width=390, scheme=scheme, trees=2)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    rounds = "document.querySelector('#rounds .scroll')"
    assert page.evaluate(f"{rounds}.scrollWidth - {rounds}.clientWidth") == 0
    ink, paper = (
        int(page.evaluate(f"getComputedStyle(document.body).{name}")[4:].split(",")[1])
        for name in ("color", "backgroundColor")
    )
    assert (ink - paper if scheme == "dark" else paper - ink) > 180


def test_evaluations_have_a_page_even_with_no_round(show, tmp_path):
    (file := tmp_path / "sums.jsonl").write_text(
        "".join(
            json.dumps({"question": f"What is {n} plus 1?", "answer": n + 1}) + "\n"
            for n in range(5)
        )
    )
    workspace = tmp_path / "w"
    stepmine.import_problems(file, workspace=workspace, role="eval", name=MARKUP[:40])
    with serving() as server:
        job = {"policy": server.model, "evaluate": {"style": "prose", "samples": 4, "seeds": 2}}
        made = [
            stepmine.evaluate(job, workspace=workspace, overrides={"evaluate.method": method})
            for method in ("greedy", "self_consistency")
        ]
    page = show(workspace)
    assert page.texts("h1") == ["Evaluations"]
    assert page.texts("#evaluations td.chart + td") == [
        percent(*astuple(each.result.accuracy)) for each in made
    ]
    assert len(page.texts("#tokens circle")) == 1 + 3  # Greedy, and N of 1, 2 and 4.
    assert page.texts("#budget .legend li") == ["vote", "any correct (pass@N)"]
    page.click("#evaluations button")
    assert page.texts("#budget") == []
    assert page.texts("#evaluations .badge") == []


def test_imported_solutions_have_a_page_beside_the_rounds(show, mined_copy, tmp_path):
    texts = [cell("6 * 7", output) + boxed(output) for output in (42, 41)]
    file = write_rows(tmp_path / "a.jsonl", {"question": MARKUP, "answer": "42", "code": texts})
    options = {"solution": "code", "format": "fenced", "name": "theirs"}
    stepmine.import_solutions(file, workspace=mined_copy, **options)
    page = show(mined_copy)
    assert "of 24 problems" in page.evaluate("document.querySelector('.tiles').innerText")
    page.evaluate("document.querySelector('header nav button:last-child').click()")
    text = page.evaluate("document.querySelector('main').innerText")
    for part in ("solutions-theirs", "1 of 1 problem", "1 of 2 outputs came out as", MARKUP):
        assert part in text
