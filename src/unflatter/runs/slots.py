"""A bound on calls in flight that finishes one tree of calls before it starts the next."""

import asyncio
import heapq
from collections.abc import Awaitable, Callable
from itertools import count
from typing import TypeVar

T = TypeVar("T")


class Slots:
    """A semaphore that serves the oldest group first, so that its prefix is still cached when needed."""

    def __init__(self, slots: int) -> None:
        self._free = slots
        self._ages: dict[str, int] = {}
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []
        self._arrivals = count()

    async def run(self, group: str, call: Callable[[], Awaitable[T]]) -> T:
        await self._enter(self._ages.setdefault(group, len(self._ages)))
        try:
            return await call()
        finally:
            self._leave()

    async def _enter(self, age: int) -> None:
        if self._free:
            self._free -= 1
            return
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (age, next(self._arrivals), turn))
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # the slot was handed over just before the cancellation
                self._leave()
            raise

    def _leave(self) -> None:
        while self._waiting:
            *_, turn = heapq.heappop(self._waiting)
            if not turn.done():
                turn.set_result(None)
                return
        self._free += 1
