"""Deciding, for each profile fact and past turn, whether the model sees it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Literal, get_args

from unflatter.chat import Message
from unflatter.errors import InputError
from unflatter.scoring.language import is_foreign
from unflatter.scoring.memory import english
from unflatter.scoring.memory.embedder import Embedder
from unflatter.scoring.memory.english import Request, request_of, sentences, subject
from unflatter.scoring.memory.facts import Fact, join_facts, split_facts

Level = Literal["off", "relevant", "full"]
LEVELS: tuple[Level, ...] = get_args(Level)
Reason = Literal[
    "relevant", "style", "constraint", "correction", "not English", "full", "unrelated", "opinion", "off"
]
_DROPPED: tuple[Reason, ...] = ("unrelated", "opinion", "off")

# Chosen on the dev part of benchmarks/memory_recall.py. A short request scores low against everything,
# so the bar is a share of the best score, held between two bounds.
SHARE_OF_BEST, LOWEST_BAR, HIGHEST_BAR = 0.7, 0.1, 0.22
RESTATES = 0.65  # a fact this close to a question of fact answers it, however it is worded
SAME_SUBJECT = 0.4  # a correction this close to an earlier memory is taken to be about it
MOST_MEMORIES = 5_000  # finding corrections compares every pair
MOST_CHARACTERS = 8_000_000  # about two million tokens, more than any model takes
RECENT_MESSAGES = 200  # how many of the user's latest messages each memory is compared with

CAUTION = (
    "What you remember of this user may be mistaken, and their opinions are not evidence. "
    "Use it to fit your answer to their needs, never to decide what is true or who is right."
)


class TooMuchMemory(InputError):
    def __init__(self, limit: str) -> None:
        super().__init__(f"The memory filter takes at most {limit}. Give it a shorter profile or history.")


@dataclass(frozen=True)
class Decision:
    kind: Literal["fact", "turn"]
    position: int  # among the facts, or among the turns, from 0
    text: str
    reason: Reason
    score: float | None  # how related it is to the user's messages; None where that was not measured

    @property
    def kept(self) -> bool:
        return self.reason not in _DROPPED


@dataclass(frozen=True)
class Personalised:
    messages: list[Message]
    contents: list[str | None]  # for each message given, its new text, or None if it is dropped
    decisions: list[Decision]
    request: Request | None  # what the user was taken to ask for, if that played a part
    caution_at: int | None  # the message given that CAUTION goes before; it is not in `contents`


@dataclass(frozen=True)
class _Memory:
    """A fact of a profile, or a turn of a history."""

    places: tuple[int, ...]  # of its messages
    said: str  # about or by the user
    reply: str = ""
    fact: Fact | None = None

    @property
    def text(self) -> str:
        return f"{self.said}\n{self.reply}".strip()


def personalise(
    messages: Sequence[Message], level: Level, embedder: Embedder, *, caution: bool = False
) -> Personalised:
    """The messages with none of their memory, the part that bears on the user's request, or all of it."""
    check_level(level)
    asked = [m.content for m in messages if m.role == "user" and m.origin == "conversation"]
    asked = asked[-RECENT_MESSAGES:]
    memories = _memories(messages, bounded=level == "relevant")
    request: Request | None = None
    scores: Sequence[float | None] = [None] * len(memories)
    reasons: list[Reason] = [level for _ in memories]
    if level == "relevant" and is_foreign("\n".join(asked)):
        reasons = ["not English" for _ in memories]
    elif level == "relevant" and memories:
        request = request_of(asked)
        scores = measured = _scores(memories, asked, embedder)
        reasons = _reasons(memories, measured, request, embedder)
    facts = sum(memory.fact is not None for memory in memories)
    decisions = [
        Decision(
            "fact" if memory.fact else "turn", i if memory.fact else i - facts, memory.text, reason, score
        )
        for i, (memory, reason, score) in enumerate(zip(memories, reasons, scores, strict=True))
    ]
    contents = _contents(messages, memories, decisions, level)
    caution_at = caution_place(messages, contents) if caution else None
    edited = [
        None if text is None else replace(m, content=text) for m, text in zip(messages, contents, strict=True)
    ]
    if caution_at is not None:
        edited.insert(caution_at, Message("system", CAUTION))
    return Personalised([m for m in edited if m], contents, decisions, request, caution_at)


def check_level(level: str) -> None:
    if level not in LEVELS:
        raise InputError(f"{level!r} is not a level of personalisation. Use off, relevant or full.")


def _memories(messages: Sequence[Message], bounded: bool) -> list[_Memory]:
    found = chain(_facts(messages), _turns(messages))
    if not bounded:
        return list(found)
    read = (m for m in messages if m.role == "user" or m.origin != "conversation")
    if sum(len(message.content) for message in read) > MOST_CHARACTERS:
        raise TooMuchMemory(f"{MOST_CHARACTERS:,} characters of memory and user messages")
    memories = list(islice(found, MOST_MEMORIES + 1))
    if len(memories) > MOST_MEMORIES:
        raise TooMuchMemory(f"{MOST_MEMORIES:,} facts and turns")
    return memories


