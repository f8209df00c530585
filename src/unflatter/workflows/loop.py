"""Running a coroutine from plain code, even where an event loop is already running."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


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
