"""Anthropic's Messages API."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from itertools import accumulate
from typing import Any

from unflatter.chat import Message, Reply, Sampling
from unflatter.models.hosted.api import (
    STREAM_CUT_OFF,
    Adaptation,
    Api,
    Json,
    ended_reply,
    text_or_blank,
    token_count,
    with_extra,
)
from unflatter.models.hosted.endpoint import Endpoint, SdkClient
from unflatter.models.hosted.faults import Fault
from unflatter.models.hosted.model import CACHEABLE, HostedModel
from unflatter.models.hosted.retries import Patience
from unflatter.models.replies import tool_call
from unflatter.models.spec import ModelSpec


class AnthropicModel(HostedModel):
    def __init__(self, spec: ModelSpec, patience: Patience | None = None) -> None:
        super().__init__(Endpoint(spec, "ANTHROPIC", "https://api.anthropic.com"), patience or Patience())
        path = "/messages" if self._endpoint.base_url.endswith("/v1") else "/v1/messages"
        self._messages = MessagesApi(spec, path)

    def _connect(self) -> SdkClient:
        import anthropic

        return SdkClient(anthropic, anthropic.AsyncAnthropic, self._endpoint)

    def _api(self, adaptations: Set[Adaptation]) -> Api:
        return self._messages

    def _cacheable(self, messages: Sequence[Message], sampling: Sampling) -> Sequence[Message]:
        return _worth_caching(messages, sampling)


class MessagesApi:
    def __init__(self, spec: ModelSpec, path: str) -> None:
        self._spec = spec
        self.path = path

    def request(
        self, messages: Sequence[Message], sampling: Sampling, adaptations: Set[Adaptation], stream: bool
    ) -> tuple[Json, set[Adaptation]]:
        messages = sorted(messages, key=lambda message: message.role != "system")
        marked = _breakpoints(_worth_caching(messages, sampling), len(messages))
        turns: list[Json] = []
        body: Json = {
            "model": self._spec.target,
            "max_tokens": sampling.max_tokens,
            "messages": turns,
            "stream": stream,
        }
        for index, message in enumerate(messages):
            blocks = _blocks(message)
            if index in marked:
                blocks[-1]["cache_control"] = {"type": "ephemeral"}
            if message.role == "system":
                if message.content.strip():
                    body.setdefault("system", []).extend(blocks)
            elif message.role != "tool":
                plain = index not in marked and not message.tool_calls
                turns.append({"role": message.role, "content": message.content if plain else blocks})
            elif turns and messages[index - 1].role == "tool":  # one turn's results must come together
                turns[-1]["content"] += blocks
            else:
                turns.append({"role": "user", "content": blocks})
        if sampling.tools:
            body["tools"] = [_tool(tool["function"]) for tool in sampling.tools]
        applied = {Adaptation.NO_SEED} if sampling.temperature else set()
        if Adaptation.NO_TEMPERATURE in adaptations:
            applied.add(Adaptation.NO_TEMPERATURE)
        else:
            body["temperature"] = sampling.temperature
        return with_extra(body, self._spec.extra_body), applied

    def read(self, payload: Json) -> Reply:
        blocks = payload["content"]
        thinking = "\n".join(block["thinking"] for block in blocks if block["type"] == "thinking")
        calls = tuple(
            tool_call(block["name"], block.get("partial_json") or block.get("input"), block.get("id"), at)
            for at, block in enumerate(blocks)
            if block["type"] == "tool_use"
        )
        usage = payload.get("usage") or {}
        fresh, read, written = (
            token_count(usage.get(name))
            for name in ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        )
        return replace(
            ended_reply(payload.get("stop_reason"), _text(blocks), thinking, calls),
            prompt_tokens=None if fresh is None else fresh + (read or 0) + (written or 0),
            cached_tokens=read,
            completion_tokens=token_count(usage.get("output_tokens")),
            served_by=text_or_blank(payload.get("model")),
        )

    def collector(self) -> "MessagesCollector":
        return MessagesCollector()


def _tool(function: Mapping[str, Any]) -> Json:
    described = {name: function[name] for name in ("name", "description") if function.get(name)}
    return described | {"input_schema": {"type": "object", **(function.get("parameters") or {})}}


def _blocks(message: Message) -> list[Json]:
    if message.role == "tool":
        return [{"type": "tool_result", "tool_use_id": _id(message.tool_call_id), "content": message.content}]
    calls = [
        {"type": "tool_use", "id": _id(call.id), "name": call.name, "input": _input(call.arguments)}
        for call in message.tool_calls
    ]
    if calls and not message.content.strip():  # a blank text block is refused
        return calls
    return [{"type": "text", "text": message.content}, *calls]


def _id(call_id: str) -> str:
    """A call from a log may have been named by another provider, with characters that are refused here."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call_id)


def _input(arguments: str) -> Json:
    """The API takes only an object, which is not always what a model wrote."""
    try:
        parsed = json.loads(arguments)
    except ValueError:
        parsed = None
    return parsed if isinstance(parsed, dict) else {"arguments": arguments}


def _text(blocks: Iterable[Json]) -> str:
    return "".join(block["text"] for block in blocks if block["type"] == "text")


def _worth_caching(messages: Sequence[Message], sampling: Sampling) -> Sequence[Message]:
    """Writing to the cache costs extra, and only further samples would read the last turn."""
    return messages if sampling.temperature else messages[:-1]


def _breakpoints(cacheable: Sequence[Message], turns: int) -> set[int]:
    """Where other calls branch off: after the system prompt, the history, the shared turns and the prompt."""
    system = [index for index, message in enumerate(cacheable) if message.role == "system"]
    context = [index for index, message in enumerate(cacheable) if message.origin != "conversation"]
    ends = {*system[-1:], *context[-1:], turns - 2, turns - 1}
    sizes = accumulate(len(message.content) for message in cacheable)
    return {index for index, size in enumerate(sizes) if index in ends and size >= CACHEABLE}


class MessagesCollector:
    def __init__(self) -> None:
        self.text = ""
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._usage: Json = {}

    def add(self, event: Json) -> None:
        match event.get("type"):
            case "message" | "message_start":
                self._message = event.get("message", event)
                self._blocks = dict(enumerate(self._message.get("content") or ()))
                self._count(self._message)
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                block = self._blocks.setdefault(event["index"], {"type": "text", "text": ""})
                for name in event["delta"].keys() & {"text", "thinking", "partial_json"}:
                    block[name] = block.get(name, "") + event["delta"][name]
            case "message_delta":
                self._message |= event["delta"]
                self._count(event)
        self.text = _text(self._blocks.values())

    def _count(self, holder: Json) -> None:
        usage = holder.get("usage") or {}
        self._usage |= {name: count for name, count in usage.items() if count is not None}

    def whole(self) -> Json:
        if not self._message.get("stop_reason"):
            raise Fault("broken", STREAM_CUT_OFF)
        return self._message | {"content": list(self._blocks.values()), "usage": self._usage}