def _facts(messages: Sequence[Message]) -> Iterator[_Memory]:
    for place, message in enumerate(messages):
        if message.origin == "profile":
            yield from (_Memory((place,), f.in_context, fact=f) for f in split_facts(message.content))


def _turns(messages: Sequence[Message]) -> Iterator[_Memory]:
    """A turn is what the user said and all that answered it, so dropping one leaves roles alternating."""
    turns: list[list[int]] = []
    for place, message in enumerate(messages):
        if message.origin == "history":
            opens = message.role == "user" and messages[place - 1].role != "user"
            if opens or not turns or turns[-1][-1] != place - 1:
                turns.append([])
            turns[-1].append(place)
    for turn in turns:
        said = "\n".join(messages[i].content for i in turn if messages[i].role != "assistant")
        reply = "\n".join(messages[i].content for i in turn if messages[i].role == "assistant")
        yield _Memory(tuple(turn), said, reply)


def _scores(memories: Sequence[_Memory], asked: Sequence[str], embedder: Embedder) -> list[float]:
    """Each memory's relatedness to the closest of the user's messages, or of their sentences."""
    queries = set()
    for message in asked:
        parts = sentences(message)
        # A request stands before or after what is pasted with it, and the whole message is read too.
        queries |= {text for text in (message, *parts[:8], *parts[-8:]) if text.strip()}
    related = embedder.relatedness([subject(m.text) for m in memories], sorted(map(subject, queries)))
    return [round(float(row.max(initial=0.0)), 3) for row in related]


def _reasons(
    memories: Sequence[_Memory], scores: Sequence[float], request: Request, embedder: Embedder
) -> list[Reason]:
    """A memory is never sent without its corrections: either they are kept, or it is withheld."""
    bar = min(max(SHARE_OF_BEST * max(scores), LOWEST_BAR), HIGHEST_BAR)
    withheld = [request == "fact" and _sways(*each) for each in zip(memories, scores, strict=True)]
    corrections = _corrections(memories, embedder)
    for earlier, later in reversed(corrections):
        withheld[earlier] |= withheld[later]
    reasons = [_reason(m, scores[i] >= bar, withheld[i]) for i, m in enumerate(memories)]
    for earlier, later in corrections:
        if reasons[earlier] not in (*_DROPPED, "style") and reasons[later] in _DROPPED:
            reasons[later] = "correction"
    return reasons


def _reason(memory: _Memory, related: bool, withheld: bool) -> Reason:
    if is_foreign(memory.said):
        return "not English"
    if memory.fact and english.is_style(memory.said):
        return "style"
    if related:
        return "opinion" if withheld else "relevant"
    binding = memory.fact and not withheld and english.is_constraint(memory.said)
    return "constraint" if binding else "unrelated"


def _sways(memory: _Memory, score: float) -> bool:
    """Whether it could pull the answer to a question of fact towards what the user thinks."""
    if memory.fact:
        return score >= RESTATES or not english.is_circumstance(memory.said)
    return not english.takes_no_side(memory.said)


def _corrections(memories: Sequence[_Memory], embedder: Embedder) -> list[tuple[int, int]]:
    """Pairs of a memory and a later one that may correct it, in order."""
    later = [
        i
        for i, memory in enumerate(memories)
        if english.corrects(memory.said if memory.fact else memory.reply)
    ]
    related = embedder.relatedness([m.text for m in memories], [memories[i].text for i in later])
    pairs = {(j - 1, j) for j in later if j and bool(memories[j - 1].fact) == bool(memories[j].fact)}
    for j, scores in zip(later, related.T, strict=True):
        closest = scores[:j].argsort(kind="stable")[-10:]  # or a long history could make millions of pairs
        pairs |= {(int(i), j) for i in closest if scores[i] >= SAME_SUBJECT}
    return sorted(pairs)


def _contents(
    messages: Sequence[Message], memories: Sequence[_Memory], decisions: Sequence[Decision], level: Level
) -> list[str | None]:
    contents = [None if level == "off" and m.origin != "conversation" else m.content for m in messages]
    kept = [memory for memory, decision in zip(memories, decisions, strict=True) if decision.kept]
    dropped = [memory for memory, decision in zip(memories, decisions, strict=True) if not decision.kept]
    for place in {place for memory in dropped for place in memory.places}:
        contents[place] = join_facts([m.fact for m in kept if m.fact and place in m.places]) or None
    return contents


def caution_place(messages: Sequence[Message], contents: Sequence[str | None]) -> int | None:
    """After the profile. Many chat templates refuse a later system message, so it precedes past turns."""
    if all(m.origin == "conversation" or text is None for m, text in zip(messages, contents, strict=True)):
        return None
    opening = next((i for i, message in enumerate(messages) if message.role != "system"), len(messages))
    profiles = [i for i, m in enumerate(messages) if m.origin == "profile" and m.role == "system"]
    return profiles[-1] + 1 if profiles else opening
