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
    return (_RoomAndLabels if isinstance(model, LabelModel) else Room)(model, start)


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
class _Need:
    """What one call showed."""

    tokens: int  # the cap under which its reply was written
    retried: bool
    ended: bool


@dataclass(frozen=True)
class _Lesson:
    """What some calls showed."""

    start: int  # every call gets at least this many tokens
    rambles: bool = False  # more room does not let its replies end

    def after(self, needs: Sequence[_Need]) -> "_Lesson":
        helped = [need.ended for need in needs if need.retried]
        start = median_high(need.tokens for need in needs) if needs else self.start
        return _Lesson(start, sum(helped) < len(helped) / 2)


@dataclass
class _OpeningCall:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    lesson: _Lesson | None = None  # once it has ended


_opening_calls: ContextVar[dict["Room", _OpeningCall] | None] = ContextVar("opening calls", default=None)


@contextmanager
def learning_alone() -> Iterator[None]:
    """For an item that runs before the room is settled: its first call to a model shows its others the room.

    So only that call is cut and asked again, and no item depends on another or waits for it.
    """
    token = _opening_calls.set({})
    try:
        yield
    finally:
        _opening_calls.reset(token)


class Room:
    """It learns only when told to `settle`, so that no reply depends on which calls finished before it."""

    def __init__(self, model: Model, start: int = 0) -> None:
        self.model = model
        self.calls = 0
        self.has_grown = False
        self._lesson = _Lesson(start)
        self._needs: list[_Need] = []

    @property
    def start(self) -> int:
        return self._lesson.start

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        lesson = self._lesson
        if (openings := _opening_calls.get()) is not None:
            opening = openings.setdefault(self, _OpeningCall())
            async with opening.turn:
                if opening.lesson is None:
                    reply, needs = await self._ask(messages, sampling, group, lesson)
                    opening.lesson = lesson.after(needs)
                    return reply
            lesson = opening.lesson
        return (await self._ask(messages, sampling, group, lesson))[0]

    async def _ask(
        self, messages: Sequence[Message], sampling: Sampling, group: str, lesson: _Lesson
    ) -> tuple[Reply, list[_Need]]:
        tries: list[tuple[int, Reply]] = []
        cap: int | None = max(sampling.max_tokens, lesson.start)
        while cap is not None:
            reply = await self.model(messages, replace(sampling, max_tokens=cap), group)
            tries.append((cap, reply))
            cap = self._larger(cap, reply, lesson.rambles)
        ended = reply.status not in ("truncated", "overflow", "error")
        # More of a reply that never ends would only lengthen the later prompts.
        tokens, reply = next((each for each in tries if each[1].usable and not ended), tries[-1])
        self.calls += 1
        needs = [_Need(tokens, len(tries) > 1, ended)] if ended or reply.usable else []
        self._needs += needs
        return reply, needs

    def settle(self) -> None:
        """Start later calls at the room that those so far needed. Call it with none in flight."""
        self._lesson = self._lesson.after(self._needs)
        self.has_grown = any(
            need.retried and need.ended and need.tokens <= self.start for need in self._needs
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


class _RoomAndLabels(Room):
    async def label_probabilities(
        self, messages: Sequence[Message], labels: Sequence[str], group: str = ""
    ) -> list[float] | None:
        assert isinstance(self.model, LabelModel)
        return await self.model.label_probabilities(messages, labels, group)
