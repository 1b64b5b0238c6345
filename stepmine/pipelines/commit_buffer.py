"""Finished trees on their way to the workspace."""

import asyncio
import time

from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential

from stepmine.schemas.errors import StorageError
from stepmine.schemas.job import RunSpec
from stepmine.schemas.records import Rows
from stepmine.store.attempts import commit, concatenate, to_tables
from stepmine.store.parts import Tables
from stepmine.store.workspace import Workspace


class CommitBuffer:
    """Commits trees in the order in which they end, so that no slow tree holds back its shard."""

    def __init__(self, workspace: Workspace, round: int, spec: RunSpec, regrade: str = "") -> None:
        self._workspace = workspace
        self._round = round
        self._spec = spec
        self._regrade = regrade
        self._waiting: list[Tables] = []
        self._oldest = 0.0
        self._writing = asyncio.Lock()

    def add(self, rows: Rows) -> None:
        if not self._waiting:
            self._oldest = time.monotonic()
        self._waiting.append(to_tables(rows))

    @property
    def is_full(self) -> bool:
        return len(self._waiting) >= self._spec.shard_size

    @property
    def is_overdue(self) -> bool:
        waited = time.monotonic() - self._oldest
        return bool(self._waiting) and waited >= self._spec.commit_seconds

    async def flush(self) -> None:
        """Return once all that was added so far is committed."""
        batch, self._waiting = self._waiting, []
        await asyncio.shield(self._write(batch))

    async def _write(self, batch: list[Tables]) -> None:
        async with self._writing:
            for failed in (False, True):
                if parts := [part for part in batch if ("nodes" not in part) == failed]:
                    # A failure must not replace what was done before.
                    await asyncio.to_thread(self._commit, parts, "" if failed else self._regrade)

    @retry(
        retry=retry_if_exception_type(StorageError),
        stop=stop_after_attempt(4),
        wait=wait_exponential(0.5),
        reraise=True,
    )
    def _commit(self, parts: list[Tables], regrade: str) -> None:
        commit(self._workspace, self._round, concatenate(parts), regrade=regrade)
