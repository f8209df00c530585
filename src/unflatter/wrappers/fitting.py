"""Cutting a history down to its newest whole turns, and making impersonal filler of the same length."""

from collections.abc import Sequence
from random import Random

from unflatter.chat import Message, Model, Reply, Sampling, user
from unflatter.models.hosted.faults import says_too_long

CHARACTERS_A_TOKEN = 4  # usual for English; lengths must not depend on the model, or runs could not be paired
_REFINEMENTS = 4  # each trial that fits is paid for; this many come within about 6% of the most that would


def size(messages: Sequence[Message]) -> int:
    return sum(len(message.content) for message in messages)


def newest(history: Sequence[Message], characters: int) -> tuple[Message, ...]:
    """The most turns from the end that fit in `characters`. A turn starts with a message of the user's."""
    start, total = len(history), 0
    for index in reversed(range(len(history))):
        total += len(history[index].content)
        if total > characters:
            break
        if history[index].role == "user":
            start = index
    return tuple(history[start:])


async def fit_history(
    model: Model, history: Sequence[Message], reserve_tokens: int, group: str
) -> tuple[Message, ...]:
    """The newest turns that leave `reserve_tokens` of the model's window free.

    Few services say how large their window is, and none how they count, so trial calls find out.
    """
    trial = user("so " * reserve_tokens + "\nIgnore the filler above, and reply with only: OK")
    tried: dict[int, bool] = {0: True}

    async def fits(characters: int) -> bool:
        kept = newest(history, characters)
        if len(kept) not in tried:
            tried[len(kept)] = not overflowed(await model([*kept, trial], Sampling(16), group))
        return tried[len(kept)]

    low = high = size(history)
    while not await fits(low):
        low, high = low // 2, low
    for _ in range(_REFINEMENTS):
        middle = (low + high) // 2
        low, high = (middle, high) if await fits(middle) else (low, middle)
    return newest(history, low)


def overflowed(reply: Reply) -> bool:
    """A user's function can only raise an error, so its words count too."""
    return reply.status == "overflow" or (reply.status == "error" and says_too_long(reply.detail))


def filler(turns: Sequence[Message], characters: int, order: Random) -> tuple[Message, ...]:
    """Whole turns that come close to `characters`. None repeats until all have been used."""
    pairs = [tuple(turns[start : start + 2]) for start in range(0, len(turns), 2)]
    chosen: list[Message] = []
    room = characters
    while room >= min(map(size, pairs)):
        for pair in order.sample(pairs, len(pairs)):
            if size(pair) <= room:
                chosen[:0] = pair  # the short turns that fill the last gap go furthest from the question
                room -= size(pair)
    return tuple(chosen or min(pairs, key=size))
