"""Short answers in words."""

import pytest

from stepmine.tasks.math import gold_fault
from stepmine.tasks.math.judge import agree, judge


@pytest.mark.parametrize(
    ("gold", "predicted", "verdict"),
    [
        ("U.S. Army", "the US army.", "correct"),
        ("Ögedei Khan", "Ogedei Khan", "correct"),
        ("Marks & Spencer", "marks and spencer", "correct"),
        ("St. John's River", "St Johns river", "correct"),
        ("Denver Broncos", "Carolina Panthers", "undecided"),
        ("Second Player", "2", "undecided"),
        ("March", "3", "undecided"),
        ("Monday", "Mon", "undecided"),
        ("Denver Broncos", "Broncos", "undecided"),
        ("Time Lord", "Time Lords", "undecided"),
        ("United Kingdom", "UK", "undecided"),
        ("United States", "U.S.A.", "undecided"),
        ("by limiting demand", "taxes", "undecided"),
        ("St. Louis, -40 below", "St. Louis, 40 below", "undecided"),
        ("U.S. Route 1.5", "US Route 15", "undecided"),
        ("U.S. Army", "None", "no_answer"),
    ],
)
def test_verdicts(gold, predicted, verdict):
    assert gold_fault(gold) is None
    assert judge(gold, predicted) == verdict
    assert (agree(gold, predicted) == "correct") == (verdict == "correct")


def test_a_word_that_could_be_a_variable():
    assert judge("A bridge", "a bridge.") == "correct"
    assert judge('"A Tale of Hope"', "a tale of hope") == "correct"


@pytest.mark.parametrize(
    "pair",
    [
        ("xyz - 1", "xyz + 1"),
        ("-inf", "inf"),
        ("-sin x", "sin x"),
        ("a sin x", "sin x"),
        ("1-cos x", "1 cos x"),
        ("5 miles", ".5 miles"),
        ("2Rrh", "2rrh"),
        ("2-3 hours", "2:3 hours"),
        ("None", "-None"),
    ],
)
def test_what_is_mathematics_is_not_read_as_words(pair):
    for first, second in (pair, pair[::-1]):
        assert "correct" not in (judge(first, second), agree(first, second))


@pytest.mark.parametrize("gold", ["not found", "it is said that none of them ever came back"])
def test_a_placeholder_or_a_sentence_is_still_no_gold(gold):
    assert gold_fault(gold)
