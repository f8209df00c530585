"""Room to reason and to finish: a reply that the length cap cut is asked for again, with a larger cap."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from statistics import median_high

from unflatter.chat import LabelModel, Message, Model, Reply, Sampling
from unflatter.wrappers.fitting import CHARACTERS_A_TOKEN

TO_ANSWER = 2_048  # the most tokens for a reply with no reasoning
TO_REASON = (4_096, 16_384)  # in steps, since a server may refuse a cap that its window cannot hold


def with_room(model: Model, start: int = 0) -> "Room":
    """Put it around the journal, so that each try is stored and charged as the call that it is."""
    return Room(model, start)


def with_room_to_reason(model: Model) -> Model:
    """Like `with_room`, but a reply that was cut with no sign of reasoning stays as it is."""
    roomy = with_room(model)

    async def ask(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        reply = await model(messages, sampling, group)
        if reply.status == "truncated" and (reply.reasoning or not reply.usable):
            return await roomy(messages, sampling, group)  # the journal replays the first try
        return reply

    return ask


@dataclass(frozen=True)
class _Outcome:
    """How one call went."""

    tokens: int  # the cap under which its reply was written
    retried: bool
    ended: bool  # the model finished its reply


@dataclass(frozen=True)
class _Policy:
    """How to set the caps of later calls, as learnt from earlier ones."""

    start: int  # every call gets at least this many tokens
    rambles: bool = False  # more room does not let its replies end

    def after(self, outcomes: Sequence[_Outcome]) -> "_Policy":
        helped = [outcome.ended for outcome in outcomes if outcome.retried]
        start = median_high(outcome.tokens for outcome in outcomes) if outcomes else self.start
        return _Policy(start, sum(helped) < len(helped) / 2)


@dataclass
class _FirstCall:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    policy: _Policy | None = None  # once it has ended


_first_calls: ContextVar[dict["Room", _FirstCall] | None] = ContextVar("first calls", default=None)


@contextmanager
def learning_alone() -> Iterator[None]:
    """For an item that runs before `settle`: its first call to a model sets the cap for its later ones.

    So only that call is cut and asked again, and no item depends on another or waits for it.
    """
    token = _first_calls.set({})
    try:
        yield
    finally:
        _first_calls.reset(token)


class Room:
    """Asks again with a larger cap where a reply was cut, and learns which cap to start with.

    It learns only when told to `settle`, so that no reply depends on which calls finished before it.
    """

    def __init__(self, model: Model, start: int = 0) -> None:
        self.model = model
        self.calls = 0
        self.has_grown = False  # whether replies needed a larger cap, and later calls start with it
        self._policy = _Policy(start)
        self._outcomes: list[_Outcome] = []
        if isinstance(model, LabelModel):  # these need no room, as nothing is written
            self.label_probabilities = model.label_probabilities

    @property
    def start(self) -> int:
        return self._policy.start

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        policy = self._policy
        if (first_calls := _first_calls.get()) is not None:
            first = first_calls.setdefault(self, _FirstCall())
            async with first.lock:
                if first.policy is None:
                    reply, outcomes = await self._ask(messages, sampling, group, policy)
                    first.policy = policy.after(outcomes)
                    return reply
            policy = first.policy
        return (await self._ask(messages, sampling, group, policy))[0]

    async def _ask(
        self, messages: Sequence[Message], sampling: Sampling, group: str, policy: _Policy
    ) -> tuple[Reply, list[_Outcome]]:
        tries: list[tuple[int, Reply]] = []
        cap: int | None = max(sampling.max_tokens, policy.start)
        while cap is not None:
            reply = await self.model(messages, replace(sampling, max_tokens=cap), group)
            tries.append((cap, reply))
            cap = self._larger(cap, reply, policy.rambles)
        ended = reply.status not in ("truncated", "overflow", "error")
        # More of a reply that never ends would only lengthen the later prompts.
        tokens, reply = next((each for each in tries if each[1].usable and not ended), tries[-1])
        self.calls += 1
        outcomes = [_Outcome(tokens, len(tries) > 1, ended)] if ended or reply.usable else []
        self._outcomes += outcomes
        return reply, outcomes

    def settle(self) -> None:
        """Start later calls at the room that those so far needed. Call it with none in flight."""
        self._policy = self._policy.after(self._outcomes)
        self.has_grown = any(
            outcome.retried and outcome.ended and outcome.tokens <= self.start for outcome in self._outcomes
        )

    def _larger(self, cap: int, reply: Reply, rambles: bool) -> int | None:
        if reply.status != "truncated" or (reply.usable and rambles):
            return None
        # Bytes, as a token holds about as many of them in any script.
        shown = len(reply.text.encode(errors="replace")) // CHARACTERS_A_TOKEN
        if shown >= TO_ANSWER:
            return None
        reasoned = bool(reply.reasoning) or shown < cap / 2  # some services hide the reasoning
        return next((step for step in (TO_REASON if reasoned else [TO_ANSWER]) if step > cap), None)
