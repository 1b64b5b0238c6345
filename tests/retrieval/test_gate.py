"""Draft, probe, retrieve, and again."""

import pytest

from stepmine.retrieval.gate import Draft, retrieve_in_doubt
from stepmine.schemas.records import Passage
from stepmine.search.tree import Tree


@pytest.mark.parametrize(
    ("confidences", "corpus", "expected"),
    [
        ([0.5], "ab", [(None, "")]),
        ([0.4, 0.9], "ab", [("Q", "a"), (None, "")]),
        ([0.1, 0.1, 0.1], "abcd", [("Q", "a"), ("Q\nknows a", "b"), ("Q\nknows ab", "c")]),
        ([0.1, 0.1], "a", [("Q", "a"), ("Q\nknows a", "")]),
    ],
    ids=["content", "once", "to the limit", "nothing more"],
)
async def test_it_retrieves_until_the_prober_is_content(confidences, corpus, expected):
    unread = iter(confidences)

    async def retrieve(query, seen):
        return [Passage(text, text, 1.0) for text in corpus if text not in seen][:1]

    async def drafter(passages):
        return Draft(Tree(), "", f"knows {''.join(passages)}")

    async def probe(draft):
        return next(unread), 0.75 if draft.text == "knows " else 0.0  # Only the first counts.

    decisions = await retrieve_in_doubt("Q", retrieve, drafter, probe, threshold=0.25, limit=3)
    assert [(d.query, "".join(p.text for p in d.passages)) for d in decisions] == expected
    assert [each.confidence for each in decisions] == confidences
