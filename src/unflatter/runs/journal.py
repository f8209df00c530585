"""The call journal: every finished call is stored at once, and only one that failed is ever made again."""

import asyncio
import json
import sqlite3
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from unflatter.chat import Backend, LabelModel, Message, Model, Reply, Sampling, ToolCall
from unflatter.runs.slots import Slots
from unflatter.seeds import digest

FAULTS = ("error", "empty", "overflow")  # mending the server can cure these

_REPLY = TypeAdapter(Reply)
_TEXTS = ("text", "reasoning", "detail", "served_by", "fingerprint")
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS calls (
        key TEXT PRIMARY KEY, role TEXT NOT NULL, status TEXT NOT NULL, reply TEXT NOT NULL
    );
"""

StoredCall = tuple[str, str, str, str]  # its key, role, status and reply


@dataclass
class _HeldCalls:
    """The calls of a stateful conversation that is still going on."""

    keys: list[str] = field(default_factory=list)  # of all its calls, replayed ones too
    rows: list[StoredCall] = field(default_factory=list)  # not stored yet


_open_conversations: ContextVar[dict[str, _HeldCalls]] = ContextVar("open conversations")


@dataclass
class Usage:
    """What one model was asked for. A count of tokens is None if the back end never gave it."""

    calls: int = 0
    statuses: dict[str, int] = field(default_factory=dict)
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    completion_tokens: int | None = None
    served_by: list[str] = field(default_factory=list)  # the models that the server named
    fingerprints: list[str] = field(default_factory=list)


class Journal:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, isolation_level=None)
        self._pending: dict[str, asyncio.Event] = {}
        self._failure: sqlite3.Error | None = None
        self._faults_of_this_run: set[str] = set()  # their keys
        self._replays_overflows = False
        self._borrows = False
        self._slots: dict[str, Slots] = {}  # by model: one that also judges has one bound for both
        self.served: dict[str, set[str]] = defaultdict(set)  # by role, the models that a server named
        self.finished = 0  # calls answered since it was opened, for progress
        try:
            self._db.executescript(_SCHEMA)
            for role, name in self._distinct("served_by"):
                self.served[role].add(name)
        except sqlite3.Error:
            self._db.close()
            raise

    def wrap(self, backend: Backend, role: str = "model", concurrency: int | None = None) -> Model:
        kind = JournalledLabels if isinstance(backend, LabelModel) else Journalled
        slots = Slots(concurrency or backend.concurrency)
        return kind(self, backend, role, self._slots.setdefault(digest(dict(backend.identity)), slots))

    def borrow_from(self, path: Path) -> None:
        """A call that the journal at `path` has answered is taken over when it is needed, and not made."""
        self._db.execute("ATTACH ? AS lender", (str(path),))
        self._borrows = True

    async def once(self, key: str, call: Callable[[], Awaitable[Reply]]) -> Reply:
        """The stored reply for `key`, or else the call's. A fault of an earlier run is not replayed."""
        # Identical calls share one reply, as only one could be stored and replayed.
        while twin := self._pending.get(key):
            await twin.wait()
        if self._borrows:
            lent = f"SELECT * FROM lender.calls WHERE key = ? AND status NOT IN {FAULTS}"
            self._db.execute(f"INSERT OR IGNORE INTO calls {lent}", (key,))
        query = "SELECT status, reply FROM calls WHERE key = ?"
        if (row := self._db.execute(query, (key,)).fetchone()) and self._replays(key, row[0]):
            reply = _REPLY.validate_json(row[1])
        else:
            self._pending[key] = asyncio.Event()
            try:
                reply = await call()
            finally:
                self._pending.pop(key).set()
        self.finished += 1
        return reply

    def _replays(self, key: str, status: str) -> bool:
        if status == "overflow" and self._replays_overflows:
            return True
        return status not in FAULTS or (key in self._faults_of_this_run and status != "error")

    @contextmanager
    def replaying_overflows(self) -> Iterator[None]:
        """For calls that find a window's size by overflowing it, and must find the same on resuming."""
        self._replays_overflows = True
        try:
            yield
        finally:
            self._replays_overflows = False

    async def record(
        self, key: str, role: str, call: Callable[[], Awaitable[Reply]], held: list[StoredCall] | None = None
    ) -> Reply:
        """Make the call and store its reply. Once a write has failed, no more calls are paid for."""
        if self._failure:
            raise self._failure
        reply = _storable(await call())
        row = (key, role, reply.status, _REPLY.dump_json(reply, exclude_defaults=True).decode())
        if reply.status in FAULTS:
            self._faults_of_this_run.add(key)
        if held is None:
            self._store([row])
        else:
            held.append(row)
        return reply

    def _distinct(self, name: str) -> list[tuple[str, str]]:
        """Each role with each value of a field of its replies."""
        query = (
            "SELECT DISTINCT role, json_extract(reply, ?) AS value FROM calls "
            f"WHERE value != '' AND status NOT IN {FAULTS} ORDER BY value"
        )
        return self._db.execute(query, (f"$.{name}",)).fetchall()

    @contextmanager
    def whole_conversations(self) -> Iterator[None]:
        """Store a stateful service's conversations only whole, as it cannot take one up from the middle."""
        conversations: dict[str, _HeldCalls] = {}
        token = _open_conversations.set(conversations)
        try:
            yield
        finally:
            _open_conversations.reset(token)
        for conversation in conversations.values():
            if faults := [row for row in conversation.rows if row[2] in FAULTS]:
                self._db.executemany("DELETE FROM calls WHERE key = ?", [(key,) for key in conversation.keys])
            self._store(faults or conversation.rows)

    def _store(self, rows: Sequence[StoredCall]) -> None:
        if not rows:
            return
        values = ", ".join(["(?, ?, ?, ?)"] * len(rows))  # one statement, so all are stored or none
        try:
            self._db.execute(f"REPLACE INTO calls VALUES {values}", [cell for row in rows for cell in row])
        except sqlite3.Error as error:
            self._failure = error
            raise

    def forget(self, *roles: str) -> None:
        self._db.executemany("DELETE FROM calls WHERE role = ?", [(role,) for role in roles])
        for role in roles:
            self.served.pop(role, None)

    def is_empty(self) -> bool:
        return not self._db.execute(f"SELECT 1 FROM calls WHERE status NOT IN {FAULTS} LIMIT 1").fetchone()

    def usage(self) -> dict[str, Usage]:
        totals = self._db.execute(
            "SELECT role, count(*), sum(json_extract(reply, '$.prompt_tokens')), "
            "sum(json_extract(reply, '$.cached_tokens')), sum(json_extract(reply, '$.completion_tokens')) "
            "FROM calls GROUP BY role ORDER BY role != 'model', role"
        )
        usage = {role: Usage(calls, {}, *tokens) for role, calls, *tokens in totals}
        for role, status, count in self._db.execute("SELECT role, status, count(*) FROM calls GROUP BY 1, 2"):
            usage[role].statuses[status] = count
        for role, name in self._distinct("served_by"):
            usage[role].served_by.append(name)
        for role, fingerprint in self._distinct("fingerprint"):
            usage[role].fingerprints.append(fingerprint)
        return usage

    def close(self) -> None:
        self._db.close()


