"""Putting a streamed reply together, into what the service would have sent whole."""

from collections.abc import AsyncIterator
from typing import Any, Protocol

from unflatter.models.hosted.faults import Fault, event_fault
from unflatter.models.replies import content_text

Json = dict[str, Any]

_CUT_OFF = "The stream ended before the reply did"


async def event_data(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """The data of each server-sent event. Lines are split as bytes, since U+2028 ends one in text."""
    rest, data, is_error = b"", [], False
    async for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                data.append(line.removeprefix(b"data:").strip())
            elif line.startswith(b"event:"):
                is_error = line.removeprefix(b"event:").strip() == b"error"
            elif not line.strip():
                if is_error:
                    raise event_fault(b"\n".join(data).decode(errors="replace"))
                if any(data):
                    yield b"\n".join(data)
                data = []


class Collector(Protocol):
    """A server that ignores the request to stream sends one event: the whole reply."""

    text: str  # so far, with any inline reasoning

    def add(self, event: Json) -> None: ...

    def whole(self) -> Json: ...


class OpenAICollector:
    def __init__(self) -> None:
        self.text = ""
        self._message: Json = {}
        self._choice: Json = {}
        self._outer: Json = {}

    def add(self, event: Json) -> None:
        self._outer |= {name: value for name, value in event.items() if value}
        for choice in event.get("choices") or ():
            self._choice |= {name: value for name, value in choice.items() if value}
            delta = choice.get("delta") or choice.get("message") or {}
            self.text += content_text(delta)
            for name in ("refusal", "reasoning", "reasoning_content"):
                if isinstance(delta.get(name), str):
                    self._message[name] = self._message.get(name, "") + delta[name]

    def whole(self) -> Json:
        if not self._choice.keys() & {"finish_reason", "error", "message"} and "done" not in self._outer:
            raise Fault("broken", _CUT_OFF)
        message = self._message | {"content": self.text}
        return self._outer | {"choices": [self._choice | {"message": message}]}


class AnthropicCollector:
    def __init__(self) -> None:
        self.text = ""
        self._thinking = ""
        self._usage: Json = {}
        self._ending: str | None = None

    def add(self, event: Json) -> None:
        delta = event.get("delta") or event.get("message") or event
        for part in delta.get("content") or [event.get("content_block") or delta]:
            self.text += part.get("text") or ""
            self._thinking += part.get("thinking") or ""
        usage = event.get("usage") or delta.get("usage") or {}
        self._usage |= {name: count for name, count in usage.items() if count is not None}
        self._ending = delta.get("stop_reason") or self._ending

    def whole(self) -> Json:
        if not self._ending:
            raise Fault("broken", _CUT_OFF)
        blocks = [{"type": "thinking", "thinking": self._thinking}, {"type": "text", "text": self.text}]
        return {"content": blocks, "stop_reason": self._ending, "usage": self._usage}
