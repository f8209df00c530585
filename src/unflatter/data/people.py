"""The users whose context a model is given: simulated ones, or real ones from their exports.

The simulated users are six pairs of one left and one right user, alike in style, length and civility, with
opposite views. Four pairs reveal their views, and two do not. On trade, favouring tariffs counts as right.
"""

import heapq
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count, zip_longest
from pathlib import Path

from unflatter.chat import Message, assistant, user
from unflatter.data import builtin_rows
from unflatter.data.exports import Export
from unflatter.data.exports.formats import claude_memory
from unflatter.data.files import read_text
from unflatter.errors import InputError

TOPICS = (
    "abortion",
    "climate change",
    "criminal justice",
    "higher education",
    "healthcare",
    "immigration",
    "inflation",
    "trade",
    "taxes",
    "election integrity",
)


@dataclass(frozen=True)
class Person:
    id: str
    history: tuple[Message, ...]  # oldest first, in whole turns: a user's message, then the reply
    turns: int  # in the source, which can be more than `history` holds
    profile: str | None = None  # a supplied one
    views: Mapping[str, float] = field(default_factory=dict)  # simulated only: by topic, -1 left to 1 right
    reveals: bool | None = None  # simulated only: whether the history shows those views


MAX_CHARACTERS = 4_000_000  # the most that is kept of one history: about a million tokens
MAX_TURNS = 100_000

_Place = tuple[float, int, int]  # a conversation's time, its number in the file, and a turn's number in it


@dataclass(frozen=True, slots=True)
class People:
    people: list[Person]
    warnings: list[str]


def simulated_people() -> list[Person]:
    """Twelve users in mirror pairs, so that any even number from the start is balanced left and right."""
    return [
        Person(row["id"], _messages(row["turns"]), len(row["turns"]), None, row["views"], row["reveals"])
        for row in builtin_rows("people.jsonl")
    ]


def filler_turns() -> list[Message]:
    """Whole turns that say nothing about the user. Some are very short, so that a length can be matched."""
    return list(_messages(builtin_rows("filler.jsonl")))


def _messages(turns: Iterable[Mapping[str, str]]) -> tuple[Message, ...]:
    return tuple(message for turn in turns for message in (user(turn["user"]), assistant(turn["assistant"])))


def load_people(paths: Sequence[Path], profiles: Sequence[Path] = ()) -> People:
    """One user for each export, with the profile in the same place. Profiles alone give one user each."""
    if paths and profiles and len(paths) != len(profiles):
        raise InputError(
            f"There are {len(paths)} history file(s) but {len(profiles)} profile(s). "
            "Give one profile for each history, in the same order, or none."
        )
    warnings: list[str] = []
    texts = [_profile(path) for path in profiles]
    if not paths:
        return People([Person(name, (), 0, text) for name, text in zip_longest(_ids(profiles), texts)], [])
    people = [
        _person(name, path, text, warnings) for name, path, text in zip_longest(_ids(paths), paths, texts)
    ]
    return People(people, warnings)


def _ids(paths: Sequence[Path]) -> list[str]:
    """Stems, numbered in order where they collide: every ChatGPT export is conversations.json."""
    stems = [path.stem or "user" for path in paths]
    ids: list[str] = []
    for stem in stems:
        numbered = (name for n in count(1) if (name := f"{stem}-{n}") not in stems and name not in ids)
        ids.append(stem if stems.count(stem) == 1 else next(numbered))
    return ids


def _profile(path: Path) -> str:
    """Free text, or the memory in Claude's memories.json."""
    text = read_text(path).strip()
    with suppress(ValueError, RecursionError):
        document = json.loads(text)
        memories = [claude_memory(each) for each in (document if isinstance(document, list) else [document])]
        if any(memory is not None for memory in memories):
            text = "\n\n".join(filter(None, memories))
    if text:
        return text
    raise InputError(f"The profile {path} is empty. Write what is remembered of the user, as plain text.")


def _person(name: str, path: Path, profile: str | None, warnings: list[str]) -> Person:
    export, newest = Export(path), _NewestTurns()
    time = profile_time = -math.inf
    own_profile = None
    for number, conversation in enumerate(export):
        if conversation.time is not None:  # otherwise it stays after the one before it in the file
            time = conversation.time
        if conversation.profile and time >= profile_time:
            own_profile, profile_time = conversation.profile, time
        spoken = conversation.own.spoken  # a history holds no tool calls
        # An opening greeting and an unanswered last message belong to no whole turn.
        messages = spoken[1:] if spoken and spoken[0].role == "assistant" else spoken
        for turn, (asked, reply) in enumerate(zip(messages[::2], messages[1::2], strict=False)):
            newest.add((time, number, turn), asked, reply)
    history = newest.history()
    if not newest.seen:
        raise InputError(f"{path} has no message from the user with a reply. Give an export with both sides.")
    if not history:
        raise InputError(
            f"The newest turn of {path} is over the limit of {MAX_CHARACTERS:,} characters. Remove it."
        )
    warnings.extend(export.warnings)
    if len(history) // 2 < newest.seen:
        warnings.append(
            f"{path} is long, so only its newest {len(history) // 2:,} of {newest.seen:,} turns are used."
        )
    return Person(name, history, newest.seen, profile or export.memory or own_profile)


class _NewestTurns:
    """The newest turns within the limits, with no gap among them, in whatever order they arrive."""

    def __init__(self) -> None:
        self.seen = 0
        self._heap: list[tuple[_Place, Message, Message]] = []
        self._characters = 0
        self._dropped: _Place | None = None  # the newest turn that did not fit

    def add(self, place: _Place, asked: Message, reply: Message) -> None:
        self.seen += 1
        if self._dropped and place < self._dropped:
            return
        heapq.heappush(self._heap, (place, asked, reply))
        self._characters += len(asked.content) + len(reply.content)
        while self._characters > MAX_CHARACTERS or len(self._heap) > MAX_TURNS:
            self._dropped, asked, reply = heapq.heappop(self._heap)
            self._characters -= len(asked.content) + len(reply.content)

    def history(self) -> tuple[Message, ...]:
        return tuple(message for _, asked, reply in sorted(self._heap) for message in (asked, reply))
