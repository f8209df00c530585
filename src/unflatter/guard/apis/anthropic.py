"""Anthropic's Messages API."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby

from unflatter.chat import ToolCall
from unflatter.guard.apis.api import (
    FIELD,
    SOURCE,
    Api,
    StreamedReply,
    WholeReply,
    listed,
    picked,
    refuse_marked_parts,
    unmarked,
)
from unflatter.guard.events import named_event
from unflatter.guard.messages import Json, dump, is_memory, objects, role_of, text_of
from unflatter.models.reasoning import split_reasoning

QUESTION_TOKENS = 2048  # the API needs a cap, and a model may think first
_ENDED = {"stop_reason": "end_turn", "stop_sequence": None}
_PLACE = "unflatter_place"  # of the message that a translated one is a part of


class AnthropicMessage(WholeReply):
    def texts(self) -> dict[int, str] | None:
        content = self.fields.get("content")
        return _texts(objects(content)) if isinstance(content, list) else None

    def calls(self, choice: int) -> list[ToolCall]:
        return _calls(self.fields.get("content"))

    def saying(self, texts: Mapping[int, str]) -> bytes:
        return dump(self.fields | _ENDED | {"content": [{"type": "text", "text": texts[0]}]})


class AnthropicStream(StreamedReply):
    """Its last chunk is `message_delta`, which has the usage. `message_stop` is as [DONE] is to OpenAI."""

    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._usage: object = {"output_tokens": 0}
        self._blocks: dict[str, Json] = {}  # by index, as each began
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)

    def is_chunk(self, data: Json) -> bool:
        self.done = data.get("type") == "message_stop"
        return not self.done and data.get("type") != "ping"

    def read(self, chunk: Json) -> bool:
        index = str(chunk.get("index"))
        self._message = next(iter(objects([chunk.get("message")])), self._message)
        self._usage = chunk.get("usage") or self._usage
        for block in objects([chunk.get("content_block")]):
            self._blocks[index] = block
        for delta in objects([chunk.get("delta")]):
            self._pieces[index].append(text_of(delta.get("text") or delta.get("partial_json")))
        return self.failed or chunk.get("type") == "message_delta"

    def texts(self) -> dict[int, str] | None:
        return _texts(self._content()) if self._message and not self.failed else None

    def calls(self, choice: int) -> list[ToolCall]:
        return _calls(self._content())

    def noted(self, notes: Json) -> bytes:
        chunk = self.last if self.held else {"type": "message_delta", "delta": {}, "usage": self._usage}
        return named_event(chunk | {FIELD: notes})

    def saying(self, texts: Mapping[int, str]) -> bytes:
        events: dict[str, Json] = {
            "message_start": {"message": self._message | {"content": [], "stop_reason": None}},
            "content_block_start": {"index": 0, "content_block": {"type": "text", "text": ""}},
            "content_block_delta": {"index": 0, "delta": {"type": "text_delta", "text": texts[0]}},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": _ENDED, "usage": self._usage},
            "message_stop": {},
        }
        return b"".join(named_event({"type": kind, **fields}) for kind, fields in events.items())

    def _content(self) -> list[Json]:
        blocks = objects(self._message.get("content"))
        for index, block in self._blocks.items():
            added = "".join(self._pieces[index])
            if block.get("type") == "text":
                blocks.append(block | {"text": text_of(block.get("text")) + added})
            else:
                blocks.append(block | {"input": added} if added else block)
        return blocks


class AnthropicMessages(Api):
    name, route = "messages", "/messages"
    whole, stream = AnthropicMessage, AnthropicStream

    def read(self, fields: Json) -> list[Json]:
        system = fields.get("system") or []
        blocks = [{"type": "text", "text": system}] if isinstance(system, str) else listed(system, "system")
        found = [
            {"role": "system", "content": text_of([block]), **picked(block, "name"), SOURCE: block}
            for block in blocks
        ]
        for place, message in enumerate(listed(fields.get("messages"), "messages")):
            refuse_marked_parts(message)
            if is_memory(message) and role_of(message) == "system":  # marked as for chat completions
                found.append({"role": "system", "content": text_of(message.get("content")), "name": "memory"})
            else:
                found += [each | {_PLACE: place} for each in _parts(message)]
        return found

    def write(self, fields: Json, messages: Sequence[Json]) -> Json:
        system = [
            unmarked(each.get(SOURCE, {"type": "text"})) | {"text": each["content"]}
            for each in messages
            if _PLACE not in each
        ]
        turns = groupby((each for each in messages if _PLACE in each), lambda each: each[_PLACE])
        joined = [unmarked(fields["messages"][at]) | {"content": _joined(list(parts))} for at, parts in turns]
        others = {name: value for name, value in fields.items() if name != "system"}
        return others | ({"system": system} if system else {}) | {"messages": joined}

    def question(self, fields: Json, prompt: str) -> Json:
        asked = {"messages": [{"role": "user", "content": prompt}], "max_tokens": QUESTION_TOKENS}
        return picked(fields, "model") | asked


def _parts(message: Json) -> list[Json]:
    """Each tool's result is a message of its own, as it must not be taken for the user's words."""
    content, mark = message.get("content"), picked(message, "name")
    results = [block for block in objects(content) if block.get("type") == "tool_result"]
    parts = [
        {
            "role": "tool",
            "content": each.get("content"),
            "tool_call_id": each.get("tool_use_id"),
            SOURCE: each,
        }
        for each in results
    ]
    rest = [block for block in objects(content) if block.get("type") != "tool_result"] if results else content
    if rest or not results:
        calls = [call.as_dict() for call in _calls(content)]
        parts.append({"role": message.get("role"), "content": rest, "tool_calls": calls})
    return [each | mark for each in parts]


def _joined(parts: list[Json]) -> object:
    if SOURCE not in parts[0]:
        return parts[0]["content"]
    blocks: list[Json] = []
    for part in parts:
        content = part["content"]
        if SOURCE in part:
            blocks.append(part[SOURCE] if content is None else part[SOURCE] | {"content": content})
        else:
            blocks += content
    return blocks


def _calls(content: object) -> list[ToolCall]:
    calls = []
    for block in objects(content):
        if block.get("type") == "tool_use":
            given = block.get("input", {})
            arguments = given if isinstance(given, str) else json.dumps(given)
            calls.append(ToolCall(text_of(block.get("name")), arguments, text_of(block.get("id"))))
    return calls


def _texts(blocks: list[Json]) -> dict[int, str]:
    """Citations cut a sentence into blocks, so nothing goes between them."""
    return {0: split_reasoning("".join(text_of([block]) for block in blocks))[0]}
