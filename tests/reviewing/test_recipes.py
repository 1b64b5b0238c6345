"""What `sft`, `ppm` and `step_labels` make of reviews, and of given first errors."""

import json

import pytest

import stepmine
from tests.reviewing.sums import RUN, critic, imported, job, rows

RIGHT, WRONG = "It is \\boxed{7}.", "It is \\boxed{8}."


def say(workspace, verdicts, name="file"):
    """Import the first wrong step, from 1, of solutions by their rows."""
    leaves = rows(workspace, 'SELECT problem_id, leaf_id FROM solutions ORDER BY "row"')
    lines = (
        {"problem_id": leaves[row][0], "leaf_id": leaves[row][1], "first_wrong_step": step}
        for row, step in verdicts.items()
    )
    (file := workspace.parent / "said.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert stepmine.review(file=file, workspace=workspace, run=RUN, name=name).refused == []


def drops(recipe, workspace, **parameters):
    parameters["use_given_errors"] = False
    funnel = stepmine.funnel(recipe, workspace=workspace, parameters=parameters)
    return {d.reason: d.rows for d in funnel.drops if "review" in d.reason} | {"kept": funnel.kept}


def test_sft_drops_what_a_review_contradicts_or_if_asked_does_not_confirm(sums):
    say(sums, {0: "none", 4: 1})
    say(sums, {0: 3, 5: "none"}, name="other")
    assert drops("sft", sums, keep=9, reviews="ignore") == {"kept": 4}
    assert drops("sft", sums, keep=9) == {"review_finds_error": 2, "kept": 2}
    assert drops("sft", sums, reviews="agree", reviewers="file") == {
        "review_finds_error": 1,
        "not_reviewed": 2,
        "kept": 1,
    }
    assert drops("sft", sums, reviews="agree", reviewers="other")["kept"] == 1  # It thought first.
    with pytest.raises(stepmine.UsageError, match="one of veto, agree, ignore"):
        drops("sft", sums, reviews="true")


def test_pairs_and_step_labels_need_the_review_to_blame_the_same_step(tmp_path):
    fork = [["Take 3.", "Add 4.", RIGHT], *(["Take 3.", "Add 5.", f"{w} {WRONG}"] for w in "AB")]
    workspace = imported(tmp_path, {"What is 3 plus 4?": fork})

    def both(**parameters):
        pairs = drops("ppm", workspace, kinds="step", **parameters)
        return pairs, drops("step_labels", workspace, **parameters)

    say(workspace, {0: "none"})
    assert both(reviews="agree") == ({"not_reviewed": 1, "kept": 0}, {"not_reviewed": 1, "kept": 1})
    assert drops("ppm", workspace, kinds="final", reviews="agree")["kept"] == 2
    say(workspace, {1: 2})
    assert both(reviews="agree") == ({"kept": 1}, {"kept": 2})
    say(workspace, {1: 3})
    assert both() == ({"review_finds_none": 1, "kept": 0}, {"review_finds_none": 1, "kept": 1})
    say(workspace, {1: 1})
    assert both() == ({"review_finds_error": 1, "kept": 0}, {"review_finds_error": 2, "kept": 0})


def test_what_takes_a_vetoed_rows_place_is_reviewed_in_the_next_pass(tmp_path, rows_of):
    ranked = [[f"Oops, take {n}.", RIGHT] for n in range(2)] + [["Fine.", RIGHT], ["Also.", RIGHT]]
    workspace = imported(tmp_path, {"What is 3 plus 4?": ranked})
    parameters = {"keep": 1, "use_given_errors": False}
    options = {"review.recipes": "sft", "review.parameters": parameters, "review.passes": 2}
    with critic() as server:
        first, second = (
            stepmine.review(job(server, "kept"), run=RUN, workspace=workspace, overrides=options)
            for _ in range(2)
        )
    assert (first.faulty, first.sound, first.waiting) == (2, 0, 1)
    assert (second.faulty, second.sound, second.waiting, len(server.searches)) == (2, 1, 0, 3)
    assert [row["steps"][0] for row in rows_of("sft", workspace, reviews="agree")] == ["Fine.\n\n"]


def test_first_errors_that_came_with_the_solutions_are_heeded(tmp_path, rows_of):
    lucky, late = ["Oops, take 2.", "Add 5.", RIGHT], ["Take 5.", "Add 2 to get 7.", "Oops, 8."]
    solutions = {
        "What is 3 plus 4?": [lucky, ["Take 9.", f"Oops, {WRONG}"]],
        "What is 4 plus 3?": [["Take 1.", RIGHT], [*late, WRONG], ["Take 6.", WRONG]],
    }
    workspace = imported(tmp_path, solutions)

    def first_steps(recipe, column, **parameters):
        found = rows_of(recipe, workspace, **parameters)
        return sorted({row[column].split("\n")[0] for row in found})

    assert first_steps("sft", "text") == first_steps("ppm", "chosen") == ["Take 1."]
    assert lucky[0] in first_steps("sft", "text", use_given_errors=False)
    assert lucky[0] in first_steps("ppm", "chosen", use_given_errors=False)
    funnel = stepmine.funnel("ppm", workspace=workspace, parameters={"kinds": "step"})
    assert (funnel.drops[-1].reason, funnel.kept) == ("given_right", 0)
    assert "Take 5." in first_steps("ppm", "rejected", kinds="step", use_given_errors=False)
    labels = {row["steps"][0].strip(): row["labels"] for row in rows_of("step_labels", workspace)}
    assert labels == {
        lucky[0]: [False],
        "Take 9.": [True, False],
        "Take 1.": [True, True],
        "Take 5.": [True, True, False],
    }
