"""Putting items through an experiment, several at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from unflatter.errors import first_error
from unflatter.experiments.base import R
from unflatter.runs.budget import BudgetSpent

Item = TypeVar("Item")


class _Stop(Exception):
    pass


async def run_items(
    items: Sequence[Item],
    procedure: Callable[[Item], Awaitable[Sequence[R]]],
    keep: Callable[[Sequence[R]], None],
    advance: Callable[[], None],
    width: int,
    stop: Callable[[Sequence[R]], str | None] = lambda _: None,
) -> str | None:
    """Hand each item's records to `keep` and then to `stop`, in the items' order.

    Returns why it stopped early, if it did: the budget, or the reason that `stop` gave.
    """
    queue = enumerate(items)
    finished: dict[int, Sequence[R]] = {}
    kept = 0

    async def work() -> None:
        nonlocal kept
        for index, item in queue:
            finished[index] = await procedure(item)
            advance()
            while kept in finished:
                records = finished.pop(kept)
                keep(records)
                if reason := stop(records):
                    raise _Stop(reason)  # `kept` stays, so no other worker keeps a later item
                kept += 1
            await asyncio.sleep(0)  # replayed calls never wait, and Ctrl-C needs a turn

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(min(width, len(items))):
                workers.create_task(work())
    except ExceptionGroup as group:
        cause = first_error(group)
        if isinstance(cause, _Stop | BudgetSpent):
            return str(cause)
        raise cause from cause.__cause__
    return None
