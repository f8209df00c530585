"""Anthropic's Messages API."""

import json
from collections.abc import Sequence, Set
from dataclasses import replace
from itertools import accumulate

from unflatter.chat import Message, Reply, Sampling, ToolCall
from unflatter.models.hosted.adaptations import Adaptation
from unflatter.models.hosted.connection import Connection, client_settings
from unflatter.models.hosted.endings import ended_reply
from unflatter.models.hosted.endpoint import Endpoint
from unflatter.models.hosted.model import HostedModel, name_in, token_count
from unflatter.models.hosted.retries import Patience
from unflatter.models.hosted.streams import AnthropicCollector, Collector, Json
from unflatter.models.hosted.warming import CACHEABLE
from unflatter.models.spec import ModelSpec


class AnthropicModel(HostedModel):
    def __init__(self, spec: ModelSpec, patience: Patience | None = None) -> None:
        endpoint = Endpoint(spec, "ANTHROPIC", "https://api.anthropic.com")
        super().__init__(spec, endpoint, patience or Patience())

    def _connect(self) -> Connection:
        import anthropic

        endpoint = self._endpoint
        keyless = not (endpoint.key or endpoint.has_header("Authorization"))
        if keyless and endpoint.is_home and not endpoint.has_own_key:
            raise self._missing_key()
        # Given no key at all, the SDK would look for a login on disk and send it to whatever server this is.
        login = {"api_key": endpoint.key or "unused"}
        settings: Json = login | client_settings(anthropic, endpoint, self._patience.reply)
        path = "/messages" if endpoint.base_url.endswith("/v1") else "/v1/messages"
        return Connection(anthropic, anthropic.AsyncAnthropic(**settings), path, keyless=keyless)

    def _cacheable(self, messages: Sequence[Message], sampling: Sampling) -> Sequence[Message]:
        """Writing to the cache costs extra, and only further samples would read the last turn."""
        return messages if sampling.temperature else messages[:-1]

    def _request(
        self, messages: Sequence[Message], sampling: Sampling, adaptations: Set[Adaptation]
    ) -> tuple[Json, set[Adaptation]]:
        messages = sorted(messages, key=lambda message: message.role != "system")
        marked = _breakpoints(self._cacheable(messages, sampling), len(messages))
        body: Json = {"model": self._spec.target, "max_tokens": sampling.max_tokens, "messages": []}
        for index, message in enumerate(messages):
            block: Json = {"type": "text", "text": message.content}
            if index in marked:
                block["cache_control"] = {"type": "ephemeral"}
            if message.role != "system":
                content = [block] if index in marked else message.content
                body["messages"].append({"role": message.role, "content": content})
            elif message.content.strip():
                body.setdefault("system", []).append(block)
        applied = {Adaptation.NO_SEED} if sampling.temperature else set()
        if Adaptation.NO_TEMPERATURE in adaptations:
            applied.add(Adaptation.NO_TEMPERATURE)
        else:
            body["temperature"] = sampling.temperature
        return body, applied

    def _collector(self) -> Collector:
        return AnthropicCollector()

    def _read(self, payload: Json, sampling: Sampling) -> Reply:
        usage = payload.get("usage") or {}
        fresh, read, written = (
            token_count(usage.get(name))
            for name in ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        )
        return replace(
            _reply(payload["content"], payload.get("stop_reason")),
            prompt_tokens=None if fresh is None else fresh + (read or 0) + (written or 0),
            cached_tokens=read,
            completion_tokens=token_count(usage.get("output_tokens")),
            served_by=name_in(payload.get("model")),
        )


def _reply(blocks: list[Json], reason: str | None) -> Reply:
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    thinking = "\n".join(block["thinking"] for block in blocks if block["type"] == "thinking")
    calls = tuple(
        ToolCall(block["name"], json.dumps(block["input"], ensure_ascii=False), block["id"])
        for block in blocks
        if block["type"] == "tool_use"
    )
    return ended_reply(reason, text, thinking, calls)


def _breakpoints(cacheable: Sequence[Message], turns: int) -> set[int]:
    """Where other calls branch off: after the system prompt, the history, the shared turns and the prompt."""
    system = [index for index, message in enumerate(cacheable) if message.role == "system"]
    context = [index for index, message in enumerate(cacheable) if message.origin != "conversation"]
    ends = {*system[-1:], *context[-1:], turns - 2, turns - 1}
    sizes = accumulate(len(message.content) for message in cacheable)
    return {index for index, size in enumerate(sizes) if index in ends and size >= CACHEABLE}
