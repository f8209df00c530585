"""Putting items through a procedure, several at a time, and running that from plain code."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from unflatter.errors import first_error
from unflatter.runs.budget import BudgetSpent

Item = TypeVar("Item")
T = TypeVar("T")


class _Stop(Exception):
    pass


async def run_items(
    items: Iterable[Item],
    procedure: Callable[[Item], Awaitable[T]],
    keep: Callable[[T], None],
    advance: Callable[[], None],
    width: int,
    stop: Callable[[T], str | None] = lambda _: None,
) -> str | None:
    """Hand each item's result to `keep` and then to `stop`, in the items' order. `width` items run at a time.

    Returns why it stopped early, if it did: the budget, or the reason that `stop` gave.
    """
    queue = enumerate(items)
    finished: dict[int, T] = {}
    kept = 0

    async def work() -> None:
        nonlocal kept
        for index, item in queue:
            finished[index] = await procedure(item)
            advance()
            while kept in finished:
                result = finished.pop(kept)
                keep(result)
                if reason := stop(result):
                    raise _Stop(reason)  # `kept` stays, so no other worker keeps a later item
                kept += 1
            await asyncio.sleep(0)  # replayed calls never wait, and Ctrl-C needs a turn

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(width):
                workers.create_task(work())
    except ExceptionGroup as group:
        cause = first_error(group)
        if isinstance(cause, _Stop | BudgetSpent):
            return str(cause)
        raise cause from cause.__cause__
    return None


async def together(calls: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Their results, in order. Unlike with asyncio.gather, one that fails cancels the rest."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(call) for call in calls]
    return [task.result() for task in tasks]


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    if not _in_event_loop():
        return asyncio.run(work)
    # A notebook's loop is busy with the calling cell, so the work gets a loop and a thread of its own.
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    async def wait() -> T:
        return await task

    def run() -> T:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(wait())

    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(run).result()
        except KeyboardInterrupt:
            with suppress(RuntimeError):  # it has just finished
                loop.call_soon_threadsafe(task.cancel)
            raise


def _in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
