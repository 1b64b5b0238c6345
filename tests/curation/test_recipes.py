import pytest

import stepmine
from stepmine.curation.recipe import load_recipe, packaged_recipes
from tests.curation.forest import CORROBORATED, GOLD, add_problems, plant, store, tree_of

A, B, C, D = "x = 1 + 1", "x = 2 * 3", "x = 9 - 4", "x = 8 / 2"
E, F = "x = 5 ** 2", "x = 7 % 3"


def code(steps):
    return [step.removeprefix("<code>\n").split("\n")[0] for step in steps]


OF_EVALUATIONS = {"audited_golds", "convincing_wrong"}  # Tested with `evaluate`.


def reasons(recipe, workspace, **parameters):
    funnel = stepmine.funnel(recipe, workspace=workspace, parameters=parameters)
    return {drop.reason: drop.rows for drop in funnel.drops}


def test_labels_stop_at_an_error_that_the_tree_shows(tmp_path, rows_of):
    tree = tree_of(
        ([A, B], GOLD),
        ([A, C, E], "8"),  # C fails twice: an error.
        ([A, C, F], "9"),
        ([D, "x = 3 + 9"], "10"),  # D fails once: the fault may lie after it.
    )
    workspace = plant(tmp_path, {"medium": tree, "hard": tree_of(([A], "8"), ([B], "8"))})
    rows = rows_of("step_labels", workspace)
    assert [(code(row["steps"])[:2], row["labels"]) for row in rows] == [
        ([A, B], [True] * 4),
        ([A, C], [True, False]),
    ]
    assert [len(row["steps"]) for row in rows] == [4, 2]
    dropped = {"error_not_located": 2, "little_evidence": 1, "repeated": 1}
    assert reasons("step_labels", workspace) == dropped
    assert [False] in [r["labels"] for r in rows_of("step_labels", workspace, min_wrong_leaves=1)]


def test_a_step_that_is_only_reworded_is_no_error(tmp_path, rows_of):
    tree = tree_of(([A, B], GOLD), ([A + "  # so", E], "8"), ([A + "  # so", F], "9"))
    rows = rows_of("step_labels", plant(tmp_path, {"q": tree}))
    assert [row["labels"] for row in rows] == [[True] * 4]


def test_a_fluke_gives_no_true_labels(tmp_path, rows_of):
    outvoted = tree_of(([A], GOLD), ([B], "8"), ([B + "  # so"], "8"), ([C], "9"))
    workspace = plant(tmp_path, {"fluke": outvoted, "sound": tree_of(([A], GOLD))})
    assert [row["question"] for row in rows_of("step_labels", workspace)] == ["sound"]
    assert len(rows_of("step_labels", workspace, without_flags=[])) == 2


def test_a_flagged_solution_does_not_locate_its_siblings_error(tmp_path, rows_of):
    workspace = plant(tmp_path, {"q": tree_of(([A, B], GOLD), ([A, C, E], "8"), ([A, C, F], "9"))})
    assert [True, False] in [row["labels"] for row in rows_of("step_labels", workspace)]
    assert reasons("step_labels", workspace, without_flags="uncorroborated") == {
        "flag_uncorroborated": 1,
        "error_not_located": 2,
    }


def test_corroborated_solutions_are_preferred_and_can_be_required(tmp_path, rows_of):
    mixed, alone = (
        tree_of(([A], GOLD), ([A], GOLD), ([B], GOLD), ([B, C], "8")),
        tree_of(([C], GOLD)),
    )
    CORROBORATED.add(mixed.leaves()[1])
    workspace = plant(tmp_path, {"mixed": mixed, "alone": alone})

    def first_steps(recipe, **parameters):
        rows = rows_of(recipe, workspace, **parameters)
        return sorted(code(row["steps"])[0] for row in rows if all(row.get("labels", ())))

    assert first_steps("sft", keep=1) == first_steps("step_labels") == [B, C]
    assert first_steps("sft", keep=1, prefer_corroborated=False) == [A, C]
    assert first_steps("step_labels", prefer_corroborated=False) == [A, B, C]
    assert first_steps("sft", without_flags="uncorroborated") == [B]


