"""Links, search and typesetting in Chromium, and the notices that keep a report from misleading."""

import json

import pytest

import stepmine
from tests.support.recordings import write_rows
from tests.support.simulated import simulated_job
from tests.support.talker import serving

QUESTION = r"What is $\frac{1}{4} + \frac{1}{8}$ of $1{,}000 < x$? [asy]draw((0,0)--(1,1));[/asy]"
PRICES = r"A pen costs $5 and a cup $10. Is $\text{<iframe src=x>}$ more?"


def one(workspace, query):
    return stepmine.sql(query, workspace=workspace).to_pylist()[0]


def address(page):
    return page.evaluate("location.hash")


@pytest.fixture
def solved(tmp_path):
    """Imported solutions in words, one of which came with its first error."""

    def row(question, gold, steps, error=-1):
        return {"question": question, "answer": gold, "steps": steps, "label": error}

    start = r"Write \(\frac14\) as \(\frac28\)."
    file = write_rows(
        tmp_path / "solved.jsonl",
        row(QUESTION, r"\frac{3}{8}", [start, r"So it is \[\boxed{\frac{3}{8}}\]"]),
        row(QUESTION, r"\frac{3}{8}", [start, "Add both parts.", r"\boxed{\frac{3}{16}}"], 1),
        row(PRICES, "15", ["Add them.", r"It is \boxed{15}."]),
    )
    options = {"solution": "steps", "first_error": "label", "format": "prose", "name": "own"}
    stepmine.import_solutions(file, workspace=tmp_path / "w", **options)
    return tmp_path / "w"


def test_maths_is_typeset_and_other_text_is_not(show, solved):
    page = show(solved, problem_ids=["what of"], trees=2)
    for place in (".question", ".gold", ".node.answer", ".words", ".problems"):
        above, below = page.boxes(f"{place} mfrac > *")[:2]
        assert above["bottom"] <= below["top"], place
    seen = page.evaluate("document.querySelector('.viewer').innerText")
    assert "\\frac" not in seen
    assert "draw(" not in seen
    page.click(".figure summary")
    assert "draw(" in page.evaluate("document.querySelector('.question').innerText")
    page.click(".controls input", 1)
    assert page.boxes(".question math") == []

    page.click(".problems button", 1)
    assert page.texts(".question")[0].startswith("A pen costs $5 and a cup $10. Is <iframe")
    assert page.evaluate("window.frames.length") == 0


def test_search_narrows_the_list(show, solved):
    page = show(solved)
    assert len(page.boxes(".problems button")) == 2
    page.type("input[type=search]", "1,000 WHAT")
    assert len(page.boxes(".problems button")) == 1
    page.click(".problems button:not([hidden])")
    assert page.texts(".question")[0].startswith("What is")
    page.type("input[type=search]", "zebra")
    assert page.texts(".found") == ["0 of the 2 trees in this file"]


def test_first_errors_and_reviews_are_shown_at_their_step(show, solved, tmp_path):
    node = one(solved, "FROM nodes WHERE text LIKE 'Add both%'")
    keys = {key: node[key] for key in ("run", "problem_id", "tree", "node_id")}
    (file := tmp_path / "r.jsonl").write_text(json.dumps(keys | {"score": 0, "reason": "<b>No."}))
    stepmine.review(file=file, workspace=solved)
    page = show(solved, place=f"#problem={node['problem_id']}&step={node['node_id']}")
    assert page.texts(".node.faulted small") == [f"#{node['node_id']}"]
    first, second = page.texts(".step")
    assert "first error" not in first
    assert "first error, by the imported file" in second
    assert "wrong by file<b>No." in second


def test_a_link_opens_its_step_and_back_returns(show, two_rounds):
    node = one(two_rounds, "FROM nodes WHERE round = 1 AND status <> 'ok' ORDER BY problem_id DESC")
    link = f"#round=1&problem={node['problem_id']}&step={node['node_id']}"
    page = show(two_rounds, trees=40, place=link)

    def where():
        return page.texts("h1") + page.texts(".gold code") + page.texts(".detail-panel h3")

    start = ["Round 1", node["problem_id"], f"The path to #{node['node_id']}"]
    assert (where(), address(page)) == (start, link)
    assert page.texts(".node[aria-pressed=true] small") == [f"#{node['node_id']}"]

    page.click("[data-node='1']")
    assert address(page) == f"#round=1&problem={node['problem_id']}&step=1"
    # A mouse click would first scroll the sticky header's place in the page into view.
    page.evaluate("document.querySelectorAll('header nav button')[1].click()")
    assert where()[:2] == ["Round 2", node["problem_id"]]
    assert page.boxes("#trees")[0]["top"] < 450
    page.back()
    assert where()[2] == "The path to #1"
    page.back()
    assert where() == start


