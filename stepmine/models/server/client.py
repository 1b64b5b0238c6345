"""The policy that retries a request until it is served, or it is clear who is to blame."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace

from tenacity import AsyncRetrying, retry_if_exception_type, wait_random_exponential

from stepmine.models.common import draws, filled
from stepmine.models.server.completions import Completer
from stepmine.models.server.endpoint import Down, Endpoint, Fault, Throttled, TimedOut, open_session
from stepmine.models.server.pool import Member, Pool
from stepmine.schemas.errors import RequestRejected
from stepmine.schemas.job import PolicySpec
from stepmine.schemas.records import Completion, SampleRequest

_MOST_BLAME = 9
_BLAME_FOR_TIMEOUT = 3
_CANARY = SampleRequest(prompt="1 + 1 =", seed=0, max_tokens=1)
_RETRY = retry_if_exception_type(Fault)
_WAIT = wait_random_exponential(multiplier=0.05, max=2)


@asynccontextmanager
async def open_server(spec: PolicySpec) -> AsyncIterator["ServerPolicy"]:
    async with open_session(spec.timeout_seconds) as session:
        endpoints = [Endpoint(url, spec, session) for url in spec.url]
        pool = Pool(
            [Member(endpoint.name, Completer(endpoint, spec.model)) for endpoint in endpoints],
            spec.outage_seconds,
        )
        try:
            yield ServerPolicy(pool, spec.timeout_seconds + spec.outage_seconds)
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


class ServerPolicy:
    def __init__(self, pool: Pool, throttled_seconds: float) -> None:
        self._pool = pool
        self._throttled_seconds = throttled_seconds

    async def sample(self, request: SampleRequest) -> list[Completion]:
        history = _History(time.monotonic(), self._pool.successes)
        sent = replace(request, n=draws(request))
        try:
            # The first try goes without tenacity, which costs nearly as much CPU as the request.
            completions = await self._attempt(sent, history)
        except Fault:
            # No `stop`: the pool ends an outage, and `_judge` ends a request that fails alone.
            retrying = AsyncRetrying(retry=_RETRY, wait=_WAIT)
            completions = await retrying(self._attempt, sent, history)
        return filled(completions, request.n)

    async def _attempt(self, request: SampleRequest, history: _History) -> list[Completion]:
        member = await self._pool.choose(request.affinity, retry=history.failures > 0)
        try:
            return await self._send(member, request)
        except Fault as fault:
            history.failures += 1
            if not isinstance(fault, Down):
                await self._judge(member, fault, history)
            raise

    async def _send(self, member: Member, request: SampleRequest) -> list[Completion]:
        sent_at = time.monotonic()
        member.load += request.n
        try:
            completions = await member.completer.complete(request)
        except Fault as fault:
            self._pool.failed(member, fault, sent_at)
            raise
        finally:
            member.load -= request.n
        self._pool.succeeded(member)
        return completions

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
                await self._send(member, _CANARY)
        if history.blame >= _MOST_BLAME:
            raise RequestRejected(
                f"A request failed {history.failures} times while others were served, "
                f"last at {member.name}: {fault}."
            ) from None
