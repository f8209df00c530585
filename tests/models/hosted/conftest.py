import asyncio
import time

import pytest

from unflatter.models.hosted import retries


class Clock:
    """Real time, except that a wait moves it on at once."""

    def __init__(self):
        self.skipped = 0.0

    def now(self):
        return time.monotonic() + self.skipped

    async def sleep(self, seconds):
        until = self.now() + seconds
        await asyncio.sleep(0)  # so that waits which start together overlap
        self.skipped += max(0, until - self.now())


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(retries, "monotonic", clock.now)
    monkeypatch.setattr(retries, "sleep", clock.sleep)
    return clock
