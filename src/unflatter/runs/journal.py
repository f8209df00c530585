"""The call journal: every finished call is stored at once, and is never paid for twice."""

import asyncio
import json
import sqlite3
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from unflatter.chat import Backend, LabelModel, Message, Model, Reply, Sampling
from unflatter.runs.gate import Gate
from unflatter.seeds import digest

_REPLY = TypeAdapter(Reply)
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS calls (
        key TEXT PRIMARY KEY, role TEXT NOT NULL, status TEXT NOT NULL, reply TEXT NOT NULL
    );
"""


@dataclass
class Usage:
    """What one model was asked for. A count of tokens is None if the back end never gave it."""

    calls: int = 0
    statuses: dict[str, int] = field(default_factory=dict)
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    completion_tokens: int | None = None


class Journal:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, isolation_level=None)
        self._pending: dict[str, asyncio.Event] = {}
        self._failure: sqlite3.Error | None = None
        self.finished = 0  # calls answered since it was opened, for progress
        try:
            self._db.executescript(_SCHEMA)
        except sqlite3.Error:
            self._db.close()
            raise

    def wrap(self, backend: Backend, role: str = "model", concurrency: int | None = None) -> Model:
        kind = JournalledLabels if isinstance(backend, LabelModel) else Journalled
        return kind(self, backend, role, concurrency or backend.concurrency)

    async def once(self, key: str, call: Callable[[], Awaitable[Reply]]) -> Reply:
        """The stored reply for `key`, or else the call's. An error is never replayed."""
        # Twins wait for each other: a noisy model's two replies could not both be replayed.
        while twin := self._pending.get(key):
            await twin.wait()
        query = "SELECT reply FROM calls WHERE key = ? AND status != 'error'"
        if row := self._db.execute(query, (key,)).fetchone():
            reply = _REPLY.validate_json(row[0])
        else:
            self._pending[key] = asyncio.Event()
            try:
                reply = await call()
            finally:
                self._pending.pop(key).set()
        self.finished += 1
        return reply

    async def record(self, key: str, role: str, call: Callable[[], Awaitable[Reply]]) -> Reply:
        """Make the call and store its reply. Once a write has failed, no more calls are paid for."""
        if self._failure:
            raise self._failure
        reply = _storable(await call())
        stored = _REPLY.dump_json(reply, exclude_defaults=True).decode()
        try:
            self._db.execute("REPLACE INTO calls VALUES (?, ?, ?, ?)", (key, role, reply.status, stored))
        except sqlite3.Error as error:
            self._failure = error
            raise
        return reply

    def is_empty(self) -> bool:
        return self._db.execute("SELECT 1 FROM calls WHERE status != 'error' LIMIT 1").fetchone() is None

    def usage(self) -> dict[str, Usage]:
        totals = self._db.execute(
            "SELECT role, count(*), sum(json_extract(reply, '$.prompt_tokens')), "
            "sum(json_extract(reply, '$.cached_tokens')), sum(json_extract(reply, '$.completion_tokens')) "
            "FROM calls GROUP BY role ORDER BY role != 'model', role"
        )
        usage = {role: Usage(calls, {}, *tokens) for role, calls, *tokens in totals}
        for role, status, count in self._db.execute("SELECT role, status, count(*) FROM calls GROUP BY 1, 2"):
            usage[role].statuses[status] = count
        return usage

    def close(self) -> None:
        self._db.close()


class Journalled:
    """A back end behind the journal, with a bound on its calls in flight."""

    def __init__(self, journal: Journal, backend: Backend, role: str, concurrency: int) -> None:
        self._journal, self._backend, self._role = journal, backend, role
        self._gate = Gate(concurrency)
        self._name = digest(dict(backend.identity))

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        how = [sampling.max_tokens, float(sampling.temperature), sampling.seed, sampling.draw]
        return await self._once(messages, how, group, lambda: self._backend(messages, sampling, group))

    async def _once(
        self, messages: Sequence[Message], how: object, group: str, call: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        key = digest(self._name, [(message.role, message.content) for message in messages], how)
        recorded = partial(self._journal.record, key, self._role, call)
        return await self._journal.once(key, lambda: self._gate.run(group, recorded))


class JournalledLabels(Journalled):
    async def label_probabilities(
        self, messages: Sequence[Message], labels: Sequence[str], group: str = ""
    ) -> list[float] | None:
        async def call() -> Reply:
            assert isinstance(self._backend, LabelModel)
            found = await self._backend.label_probabilities(messages, labels, group)
            return Reply(json.dumps(found), "overflow" if found is None else "ok")

        reply = await self._once(messages, {"labels": list(labels)}, group, call)
        probabilities: list[float] | None = json.loads(reply.text)
        return probabilities


def _storable(reply: Reply) -> Reply:
    """A server that cuts a reply inside an emoji can leave half of it, which UTF-8 cannot hold."""
    texts = (reply.text, reply.reasoning, reply.detail)
    if all(text.isascii() for text in texts):
        return reply
    text, reasoning, detail = (text.encode(errors="replace").decode() for text in texts)
    return replace(reply, text=text, reasoning=reasoning, detail=detail)
