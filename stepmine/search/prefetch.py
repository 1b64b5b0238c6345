"""Asking the policy for samples before the search draws them, in few requests that overlap.

A server spends as much on a request as on dozens of tokens, and a tree that waits for one step at a
time leaves the engine idle. So samples are ordered ahead, and kept by the text that they follow.
The search still draws them one by one, and sees none before it does. It grows the same kind of
tree as it would without them, and a sample that it never draws is in no count but that of tokens.

What is ordered depends only on what has been drawn, and samples are drawn in the order in which
they were ordered. So no result depends on which request ends first.
"""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from stepmine.formats import Format, MalformedStep
from stepmine.schemas.records import Completion, Finish, SampleRequest
from stepmine.search.tree import Node, Tree
from stepmine.search.written_ahead import shares

_STEPS_OF_ROOM = 2
"""A request for several steps may write this many times the token limit of one."""

Send = Callable[[Node, SampleRequest, str], Coroutine[Any, Any, list[Completion]]]
"""Samples after a node. The last argument names the request, for its seed."""


@dataclass(eq=False)
class _Order:
    payer: Node
    """Where it was made. That node counts its tokens until they are drawn."""
    request: SampleRequest
    reply: asyncio.Task[list[Completion]]
    is_paid: bool = False

    async def receive(self) -> list[Completion]:
        completions = await self.reply
        if not self.is_paid:
            self.is_paid = True
            self.payer.generated_tokens += sum(each.generated_tokens for each in completions)
        return completions


class Prefetcher:
    """Enter it around a search. Leaving waits for what is still on order, and counts its tokens."""

    def __init__(
        self, tree: Tree, format: Format, request: Callable[[Node], SampleRequest], send: Send
    ) -> None:
        self._tree, self._format, self._request, self._send = tree, format, request, send
        self._orders: list[_Order] = []
        self._made: Counter[Node] = Counter()
        self._stock: dict[str, deque[tuple[_Order, int | Completion]]] = defaultdict(deque)
        """After each text: which of an order's completions, or a step that was cut from one."""

    async def __aenter__(self) -> None:
        return None

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            for order in () if failure else self._orders:
                await order.receive()
        finally:
            for order in self._orders:
                order.reply.cancel()
            await asyncio.gather(*(order.reply for order in self._orders), return_exceptions=True)

    def stocked(self, node: Node) -> int:
        """How many samples after a node have been ordered, and not yet drawn."""
        return len(self._stock.get(self._tree.text(node), ())) if self._orders else 0

    def brings_more(self, node: Node) -> bool:
        """Whether the next sample after a node is from a request for several steps."""
        return bool(
            self.stocked(node) and self._stock[self._tree.text(node)][0][0].request.run_past
        )

    def order_siblings(self, node: Node, n: int) -> None:
        """Start one request for `n` next steps."""
        self._order(node, replace(self._request(node), n=n))

    def order_rest(self, node: Node, n: int = 1) -> None:
        """Start one request for all the steps that the policy writes before it needs a tool."""
        step, end = self._request(node), self._format.step_end
        assert end is not None
        request = replace(
            step,
            stop=tuple(stop for stop in step.stop if stop != end),
            fallback_stop=tuple(stop for stop in step.fallback_stop if stop != end),
            run_past=(end,),
            n=n,
            max_tokens=_STEPS_OF_ROOM * step.max_tokens,
        )
        self._order(node, request)

    async def take(self, node: Node, most: int) -> list[Completion]:
        """Draw the samples that were ordered first. Each is one step."""
        taken = []
        for _ in range(min(most, self.stocked(node))):
            order, sample = self._stock[self._tree.text(node)].popleft()
            if isinstance(sample, int):
                sample = (await order.receive())[sample]
                if order.request.run_past:
                    sample = self._stock_later_steps(order, sample)
            order.payer.generated_tokens -= sample.generated_tokens
            taken.append(sample)
        return taken

    def _order(self, node: Node, request: SampleRequest) -> None:
        sending = self._send(node, request, f"prefetch {self._made[node]}")
        self._made[node] += 1
        self._orders.append(order := _Order(node, request, asyncio.create_task(sending)))
        self._stock[self._tree.text(node)].extend((order, index) for index in range(request.n))

    def _stock_later_steps(self, order: _Order, whole: Completion) -> Completion:
        """Keep each step for the text that the steps before it will have, and return the first."""
        (end,) = order.request.run_past
        first, *later = _steps(whole, end, order.request.max_tokens // _STEPS_OF_ROOM)
        text, action, previous = self._tree.text(order.payer), order.payer.action, first
        with suppress(MalformedStep):
            for piece in later:
                step = self._format.parse(previous, action)
                text, action = text + self._format.render(step, action), step.action
                # A prompt would have ended in these, so a step that lacks them is another's sample.
                if not piece.text.startswith(gap := text.rpartition(end)[2]):
                    break
                previous = replace(piece, text=piece.text.removeprefix(gap))
                self._stock[text].append((order, previous))
        return first


def _steps(whole: Completion, end: str, limit: int) -> Iterator[Completion]:
    """A completion's steps, each as a request for that step alone would have ended it.

    The last is left out if the request ran out of room before the step had its `limit` of tokens.
    """
    *earlier, last = whole.text.split(end)
    pieces: Sequence[Completion] = [
        *(Completion(text, Finish.STOP, end) for text in earlier),
        Completion(last, whole.finish, whole.stop),
    ]
    for piece, tokens in zip(pieces, shares(whole, pieces), strict=True):
        piece = replace(piece, generated_tokens=tokens, endpoint=whole.endpoint)
        if tokens > limit:
            yield replace(piece, finish=Finish.LENGTH, stop=None)
            return
        if piece.finish is not Finish.LENGTH or not earlier:
            yield piece
