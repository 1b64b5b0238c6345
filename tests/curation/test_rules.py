"""The `sft` and `ppm` recipes against a statement of their rules that reads only the trees."""

from collections import defaultdict
from fractions import Fraction
from functools import cache
from itertools import product
from statistics import fmean

import pytest

import stepmine
from stepmine.labeling.flags import flags
from stepmine.search.evidence import Evidence
from tests.curation.forest import CORROBORATED

DOUBTS = ("fluke", "unused_step")


def below(node):
    return [node] if node.terminal else [leaf for each in node.children for leaf in below(each)]


def ends(node, verdict):
    """The answers under a node that have this verdict, which the code's output does not deny."""
    denial = {"correct": "wrong", "wrong": "correct"}[verdict]
    return [x for x in below(node) if x.verdict == verdict and x.printed_verdict != denial]


def step_q(node):
    return Fraction(int(node.reward_sum), node.visits)


def mean_q(tree, leaf):
    return fmean(step.reward_sum / step.visits for step in tree.path(leaf))


# Whether a step is a fluke, or differs from another in substance, is the search's judgement.
# tests/search/test_pairs.py has its cases.
evidence = cache(Evidence)


def flags_of(tree, leaf):
    return flags(tree, leaf, evidence(tree), CORROBORATED)


def is_alike(tree, chosen, rejected):
    return evidence(tree).likeness(chosen, rejected) != "substance"


def usable(forest, rounds):
    for (round, question), tree in forest.trees.items():
        passes = sum(x.visits for x in below(tree.root) if x.verdict == "correct")
        is_doubtful = question in forest.synthetic and 2 * passes < tree.root.visits
        if round in rounds and question not in forest.barred and not is_doubtful:
            yield round, question, tree


def expected_sft(
    forest, rounds, keep=2, without_flags=DOUBTS, max_chars=10**9, prefer_corroborated=True
):
    found = defaultdict(list)
    for round, question, tree in usable(forest, rounds):
        for leaf in ends(tree.root, "correct"):
            raised, text = flags_of(tree, leaf), tree.text(leaf)
            if len(text) <= max_chars and not set(raised) & set(without_flags):
                is_second = prefer_corroborated and leaf not in CORROBORATED
                found[question].append(
                    (is_second, -mean_q(tree, leaf), len(raised), -round, leaf.node_id, text)
                )
    return sorted(
        (question, text)
        for question, candidates in found.items()
        for text in list(dict.fromkeys(each[-1] for each in sorted(candidates)))[:keep]
    )


def top_two(nodes, q, doubts=lambda _: 0):
    return sorted(nodes, key=lambda n: (-q(n), doubts(n), -n.visits, n.node_id))[:2]


def tree_pairs(tree):
    """Each pair as its kind, prefix, sides, their texts and their gap in Q."""

    def is_doubtful(node):
        return all({*DOUBTS} & {*flags_of(tree, leaf)} for leaf in ends(node, "correct"))

    for parent in tree.nodes:
        good = top_two((c for c in parent.children if ends(c, "correct")), step_q, is_doubtful)
        doubts = {b: sum(is_alike(tree, a, b) for a in good) for b in parent.children}
        failed = (c for c in parent.children if ends(c, "wrong"))
        bad = top_two(failed, lambda c: -step_q(c), doubts.get)
        for a, b in product(good, bad):
            yield "step", tree.text(parent), a, b, a.text, b.text, step_q(a) - step_q(b)
    good = top_two(ends(tree.root, "correct"), lambda leaf: mean_q(tree, leaf), is_doubtful)
    wrong = (leaf for leaf in below(tree.root) if leaf.verdict == "wrong")
    for a, b in product(good, top_two(wrong, lambda leaf: -mean_q(tree, leaf))):
        gap = mean_q(tree, a) - mean_q(tree, b) + 1e-12
        yield "final", "", a, b, tree.text(a), tree.text(b), gap


def trusted(tree, without_flags, prefer_corroborated):
    correct = ends(tree.root, "correct")
    sound = {leaf for leaf in correct if not {*flags_of(tree, leaf)} & {*without_flags}}
    return (prefer_corroborated and sound & CORROBORATED) or sound


def expected_ppm(forest, rounds, without_flags=DOUBTS, prefer_corroborated=True):
    return sorted(
        {
            (question, prefix, chosen, rejected)
            for _, question, tree in usable(forest, rounds)
            for kind, prefix, a, b, chosen, rejected, gap in tree_pairs(tree)
            if gap >= 0.5
            and not any(leaf.verdict == "correct" for leaf in below(b))
            and not evidence(tree).is_fluke(a)
            and (kind == "final" or not is_alike(tree, a, b))
            and trusted(tree, without_flags, prefer_corroborated).intersection(below(a))
        }
    )


def solutions(rows):
    return sorted((row["question"], row["text"]) for row in rows)


def pairs(rows):
    return sorted((r["question"], r["prefix"], r["chosen"], r["rejected"]) for r in rows)


@pytest.mark.parametrize("round", [None, 2])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "keep": 3,
            "without_flags": ["disputed", "literal"],
            "max_chars": 160,
            "prefer_corroborated": False,
        },
    ],
)
def test_sft(forest, rows_of, round, options):
    expected = expected_sft(forest, [round] if round else [1, 2], **options)
    assert len(expected) > 40
    assert solutions(rows_of("sft", forest.workspace, round, **options)) == expected


@pytest.mark.parametrize("round", [None, 1])
@pytest.mark.parametrize(
    "options", [{}, {"without_flags": ["literal"], "prefer_corroborated": False}]
)
def test_ppm(forest, rows_of, round, options):
    expected = expected_ppm(forest, [round] if round else [1, 2], **options)
    assert len(expected) > 40
    assert pairs(rows_of("ppm", forest.workspace, round, **options)) == expected


def test_ppm_paper(forest, rows_of):
    expected = {
        (question, prefix, chosen, rejected)
        for _, question, tree in usable(forest, [1, 2])
        for kind, prefix, _, _, chosen, rejected, gap in tree_pairs(tree)
        if kind == "final" or gap > 0
    }
    assert pairs(rows_of("ppm_paper", forest.workspace)) == sorted(expected)


def test_the_views_hold_each_rounds_own_choice(forest):
    sft, ppm = (
        stepmine.sql(f"FROM {view}", workspace=forest.workspace).to_pylist()
        for view in ("sft", "ppm")
    )
    assert {row["round"] for row in sft + ppm} == {1, 2}
    for round in (1, 2):
        assert solutions(r for r in sft if r["round"] == round) == expected_sft(forest, [round])
        assert pairs(r for r in ppm if r["round"] == round) == expected_ppm(forest, [round])


def test_the_forest_meets_every_default_rule(forest):
    def reasons(recipe):
        return [drop.reason for drop in stepmine.funnel(recipe, workspace=forest.workspace).drops]

    shared = ["not_trainable", "stale_labels", "synthetic_low_pass_rate", "label_source"]
    flagged = ["flag_disputed", "flag_fluke", "flag_unused_step"]
    assert reasons("sft") == [*shared, "not_correct", *flagged, "repeated", "outranked"]
    assert {"flagged", "uncorroborated"} <= {*reasons("ppm")}
    assert {*shared, "rejected_can_succeed", "contrast_wording", "small_gap"} <= {*reasons("ppm")}