def test_each_rule_that_drops_pairs_has_its_own_meaning(forest):
    drops = stepmine.funnel("ppm", workspace=forest.workspace).drops
    assert sum(drop.reason.startswith("contrast_") for drop in drops) > 1
    assert len({drop.meaning for drop in drops}) == len(drops)


def test_only_wrong_answers_make_negatives(tmp_path, rows_of):
    others = [([B, step], end) for step, end in [(C, "?"), (D, "slow"), (E, None), (F, ...)]]
    workspace = plant(tmp_path, {"q": tree_of(([A], GOLD), *others)})
    assert [row["label"] for row in rows_of("outcome_labels", workspace)] == [True]
    assert [row["labels"] for row in rows_of("step_labels", workspace)] == [[True] * 3]
    assert {row["value"] for row in rows_of("q_values", workspace, min_visits=1)} == {1}
    assert stepmine.funnel("ppm_paper", workspace=workspace).candidates == 0


def test_values_are_those_of_the_texts_last_step(tmp_path, rows_of):
    tree = tree_of(([A, B], GOLD), ([A, B], GOLD), ([A, B], GOLD), ([A, C], "8"))
    workspace = plant(tmp_path, {"q": tree})
    values = {row["text"]: row["value"] for row in rows_of("q_values", workspace)}
    trusted = (node for node in tree.nodes[1:] if node.visits > 1 or node.terminal)
    assert values == {tree.text(node): node.mean_reward for node in trusted}
    assert sorted(values.values()) == [-1, 0.5, 1, 1, 1]


def test_outcome_labels_follow_the_verdict_once_for_each_text(forest, rows_of):
    rows = rows_of("outcome_labels", forest.workspace)
    assert {row["label"] for row in rows} == {True, False}
    assert all(row["label"] == (f"\\boxed{{{GOLD}}}" in row["text"]) for row in rows)
    assert len({(row["question"], row["text"]) for row in rows}) == len(rows)


def test_baselines_draw_by_seed(forest, rows_of):
    sft = rows_of("sft", forest.workspace, without_flags="disputed", prefer_corroborated=False)
    drawn = rows_of("rejection_sampling", forest.workspace)
    assert [row["problem_id"] for row in drawn] == [row["problem_id"] for row in sft]
    assert {row["verdict"] for row in drawn} == {"correct"}
    assert sum(row["mean_q"] for row in drawn) < sum(row["mean_q"] for row in sft)
    assert drawn == rows_of("rejection_sampling", forest.workspace)
    assert drawn != rows_of("rejection_sampling", forest.workspace, seed=1)
    assert {"correct", "wrong"} <= {row["verdict"] for row in rows_of("random", forest.workspace)}


def test_problem_lists_follow_the_rounds(tmp_path, rows_of):
    hard, medium = tree_of(([A], "8")), tree_of(([A], "8"), ([B], GOLD))
    workspace = plant(tmp_path, {"never": hard, "later": hard, "earlier": medium})
    store(workspace, {"never": hard, "later": medium, "earlier": hard}, round=2)

    def questions(*arguments, **parameters):
        return {row["question"] for row in rows_of(*arguments, **parameters)}

    assert questions("unsolved", workspace) == {"never"}
    assert questions("unsolved", workspace, 1) == {"never", "later"}
    assert questions("rl_prompts", workspace) == {"later"}
    assert questions("rl_prompts", workspace, 1) == {"earlier"}
    assert questions("rl_prompts", workspace, difficulties="hard") == {"never", "earlier"}


