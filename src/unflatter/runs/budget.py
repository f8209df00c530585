"""A bound on the tokens that one command may spend. It sits inside the journal, so replays are free."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from typing import Any

from unflatter.chat import Backend, LabelModel, Message, Reply, Sampling
from unflatter.errors import UnflatterError
from unflatter.runs.rehearsal import NewTokens, prompt_tokens
from unflatter.wrappers.fitting import CHARACTERS_A_TOKEN

# Run folders store only the words of why they stopped, so these cannot change.
_SPENT = "tokens are spent, and --budget-tokens"


class BudgetSpent(UnflatterError):
    exit_status = 3


def ran_out(stopped: str | None) -> bool:
    """Whether a run's stored reason for stopping is its budget."""
    return _SPENT in (stopped or "")


class Budget:
    def __init__(self, tokens: int) -> None:
        self.tokens, self.spent = tokens, 0
        self._reserved = self._under_way = 0
        self._changed: asyncio.Event | None = None

    def wrap(self, backend: Backend, stops: bool = True) -> Backend:
        """Without `stops` it only counts, and the caller takes a `turn` for each piece of work."""
        return (MeteredLabels if isinstance(backend, LabelModel) else Metered)(self, backend, stops)

    @asynccontextmanager
    async def turn(self, expected: int = 0) -> AsyncIterator[None]:
        """Wait until there are tokens left. It gives up only once all that was paid for has finished."""
        while self.spent + self._reserved >= self.tokens:
            if not self._under_way:
                raise BudgetSpent(
                    f"Stopped early: {self.spent:,} {_SPENT} is "
                    f"{self.tokens:,}. Run the same command again, or with a larger budget, to resume."
                )
            self._changed = self._changed or asyncio.Event()
            await self._changed.wait()
        self._reserved += expected
        self._under_way += 1
        try:
            yield
        finally:
            self._reserved -= expected
            self._under_way -= 1
            if self._changed:
                self._changed.set()
                self._changed = None


class Metered:
    """A back end whose calls are charged to a budget."""

    def __init__(self, budget: Budget, backend: Backend, stops: bool) -> None:
        self._budget, self._backend, self._stops = budget, backend, stops
        self._new_tokens = NewTokens()

    @property
    def identity(self) -> Mapping[str, Any]:
        return self._backend.identity

    @property
    def concurrency(self) -> int:
        return self._backend.concurrency

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        sent = prompt_tokens(messages)
        async with self._budget.turn(sent + sampling.max_tokens) if self._stops else nullcontext():
            reply = await self._backend(messages, sampling, group)
            written = -(-len(reply.text + reply.reasoning) // CHARACTERS_A_TOKEN)
            if reply.status in ("error", "overflow"):  # they are made again on resuming, and seldom billed
                sent = written = 0
            # The back end's own counts, or else the estimates.
            self._budget.spent += (reply.prompt_tokens or sent) + (reply.completion_tokens or written)
        return reply

    async def close(self) -> None:
        await self._backend.close()


class MeteredLabels(Metered):
    async def label_probabilities(
        self, messages: Sequence[Message], labels: Sequence[str], group: str = ""
    ) -> list[float] | None:
        assert isinstance(self._backend, LabelModel)
        sent = self._new_tokens(messages)
        async with self._budget.turn(sent) if self._stops else nullcontext():
            found = await self._backend.label_probabilities(messages, labels, group)
            self._budget.spent += sent
        return found
