"""Reading server-sent events as they pass."""

import re
from abc import ABC, abstractmethod
from codecs import BOM_UTF8

from unflatter.guard.client import event_of
from unflatter.guard.messages import Json, dump, json_object

_EVENT_END = re.compile(rb"(?:\r\n|\n|\r(?=[^\n])){2}")  # a last \r may be half of \r\n


class EventReader(ABC):
    """A chunk that may be the last is held, until the next event shows whether it is."""

    def __init__(self) -> None:
        self.done = False  # the stream's own sign of its end has come
        self.failed = False  # an error came in place of a chunk
        self.last: Json = {}
        self.held = b""  # the event of `last`, if it has not been sent
        self.after = b""  # what came after that, such as comments and [DONE]
        self._unread = bytearray()

    @property
    def complete(self) -> bool:
        """Whether the upstream came to an end of its own."""
        return self.done or self.failed

    def feed(self, data: bytes) -> bytes:
        """Take the next bytes, and give those that can go to the client now."""
        searched = max(0, len(self._unread) - 4)
        self._unread += data
        ready, start = [], 0
        for end in [found.end() for found in _EVENT_END.finditer(self._unread, searched)]:
            ready.append(self._take(bytes(self._unread[start:end])))
            start = end
        del self._unread[:start]
        return b"".join(ready)

    def flush(self) -> bytes:
        """At the end: take an event that lacks its blank line, but drop half of one."""
        event, self._unread = bytes(self._unread), bytearray()
        if self.done or _data(event).startswith(b"[DONE]"):
            return self._take(event)
        return self._take(event + b"\n\n") if json_object(_data(event)) else b""

    @abstractmethod
    def read(self, chunk: Json) -> bool:
        """Gather what the chunk says, and tell whether it may be the last."""

    def is_chunk(self, data: Json) -> bool:
        """False for an event that is no part of the reply."""
        return True

    def _take(self, event: bytes) -> bytes:
        data = _data(event)
        self.done = self.done or data.startswith(b"[DONE]")
        chunk = None if self.done else json_object(data)
        if chunk is None or not self.is_chunk(chunk):
            if not (self.done or self.held):
                return event
            self.after += event
            return b""
        ready, self.held, self.after = self.held + self.after, b"", b""
        self.last = chunk
        self.failed = self.failed or bool(chunk.get("error")) or chunk.get("type") == "error"
        if self.read(chunk):
            self.held = event
            return ready
        return ready + event


def named_event(data: Json) -> bytes:
    """As the Responses and Messages APIs write one."""
    return event_of(dump(data), data["type"])


def _data(event: bytes) -> bytes:
    lines = event.removeprefix(BOM_UTF8).splitlines()
    return b"\n".join(line[5:] for line in lines if line.startswith(b"data:")).strip()
