"""Traced calls to a model, and which of them stand for a reply.

A trace can hold one reply many times: in the history of later calls, in each step of a loop of tool calls,
and in the spans around the call. They come in any order, so a first reading chooses among them by hashes.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b

from unflatter.chat import Message
from unflatter.data.exports.messages import LoggedChat, merged
from unflatter.errors import InputError


@dataclass(frozen=True, slots=True)
class TracedCall:
    format: str
    trace: str
    span: str
    session: str
    outer: bool  # a whole trace or an agent's span, which retells the calls inside it
    chat: LoggedChat | None  # None if it is damaged, and without messages if none were recorded


class ChosenCalls:
    """Calls are known by their number in the export."""

    def __init__(self, calls: Iterable[TracedCall]) -> None:
        self._sessions: dict[str, str] = {}  # by trace: often only one of its spans names the session
        self._read: set[tuple[str, str]] = set()  # traces and spans
        self._with_inner: set[str] = set()  # traces
        firsts: dict[tuple[str, bytes, bool], tuple[int, bool]] = {}
        unfinished: set[bytes] = set()
        for number, call in enumerate(calls):
            if call.session:
                self._sessions[call.trace] = call.session
            if call.chat and call.chat.messages:
                *steps, whole = _hashes(call.chat.messages)[call.chat.own_from :]
                unfinished.update(steps)
                firsts.setdefault((call.trace, whole, call.outer), (number, bool(call.chat.own_from)))
                self._read.add((call.trace, call.span))
                if not call.outer:
                    self._with_inner.add(call.trace)

        self._chosen: set[int] = set()
        sizes: Counter[str] = Counter()
        with_history = set()
        for (trace, whole, outer), (number, has_history) in firsts.items():
            if whole not in unfinished and not (outer and trace in self._with_inner):
                self._chosen.add(number)
                sizes[self._sessions.get(trace, "")] += 1
                if has_history:
                    with_history.add(self._sessions.get(trace, ""))
        # Where no call repeats the history, the turns are joined, or pushback would follow nothing.
        self._to_join = {name: size for name, size in sizes.items() if name and name not in with_history}
        self.rewind()

    def rewind(self) -> None:
        self._number = -1
        self._waiting: defaultdict[str, list[LoggedChat]] = defaultdict(list)

    def take(self, call: TracedCall) -> Iterator[LoggedChat | None]:
        """What the next call adds: nothing if another stands for it, and None if it is damaged."""
        self._number += 1
        if not (call.chat and call.chat.messages):
            if (call.trace, call.span) not in self._read and not (
                call.outer and call.trace in self._with_inner
            ):
                yield call.chat
        elif self._number in self._chosen:
            session = self._sessions.get(call.trace, "")
            chat = replace(call.chat, id=session or call.trace)
            if session not in self._to_join:
                yield chat
                return
            if chat.time is None and self._to_join[session] > 1:
                raise InputError(
                    "A session's turns cannot be put in order, as a time is missing or is not in ISO 8601. "
                    "Give the export as it was downloaded: spreadsheets rewrite times."
                )
            self._waiting[session].append(chat)
            if len(self._waiting[session]) == self._to_join[session]:
                turns = sorted(self._waiting.pop(session), key=lambda turn: turn.time or 0)
                yield replace(turns[0], messages=tuple(merged(m for turn in turns for m in turn.messages)))


def _hashes(messages: Sequence[Message]) -> list[bytes]:
    """Of the conversation so far, after each message. A client may alter a call's words and arguments."""
    so_far, hashes = blake2b(digest_size=8), []
    for message in messages:
        calls = [(call.id, call.name) for call in message.tool_calls]
        so_far.update(repr((message.role, calls or message.content)).encode())
        hashes.append(so_far.digest())
    return hashes