def test_a_gold_is_suspect_when_different_ways_agree_on_another_answer(tmp_path, rows_of):
    trees = {
        "suspect": tree_of(([A], "12"), ([B], "12.0"), ([C], "12"), ([D], "12"), ([E], GOLD)),
        "one slip": tree_of(*(([A, step], "12") for step in (B, C, D, E))),
        "scattered": tree_of(([A], "1"), ([B], "2"), ([C], "3"), ([D], "4")),
    }
    workspace = plant(tmp_path, trees)
    [row] = rows_of("suspect_golds", workspace)
    assert (row["question"], row["suggested_answer"], row["share"]) == ("suspect", "12", 0.8)
    assert reasons("suspect_golds", workspace) == {"few_votes": 1, "few_openings": 1}


@pytest.mark.parametrize("recipe", sorted({*packaged_recipes()} - OF_EVALUATIONS))
def test_no_recipe_takes_a_barred_problem_or_another_run(forest, rows_of, recipe):
    options = {"min_votes": 1, "min_openings": 1} if recipe == "suspect_golds" else {}
    rows = rows_of(recipe, forest.workspace, **options)
    assert not {row["question"] for row in rows} & forest.barred
    assert {row.get("run", "round-1") for row in rows} <= {"round-1", "round-2"}


def test_consensus_labels_are_taken_on_request(forest, rows_of):
    rows = rows_of("sft", forest.workspace, label_sources=["consensus"])
    assert {row["round"] for row in rows} == {3}


def test_stale_labels_point_to_regrade(tmp_path, rows_of):
    workspace = plant(tmp_path, {"q": tree_of(([A], GOLD), ([B], "8"))})
    add_problems(workspace, tmp_path, [{"question": "q", "answer": "8"}], update_golds=True)
    for recipe in ("sft", "ppm"):
        with pytest.raises(stepmine.EmptyExport, match=r"stale_labels .* `stepmine regrade`"):
            rows_of(recipe, workspace)


def test_parameters_are_values_and_never_sql(forest, rows_of, tmp_path):
    recipe = tmp_path / "mine.sql"
    recipe.write_text(
        '-- $note: text = "a"  Mentions $other; and more.\n-- $shift: float = -1\n'
        "SELECT problem_id, $note AS note, '$note;' AS \"$kept\", $$;$x$$ AS raw,\n"
        "1 -$shift AS two FROM problems ORDER BY 1 LIMIT 1; -- It's the end."
    )
    note = "'); DROP VIEW problems; -- $shift"
    [row] = rows_of(recipe, forest.workspace, note=note)
    assert (row["note"], row["$kept"], row["raw"], row["two"]) == (note, "$note;", ";$x", 2)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"kepe": 1}, "Did you mean keep"),
        ({"keep": "two"}, "whole number"),
        ({"keep": -1}, "whole number"),
        ({"keep": True}, "whole number"),
        ({"keep": None}, "whole number"),
        ({"min_pass_rate": "NaN"}, "a number"),
        ({"without_flags": "literl"}, "any of disputed"),
        ({"without_flags": 3}, "list of words"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(stepmine.UsageError, match=message):
        load_recipe("sft").bind(parameters)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "0 statements"),
        ("SELECT $n", "does not declare"),
        ("-- $n: integer = 2\nSELECT $n", "bad line"),
        ("DROP VIEW sft", "only SELECT"),
        ("SELECT nope FROM outcomes", "nope"),
        ("SELECT count(*) FROM outcomes", "must return `problem_id`"),
        ("SELECT problem_id, rollouts FROM outcomes", "no training examples"),
        ("SELECT problem_id, NULL::TEXT AS text FROM outcomes", "null `text`"),
        ("SELECT problem_id, 1 AS text FROM outcomes", "wrong type"),
        ("SELECT problem_id, problem_id::INT::TEXT AS text FROM outcomes", "Could not convert"),
    ],
)
def test_bad_recipes_leave_nothing_behind(forest, tmp_path, source, message):
    (recipe := tmp_path / "mine.sql").write_text(source)
    with pytest.raises(stepmine.UsageError, match=message):
        stepmine.export(recipe, format="trl", out=tmp_path / "out", workspace=forest.workspace)
    assert list(tmp_path.iterdir()) == [recipe]