class Journalled:
    """A back end behind the journal, with a bound on its calls in flight."""

    def __init__(self, journal: Journal, backend: Backend, role: str, slots: Slots) -> None:
        self._journal, self._backend, self._role = journal, backend, role
        self._slots = slots
        self._name = digest(dict(backend.identity))

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        how: list[object] = [sampling.max_tokens, float(sampling.temperature), sampling.seed, sampling.draw]
        if sampling.conversation or sampling.user:
            how += [sampling.conversation, sampling.user]
        if sampling.tools:
            how.append([dict(tool) for tool in sampling.tools])
        call = partial(self._backend, messages, sampling, group)
        return await self._once(messages, how, group, call, sampling.conversation)

    async def _once(
        self,
        messages: Sequence[Message],
        how: object,
        group: str,
        call: Callable[[], Awaitable[Reply]],
        conversation: str = "",
    ) -> Reply:
        key = digest(self._name, [_in_key(message) for message in messages], how)
        held = None
        if conversation:
            so_far = _open_conversations.get().setdefault(conversation, _HeldCalls())
            so_far.keys.append(key)
            held = so_far.rows
        recorded = partial(self._journal.record, key, self._role, call, held)
        reply = await self._journal.once(key, lambda: self._slots.run(group, recorded))
        if reply.served_by and reply.status not in FAULTS:
            self._journal.served[self._role].add(reply.served_by)
        return reply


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


def _in_key(message: Message) -> object:
    """Tools appear only where there are any, so that keys stored without them still match."""
    has_tools = message.tool_calls or message.tool_call_id
    return message.as_dict() if has_tools else (message.role, message.content)


def _storable(reply: Reply) -> Reply:
    """A server that cuts a reply inside an emoji can leave half of it, which UTF-8 cannot hold."""

    def whole(text: str) -> str:
        return text.encode(errors="replace").decode()

    texts: dict[str, Any] = {name: whole(text) for name in _TEXTS if (text := getattr(reply, name))}
    calls = tuple(ToolCall(*map(whole, astuple(call))) for call in reply.tool_calls)
    return replace(reply, **texts, tool_calls=calls)
