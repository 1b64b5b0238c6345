"""Retrying a request until it is served, or it is clear who is to blame."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from tenacity import AsyncRetrying, retry_if_exception_type, wait_random_exponential

from stepmine.models.server.endpoint import (
    Down,
    Endpoint,
    Fault,
    Throttled,
    TimedOut,
    open_endpoints,
)
from stepmine.models.server.pool import Member, Pool
from stepmine.schemas.errors import RequestRejected
from stepmine.schemas.model_specs import ModelSpec

_MOST_BLAME = 9
_BLAME_FOR_TIMEOUT = 3
_RETRY = retry_if_exception_type(Fault)
_WAIT = wait_random_exponential(multiplier=0.05, max=2)


class Api(Protocol):
    """One kind of call, to one endpoint. Its methods raise a Fault or RequestRejected."""

    async def probe(self) -> None:
        """Make the smallest request that a working server answers."""


A = TypeVar("A", bound=Api)
T = TypeVar("T")


@asynccontextmanager
async def open_client(
    spec: ModelSpec, api: Callable[[Endpoint, str], A]
) -> AsyncIterator["Client[A]"]:
    async with open_endpoints(spec, spec.timeout_seconds) as endpoints:
        apis = {Member(endpoint.name): api(endpoint, spec.model) for endpoint in endpoints}
        pool = Pool(list(apis), spec.outage_seconds, spec.section)
        try:
            yield Client(pool, apis, spec.timeout_seconds + spec.outage_seconds)
        finally:
            pool.close()


@dataclass(slots=True)
class _History:
    """How one request has fared."""

    started: float
    successes: int
    """The pool's count when this request last failed, or began."""
    failures: int = 0
    blame: int = 0
    """Grows with each failure that other requests did not share."""


class Client(Generic[A]):
    def __init__(self, pool: Pool, apis: dict[Member, A], throttled_seconds: float) -> None:
        self._pool = pool
        self._apis = apis
        self._throttled_seconds = throttled_seconds
        self.exclude = pool.exclude

    async def call(self, ask: Callable[[A], Awaitable[T]], affinity: str, load: int) -> T:
        """`load` is how many sequences the request puts on its endpoint."""
        history = _History(time.monotonic(), self._pool.successes)

        async def attempt() -> T:
            member = await self._pool.choose(affinity, retry=history.failures > 0)
            try:
                return await self._send(member, ask, load)
            except Fault as fault:
                history.failures += 1
                if not isinstance(fault, Down):
                    await self._judge(member, fault, history)
                raise

        try:
            # The first try goes without tenacity, which costs nearly as much CPU as the request.
            return await attempt()
        except Fault:
            # No `stop`: the pool ends an outage, and `_judge` ends a request that fails alone.
            return await AsyncRetrying(retry=_RETRY, wait=_WAIT)(attempt)

    async def _send(self, member: Member, ask: Callable[[A], Awaitable[T]], load: int) -> T:
        sent_at = time.monotonic()
        member.load += load
        try:
            answer = await ask(self._apis[member])
        except Fault as fault:
            self._pool.failed(member, fault, sent_at)
            raise
        finally:
            member.load -= load
        self._pool.succeeded(member)
        return answer

    async def _judge(self, member: Member, fault: Fault, history: _History) -> None:
        """Raise RequestRejected if the request keeps failing while others are served."""
        others_served = self._pool.successes > history.successes
        history.successes = self._pool.successes
        if isinstance(fault, Throttled):
            if time.monotonic() - history.started > self._throttled_seconds and others_served:
                history.blame = _MOST_BLAME
        elif others_served:
            history.blame += _BLAME_FOR_TIMEOUT if isinstance(fault, TimedOut) else 1
        elif (history.failures > 2 or isinstance(fault, TimedOut)) and not member.load:
            # With no other traffic, only another request can tell whether the server works.
            with suppress(Fault, RequestRejected):
                await self._send(member, lambda api: api.probe(), 1)
        if history.blame >= _MOST_BLAME:
            raise RequestRejected(
                f"A request failed {history.failures} times while others were served, "
                f"last at {member.name}: {fault}."
            ) from None