def test_a_file_for_one_problem_opens_on_it(show, two_rounds):
    key = one(two_rounds, "SELECT max(problem_id) AS id FROM problems")["id"]
    page = show(two_rounds, problem_ids=key)
    assert address(page) == f"#round=2&problem={key}"
    assert 0 < page.boxes(".question")[0]["top"] < 900


def test_a_link_to_what_the_file_lacks_says_so(show, two_rounds):
    page = show(two_rounds, trees=1, place="#round=9&problem=<nosuch>&step=x")
    assert page.texts("h1") == ["Round 2"]
    assert "no tree of problem <nosuch>" in page.texts("#trees .notice")[0]


def test_both_sides_of_every_pair_come_into_view(show, mined):
    page = show(mined, trees=6)
    seen = 0
    for problem in range(6):
        page.click(".problems button", problem)
        for pair in range(len(page.texts(".pair"))):
            page.click(".pair", pair)
            (frame,) = page.boxes(".canvas")
            for side in page.boxes(".node[aria-pressed=true]"):
                assert frame["top"] <= side["top"] < side["bottom"] <= frame["bottom"]
                assert frame["left"] <= side["left"] < side["right"] <= frame["right"]
                seen += 1
    assert seen > 20


def test_a_row_that_another_round_outranks_is_not_called_kept(show, two_rounds, tmp_path):
    stepmine.export("sft", workspace=two_rounds, format="parquet", out=tmp_path / "sft")
    exported = f"'{tmp_path}/sft/*.parquet' USING (round, problem_id, leaf_id)"
    row = one(two_rounds, f"FROM sft ANTI JOIN {exported} ORDER BY problem_id")
    place = f"#round={row['round']}&problem={row['problem_id']}&step={row['leaf_id']}"
    page = show(two_rounds, problem_ids=row["problem_id"], place=place)
    (why,) = page.texts(".why")
    assert "The default sft export drops it" in why
    assert why.endswith(f"With --run {row['run']}, the sft export keeps it.")
    assert "of this run alone" in page.texts(".scope")[0]


def test_a_changed_gold_is_noticed(show, solved, tmp_path):
    assert show(solved).texts(".notice") == []
    file = write_rows(tmp_path / "new.jsonl", {"question": PRICES, "answer": "16"})
    stepmine.import_problems(file, workspace=solved, update_golds=True)
    whole, own = show(solved, problem_ids="a pen costs").texts(".notice")
    assert "gold of 1 problem has changed" in whole
    assert "changed to 16" in own


def test_a_named_run_has_a_page_that_says_what_reads_it(show, mined_copy, simulated_server):
    job, limit = simulated_job(simulated_server), {"run.limit": 4}
    stepmine.generate(job, workspace=mined_copy, overrides=limit, name="try")
    page = show(mined_copy, place="#round=1&run=round-1-try")
    assert page.texts("h1") == ["round-1-try"]
    assert page.texts(".tiles small")[0].endswith("of 4 problems")
    kept = stepmine.funnel("sft", workspace=mined_copy, run="round-1-try").kept
    assert page.texts("#sft tr:last-child .number")[0] == str(kept)
    assert "With --run round-1-try" in page.texts(".why")[0]


def test_on_a_phone_headings_stand_over_their_columns(show, solved, tmp_path):
    sums = write_rows(tmp_path / "sums.jsonl", {"question": "What is 1 plus 1?", "answer": 2})
    stepmine.import_problems(sums, workspace=solved)
    with serving() as server:
        job = {"policy": server.model, "evaluate": {"style": "prose", "role": "train"}}
        stepmine.evaluate(job, workspace=solved, overrides=["run.problem_sets=sums"])
    page = show(solved, width=390, place="#page=evaluations")
    headings, cells = (page.boxes(f"#evaluations {part} tr > *") for part in ("thead", "tbody"))
    assert [box["left"] for box in headings] == [box["left"] for box in cells]
    assert page.texts("#evaluations .badge") == ["on training problems, not held out"]
    page.click("header nav button")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
