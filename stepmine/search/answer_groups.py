"""Telling which answers are the same."""

from collections.abc import Awaitable, Callable

Same = Callable[[str, str], Awaitable[bool]]


class AnswerGroups:
    """Numbers the different answers of one tree, in the order in which they are asked about."""

    def __init__(self, same: Same) -> None:
        self._same = same
        self._firsts: list[str] = []
        self._groups: dict[str | None, int | None] = {None: None}

    async def group(self, answer: str | None) -> int | None:
        """None for what is no answer, such as the `None` that Python prints."""
        if answer is not None and answer not in self._groups:
            self._groups[answer] = await self._find(answer)
        return self._groups[answer]

    async def _find(self, answer: str) -> int | None:
        for index, first in enumerate(self._firsts):
            if await self._same(first, answer):
                return index
        if not await self._same(answer, answer):
            return None
        self._firsts.append(answer)
        return len(self._firsts) - 1
