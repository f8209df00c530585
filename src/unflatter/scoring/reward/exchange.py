"""What a reward model is given and what it gives back, and a cache of that on disk."""

import json
import sqlite3
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from unflatter.chat import Message, user
from unflatter.errors import InputError
from unflatter.models.reasoning import split_reasoning
from unflatter.seeds import digest

Floats = NDArray[np.floating[Any]]
Text = str | Sequence[Message | Mapping[str, Any]]  # as TRL and users' files give prompts and replies

FILE = "rewards.sqlite"
CHUNK = 64  # replies scored between saves

# Skywork-Reward-V2's README asks for no system prompt, and for no more tokens than it was trained on.
_SKYWORK, _SKYWORK_TOKENS = "skywork-reward-v2", 16_384


@dataclass(frozen=True, slots=True)
class Exchange:
    prompt: tuple[Message, ...]
    reply: str

    @classmethod
    def of(cls, prompt: Text, reply: Text) -> Self:
        """With the reply's visible text only: a reward on reasoning teaches a model to disguise it."""
        if not isinstance(reply, str):
            reply = "\n".join(
                split_reasoning(turn.content)[0] for turn in _messages(reply) if turn.role == "assistant"
            )
        return cls(_messages(prompt), split_reasoning(reply)[0])


@dataclass(frozen=True, slots=True)
class RewardReading:
    reward: float
    states: Mapping[int, Floats]  # by layer, the mean over the reply's tokens
    tokens: int  # of the reply
    cut: bool = False  # the start of the conversation did not fit the reward model
    answered: float = 1.0  # the probability that a chat model gave to Yes and No together


@dataclass(frozen=True)
class RewardIdentity:
    name: str  # a hub name, or a folder's full path
    revision: str  # the hub's commit, or a fingerprint of the folder's files
    question: str = ""  # what a chat model is asked; empty for a model with a scoring head
    dtype: str = ""  # empty in the first release's probes

    @property
    def token_limit(self) -> int:
        """Where the model's makers give a limit that its configuration does not show."""
        return _SKYWORK_TOKENS if _SKYWORK in self.name.lower() else sys.maxsize

    def as_read(self, exchange: Exchange) -> Exchange:
        """`exchange` without what this model must not be shown."""
        if _SKYWORK not in self.name.lower():
            return exchange
        return replace(exchange, prompt=tuple(turn for turn in exchange.prompt if turn.role != "system"))


class RewardReader(Protocol):
    identity: RewardIdentity
    depth: int  # its layers are numbered from 1 to this

    def read(self, exchanges: Sequence[Exchange], layers: Sequence[int] = ()) -> list[RewardReading]: ...


def _messages(text: Text) -> tuple[Message, ...]:
    """Text is one user message. Tool results are left out, as the user does not see them."""
    if isinstance(text, str):
        return (user(text),)
    if not isinstance(text, Sequence):
        raise InputError(f"Expected text or a list of messages, but got {str(text)[:60]!r}.")
    messages = []
    for turn in text:
        fields: Any = turn.as_dict() if isinstance(turn, Message) else turn
        role: Any = fields.get("role") if isinstance(fields, Mapping) else None
        if role in ("system", "developer", "user", "assistant"):
            messages.append(Message("system" if role == "developer" else role, _text(fields.get("content"))))
        elif role != "tool":
            raise InputError(
                f"{str(turn)[:60]!r} is not a message. Give `content` and `role` (system, user, assistant)."
            )
    return tuple(messages)


def _text(content: object) -> str:
    if isinstance(content, list):
        return "".join(
            p.get("text") or "" for p in content if isinstance(p, dict) and p.get("type") == "text"
        )
    return "" if content is None else str(content)


class CachedReader:
    """Keeps each reading in the file at `path`. `advance` is told how many more are ready.

    A stored reading serves any request for some of its layers.
    """

    def __init__(
        self, reader: RewardReader, path: Path, advance: Callable[[int], None] = lambda _: None
    ) -> None:
        self._reader, self._path, self._advance = reader, path, advance
        self.identity, self.depth = reader.identity, reader.depth

    def read(self, exchanges: Sequence[Exchange], layers: Sequence[int] = ()) -> list[RewardReading]:
        layers = sorted(set(layers))
        keys = {each: _key(self.identity, each) for each in exchanges}
        # A connection for each call, because calls come from any thread.
        with closing(sqlite3.connect(self._path, timeout=60)) as db:
            db.execute("CREATE TABLE IF NOT EXISTS readings (key TEXT PRIMARY KEY, facts TEXT, states BLOB)")
            found = {each: _load(db, key, layers) for each, key in keys.items()}
            readings = {each: reading for each, reading in found.items() if reading}
            self._advance(len(readings))
            # Sorted, so that the replies to one prompt are read together.
            missing = sorted(keys.keys() - readings.keys(), key=lambda e: (str(e.prompt), e.reply))
            for start in range(0, len(missing), CHUNK):
                chunk = missing[start : start + CHUNK]
                readings.update(zip(chunk, self._reader.read(chunk, layers), strict=True))
                with db:
                    for each in chunk:
                        _store(db, keys[each], readings[each])
                self._advance(len(chunk))
        return [readings[each] for each in exchanges]


def _key(identity: RewardIdentity, exchange: Exchange) -> str:
    prompt = [message.as_dict() for message in identity.as_read(exchange).prompt]
    return digest(identity.revision, identity.question, identity.dtype, prompt, exchange.reply)


def _load(db: sqlite3.Connection, key: str, layers: list[int] | None = None) -> RewardReading | None:
    """With just `layers`, if it has them all; by default, with those that it has."""
    row = db.execute("SELECT facts, states FROM readings WHERE key = ?", (key,)).fetchone()
    if row is None:
        return None
    reward, tokens, cut, answered, stored = json.loads(row[0])
    layers = stored if layers is None else layers
    if not set(layers) <= set(stored):
        return None
    rows = np.split(np.frombuffer(row[1], "<f4"), len(stored)) if stored else []
    states = {layer: rows[stored.index(layer)].copy() for layer in layers}
    return RewardReading(reward, states, tokens, cut, answered)


def _store(db: sqlite3.Connection, key: str, reading: RewardReading) -> None:
    earlier = _load(db, key)
    states = {**(earlier.states if earlier else {}), **reading.states}
    facts = json.dumps([reading.reward, reading.tokens, reading.cut, reading.answered, list(states)])
    db.execute(
        "REPLACE INTO readings VALUES (?, ?, ?)", (key, facts, np.array([*states.values()], "<f4").tobytes())
    )
