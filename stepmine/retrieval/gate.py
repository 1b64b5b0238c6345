"""Which passages a problem's prompt gets: always some, or when a prober doubts a draft.

The second is Probing-RAG (arXiv 2410.13339): draft, probe, retrieve, and again, before the search.
"""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass

from stepmine.schemas.records import Passage, Row
from stepmine.search.expander import Expander
from stepmine.search.strategies.sampling import Sampling
from stepmine.search.tree import Tree
from stepmine.search.verifier import no_verifier


@dataclass(frozen=True)
class Draft:
    """The policy's likeliest solution, as far as it got."""

    tree: Tree
    prompt: str
    text: str

    @classmethod
    async def write(cls, expander: Expander) -> "Draft":
        tree, expander.generator = expander.tree, expander.generator.greedy()
        await Sampling(1).search(tree, expander, no_verifier)
        text = tree.text(tree.nodes[-1]).removeprefix(expander.format.opening)
        return cls(tree, expander.request(tree.root).prompt, text)


Drafter = Callable[[Sequence[str]], Awaitable[Draft]]
"""Writes a draft with these passages."""
Probe = Callable[[Draft], Awaitable[tuple[float, float]]]
"""The chance that a draft is correct, and that one with passages would be."""
Retrieve = Callable[[str, Collection[str]], Awaitable[list[Passage]]]
"""Passages for a query, other than those with these ids."""


@dataclass(frozen=True)
class Decision:
    query: str | None
    """None if nothing was to be retrieved."""
    passages: Sequence[Passage] = ()
    draft: Draft | None = None
    confidence: float | None = None
    gain: float | None = None

    def row(self, hop: int) -> Row:
        return {
            "hop": hop,
            "draft": self.draft and self.draft.text,
            "confidence": self.confidence,
            "gain": self.gain,
            "retrieved": self.query is not None,
            "query": self.query,
            "passage_ids": [passage.passage_id for passage in self.passages],
            "passages": [passage.text for passage in self.passages],
            "scores": [passage.score for passage in self.passages],
            "generated_tokens": self.draft.tree.generated_tokens if self.draft else 0,
        }


async def retrieve_in_doubt(
    question: str, retrieve: Retrieve, drafter: Drafter, probe: Probe, threshold: float, limit: int
) -> list[Decision]:
    """Retrieve while passages are expected to raise the chance of being right by over `threshold`.

    It ends too when nothing more is found, or at `limit` retrievals. A later query adds the draft,
    which may name what the first passages led to.
    """
    decisions: list[Decision] = []
    known: list[Passage] = []
    promised = None
    for _ in range(limit):
        draft = await drafter([passage.text for passage in known])
        confidence, prospect = await probe(draft)
        promised = prospect if promised is None else promised
        if (gain := promised - confidence) <= threshold:
            return [*decisions, Decision(None, (), draft, confidence, gain)]
        query = f"{question}\n{draft.text}" if known else question
        found = await retrieve(query, {passage.passage_id for passage in known})
        decisions.append(Decision(query, found, draft, confidence, gain))
        if not found:
            break
        known += found
    return decisions
