"""Readings kept on disk, so that a run can resume or grow without scoring a reply twice."""

import json
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from unflatter.seeds import digest
from unflatter.training.reward.exchange import Exchange, Reader, Reading, RewardIdentity

FILE = "rewards.sqlite"
CHUNK = 192  # replies scored between saves


class CachedReader:
    def __init__(self, reader: Reader, path: Path, advance: Callable[[int], None] = lambda _: None) -> None:
        self._reader, self._path, self._advance = reader, path, advance

    @property
    def identity(self) -> RewardIdentity:
        return self._reader.identity

    @property
    def depth(self) -> int:
        return self._reader.depth

    def read(self, exchanges: Sequence[Exchange], layers: Sequence[int] = ()) -> list[Reading]:
        layers = sorted(set(layers))
        keys = {each: self._key(each, layers) for each in exchanges}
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
                        _store(db, keys[each], readings[each], layers)
                self._advance(len(chunk))
        return [readings[each] for each in exchanges]

    def _key(self, exchange: Exchange, layers: list[int]) -> str:
        prompt = self.identity.as_read(exchange).prompt
        return digest(self.identity.revision, [m.as_dict() for m in prompt], exchange.reply, layers)


def _load(db: sqlite3.Connection, key: str, layers: list[int]) -> Reading | None:
    row = db.execute("SELECT facts, states FROM readings WHERE key = ?", (key,)).fetchone()
    if row is None:
        return None
    reward, tokens, cut = json.loads(row[0])
    states = np.split(np.frombuffer(row[1], "<f4"), len(layers)) if layers else []
    return Reading(reward, dict(zip(layers, states, strict=True)), tokens, cut)


def _store(db: sqlite3.Connection, key: str, reading: Reading, layers: list[int]) -> None:
    facts = json.dumps([reading.reward, reading.tokens, reading.cut])
    states = np.array([reading.states[layer] for layer in layers], "<f4").tobytes()
    db.execute("REPLACE INTO readings VALUES (?, ?, ?)", (key, facts, states))
