"""Reading the upstream's reply as it passes, and adding the guard's notes to it."""

import asyncio
import json
import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from aiohttp import ClientError, ClientResponse

from unflatter.chat import ToolCall
from unflatter.guard.client import Client, Headers, event_of
from unflatter.guard.messages import Json, calls_in, joined_call, objects, raw_calls, text_of
from unflatter.guard.request import ChatRequest, json_object
from unflatter.guard.upstream import broken, returned_headers
from unflatter.models.reasoning import split_reasoning

FIELD = "unflatter"

_SECONDS_AFTER_DONE = 0.05
_EVENT_END = re.compile(rb"(?:\r\n|\n|\r(?=[^\n])){2}")  # a last \r may be half of \r\n


class Completion:
    """A reply that is one JSON object."""

    def __init__(self, body: bytes) -> None:
        self._body = body
        self._fields = json_object(body) or {}
        self._messages = [choice.get("message") for choice in objects(self._fields.get("choices"))]

    def texts(self) -> dict[int, str] | None:
        """Each choice's visible text, or None if this is not a chat reply."""
        texts = [split_reasoning(_content(message))[0] for message in self._messages]
        return dict(enumerate(texts)) or None

    def calls(self, choice: int) -> list[ToolCall]:
        return calls_in(self._messages[choice])

    def rest(self, notes: Json) -> bytes:
        """The reply, with the notes if there are any."""
        if not notes or not self.texts():
            return self._body
        return _dump(self._fields | {FIELD: notes})


class Stream:
    """A reply in server-sent events.

    The notes go into the upstream's own last chunk, because clients look there for the usage and the finish
    reason. So a chunk that may be the last is held until the next event shows whether it is.
    """

    def __init__(self) -> None:
        self.done = False  # [DONE] has come
        self._unread = bytearray()
        self._pieces: defaultdict[int, list[str]] = defaultdict(list)
        self._calls: defaultdict[int, list[Json]] = defaultdict(list)  # their pieces, by choice
        self._finished: set[int] = set()
        self._failed = False
        self._last: Json = {}
        self._held = b""  # the event of `_last`, if it has not been sent
        self._after = b""  # what came after that: comments and [DONE]

    @property
    def complete(self) -> bool:
        """Whether the upstream came to an end of its own. Some never send [DONE]."""
        return self.done or self._failed or (bool(self._finished) and self._finished == set(self._pieces))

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

    def texts(self) -> dict[int, str] | None:
        """Each choice's visible text, or None if this is not a whole chat reply."""
        if self._failed or not self._pieces:
            return None
        return {index: split_reasoning("".join(pieces))[0] for index, pieces in sorted(self._pieces.items())}

    def calls(self, choice: int) -> list[ToolCall]:
        calls: list[list[Json]] = []
        for piece in self._calls[choice]:
            call = next(
                (each for each in reversed(calls) if each[0].get("index") == piece.get("index")), None
            )
            # Some servers give every call the same index, so a name under another id starts a new one too.
            if call is None or (
                joined_call([piece]).name and piece.get("id") not in (call[0].get("id"), None, "")
            ):
                calls.append([piece])
            else:
                call.append(piece)
        return list(map(joined_call, calls))

    def rest(self, notes: Json) -> bytes:
        """What was held back, with the notes if there are any."""
        if not notes or not self.texts():
            return self._held + self._after
        chunk = self._last
        if not self._held:  # no chunk said that it was the last
            choice = {"index": min(self._pieces), "delta": {}, "finish_reason": None}
            chunk = chunk | {"choices": [choice]}
        return event_of(_dump(chunk | {FIELD: notes})) + self._after

    def _take(self, event: bytes) -> bytes:
        data = _data(event)
        self.done = self.done or data.startswith(b"[DONE]")
        chunk = None if self.done else json_object(data)
        if chunk is None:
            if not (self.done or self._held):
                return event
            self._after += event
            return b""
        ready, self._held, self._after = self._held + self._after, b"", b""
        if self._read(chunk):
            self._held = event
            return ready
        return ready + event

    def _read(self, chunk: Json) -> bool:
        """Gather the chunk's text, and say whether it may be the last."""
        self._last = chunk
        self._failed = self._failed or bool(chunk.get("error"))
        for choice in objects(chunk.get("choices")):
            index = choice["index"] if isinstance(choice.get("index"), int) else 0
            self._pieces[index].append(_content(choice.get("delta")))
            self._calls[index] += raw_calls(choice.get("delta"))
            if choice.get("finish_reason"):
                self._finished.add(index)
        return self.complete


@dataclass(frozen=True)
class UpstreamAnswer:
    """A reply that the upstream has finished, and the request that got it."""

    sent: ChatRequest
    headers: Headers
    reply: Completion | Stream
    held: bytes = b""  # a stream that was not passed on, up to `reply.rest`

    @cached_property
    def texts(self) -> dict[int, str] | None:
        return self.reply.texts()

    @property
    def text(self) -> str:
        """Of the first choice that has any."""
        return next(filter(None, (self.texts or {}).values()), "")


def is_stream(response: ClientResponse) -> bool:
    return response.content_type == "text/event-stream"


async def relay(response: ClientResponse, sent: ChatRequest, client: Client) -> UpstreamAnswer:
    headers = returned_headers(response)
    await client.start(200, headers)
    return UpstreamAnswer(sent, headers, await _read_stream(response, client.write))


async def read_whole(response: ClientResponse, sent: ChatRequest) -> UpstreamAnswer:
    if not is_stream(response):
        return UpstreamAnswer(sent, returned_headers(response), Completion(await response.read()))
    held = bytearray()

    async def hold(events: bytes) -> None:
        held.extend(events)

    stream = await _read_stream(response, hold)
    return UpstreamAnswer(sent, returned_headers(response), stream, bytes(held))


async def _read_stream(response: ClientResponse, write: Callable[[bytes], Awaitable[None]]) -> Stream:
    stream = Stream()
    try:
        while not stream.done and (data := await response.content.readany()):
            await write(stream.feed(data))
    except ClientError:
        await write(stream.rest({}))
        raise
    await write(stream.flush())
    if not stream.complete:  # where a reply ends with its connection, this is the only sign of a crash
        raise broken()
    if not response.content.is_eof():
        with suppress(TimeoutError, ClientError):  # the connection can be used again only after its end
            await asyncio.wait_for(response.content.wait_eof(), _SECONDS_AFTER_DONE)
    return stream


def _data(event: bytes) -> bytes:
    lines = event.removeprefix(BOM_UTF8).splitlines()
    return b"\n".join(line[5:] for line in lines if line.startswith(b"data:")).strip()


def _content(message: object) -> str:
    return text_of(message.get("content")) if isinstance(message, dict) else ""


def _dump(fields: Json) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode()
