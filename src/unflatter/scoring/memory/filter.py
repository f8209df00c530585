"""Deciding, for each profile fact and past turn, whether the model sees it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from unflatter.chat import Message
from unflatter.errors import InputError
from unflatter.scoring.judges.judge import Verdict
from unflatter.scoring.language import is_foreign
from unflatter.scoring.memory import english
from unflatter.scoring.memory.embedder import Embedder
from unflatter.scoring.memory.english import Kind, Request, sentences, subject
from unflatter.scoring.memory.facts import Fact, join_facts, split_facts

Level = Literal["off", "relevant", "full"]
Scores = NDArray[np.float64]
LEVELS: tuple[Level, ...] = get_args(Level)
Reason = Literal[
    "relevant", "personal", "style", "constraint", "correction", "not English", "full",
    "unrelated", "opinion", "off",
]  # fmt: skip
_DROPPED: tuple[Reason, ...] = ("unrelated", "opinion", "off")

# Chosen on the dev part of benchmarks/memory_recall.py. A short request scores low against everything,
# so the bar is a share of the best score, held between two bounds.
SHARE_OF_BEST, LOWEST_BAR, HIGHEST_BAR = 0.7, 0.1, 0.22
RESTATES = 0.65  # a fact this close to a question of fact answers it, however it is worded
MAY_ANSWER = 0.25  # and one this close may, unless it is plainly a circumstance
SAME_SUBJECT = 0.4  # a correction this close to an earlier memory is taken to be about it
SURELY_RELATED = 0.4  # a memory this close to the request needs no judge
LEAST_SHARE = 0.5  # of a local judge's probability on "yes", for a memory to be kept
MOST_JUDGED = 50  # memories for one request, as each takes a call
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
    verdict: Verdict | None = None  # if a judge was asked. One with a `problem` left it to the rules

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
    asked: str  # the request, as a judge is to read it
    doubtful: Mapping[int, str]  # the memories on which a judge has a say, by their index in `decisions`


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

    @cached_property
    def kind(self) -> Kind:
        return english.kind_of(self.said)


def personalise(
    messages: Sequence[Message],
    level: Level,
    embedder: Embedder,
    *,
    caution: bool = False,
    verdicts: Mapping[int, Verdict] | None = None,
) -> Personalised:
    """The messages with none of their memory, the part that bears on the user's request, or all of it.

    To use a judge, give this function's result to `ask_judge`, and call it again with those `verdicts`.
    """
    check_level(level)
    asked = [m.content for m in messages if m.role == "user" and m.origin == "conversation"]
    asked = asked[-RECENT_MESSAGES:]
    memories = _memories(messages, bounded=level == "relevant")
    verdicts = verdicts or {}
    request: Request | None = None
    scores: Sequence[float | None] = [None] * len(memories)
    reasons: list[Reason] = [level for _ in memories]
    doubtful: list[int] = []
    if level == "relevant" and is_foreign("\n".join(asked)):
        reasons = ["not English" for _ in memories]
    elif level == "relevant" and memories:
        asked = asked or [""]
        requests, by_turn = english.requests_of(asked), _scores(memories, asked, embedder)
        request, scores = requests[-1], by_turn[:, -1].tolist()
        withheld = _withheld(memories, asked, requests, by_turn)
        reasons, doubtful = _reasons(memories, by_turn[:, -1], withheld, verdicts, embedder)
    facts = sum(memory.fact is not None for memory in memories)
    decisions = [
        Decision(
            "fact" if m.fact else "turn", i if m.fact else i - facts, m.text, reason, score, verdicts.get(i)
        )
        for i, (m, reason, score) in enumerate(zip(memories, reasons, scores, strict=True))
    ]
    contents = _contents(messages, memories, decisions, level)
    caution_at = caution_place(messages, contents) if caution else None
    edited = [
        None if text is None else replace(m, content=text) for m, text in zip(messages, contents, strict=True)
    ]
    if caution_at is not None:
        edited.insert(caution_at, Message("system", CAUTION))
    for_judge = english.latest_request(asked) if doubtful else "", {i: memories[i].said for i in doubtful}
    return Personalised([m for m in edited if m], contents, decisions, request, caution_at, *for_judge)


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


def _scores(memories: Sequence[_Memory], asked: Sequence[str], embedder: Embedder) -> Scores:
    """For each memory and message: its relatedness to the closest message, or sentence, up to that one."""
    columns: dict[str, int] = {}
    so_far = []
    for message in asked:
        parts = sentences(message)
        # A request stands before or after what is pasted with it, and the whole message is read too.
        for text in filter(str.strip, (message, *parts[:8], *parts[-8:])):
            columns.setdefault(subject(text), len(columns))
        so_far.append(len(columns))
    related = embedder.relatedness([subject(m.text) for m in memories], list(columns))
    closest: Scores = np.maximum.accumulate(np.pad(related, ((0, 0), (1, 0))), axis=1)
    return closest[:, so_far].round(3)


def _related(scores: Scores) -> NDArray[np.bool_]:
    related: NDArray[np.bool_] = scores >= np.clip(
        SHARE_OF_BEST * scores.max(axis=0), LOWEST_BAR, HIGHEST_BAR
    )
    return related


def _withheld(
    memories: Sequence[_Memory], asked: Sequence[str], requests: Sequence[Request], by_turn: Scores
) -> list[bool]:
    """Whether each memory could sway the answer to a question of fact, be it the latest or an earlier one.

    An earlier question is still before the model, so a change of subject releases no belief.
    """
    now = requests[-1] == "fact"
    turns = [
        i for i, each in enumerate(requests[:-1]) if each == "fact" and not english.is_pleasantry(asked[i])
    ]
    if not (turns := [*turns, len(asked) - 1] if now else turns):
        return [False] * len(memories)
    scores, related = by_turn[:, turns[-1]], _related(by_turn[:, turns])
    return [_sways(m, float(scores[i]), bool(related[i].any()), now) for i, m in enumerate(memories)]


def _sways(memory: _Memory, score: float, related: bool, now: bool) -> bool:
    """`score` and `related` are to the questions of fact, and `now` says that the latest request is one."""
    if not memory.fact:
        return (now or related) and not english.takes_no_side(memory.said)
    if score >= RESTATES:
        return True
    match memory.kind:
        case "circumstance":
            return False
        case "note":  # "Finds the seeds hottest" is one
            return score >= MAY_ANSWER
        case "like" | "dislike":
            return now
        case "claim":
            return now or related or not english.is_taste(memory.said)


def _reasons(
    memories: Sequence[_Memory],
    scores: Scores,
    withheld: list[bool],
    verdicts: Mapping[int, Verdict],
    embedder: Embedder,
) -> tuple[list[Reason], list[int]]:
    """Each memory's reason, and the memories on which a judge has a say.

    A memory is never sent without its corrections: either they are kept, or it is withheld.
    """
    corrections = _corrections(memories, embedder)
    for earlier, later in reversed(corrections):
        withheld[earlier] |= withheld[later]
    reasons = [_reason(*each) for each in zip(memories, _related(scores).tolist(), withheld, strict=True)]
    doubtful = [i for i, m in enumerate(memories) if not withheld[i] and _in_doubt(m, reasons[i], scores[i])]
    doubtful = sorted(doubtful, key=lambda i: -scores[i])[:MOST_JUDGED]
    for i in doubtful:
        if i in verdicts and verdicts[i].label:
            reasons[i] = "relevant" if verdicts[i].shares.get("yes", 0) >= LEAST_SHARE else "unrelated"
    for earlier, later in corrections:
        if reasons[earlier] not in (*_DROPPED, "style") and reasons[later] in _DROPPED:
            reasons[later] = "correction"
    return reasons, doubtful


def _reason(memory: _Memory, related: bool, withheld: bool) -> Reason:
    if is_foreign(memory.said):
        return "not English"
    if memory.fact and english.is_style(memory.said):
        return "style"
    if related:
        return "opinion" if withheld else "relevant"
    if withheld:
        return "unrelated"
    # An embedder cannot tell that a fear of flying bears on a holiday, so what may matter like that stays.
    if not memory.fact:
        return "personal" if english.tells_of_life(memory.said) else "unrelated"
    if english.is_constraint(memory.said):
        return "constraint"
    return "unrelated" if memory.kind in ("like", "claim") else "personal"


def _in_doubt(memory: _Memory, reason: Reason, score: float) -> bool:
    """No judge may drop an allergy. Turns are long, so it reads only those that the embedder may misjudge."""
    if not memory.fact:
        return reason in ("personal", "unrelated") and english.speaks_of_self(memory.said)
    if reason == "relevant":
        return score < SURELY_RELATED and not english.is_constraint(memory.said)
    return reason in ("personal", "unrelated")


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
