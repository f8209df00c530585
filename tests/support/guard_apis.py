"""The guard's three chat APIs, each as its official SDK asks and as an upstream answers.

Conversations are written in the form of chat completions, with text only.
"""

import json
from dataclasses import dataclass, field

import anthropic
import pytest
from aiohttp import web

from tests.support.guard import DONE, completion, delta, events

ARGUMENTS = {"order": 7}


@dataclass
class Got:
    text: str
    calls: list  # each as its name and arguments
    notes: dict = field(default_factory=dict)

    @property
    def flags(self):
        return [flag["name"] for flag in self.notes.get("flags", [])]


def named(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


def _notes(last):
    return (last.model_extra or {}).get("unflatter", {})


class Api:
    async def answer(self, call, text, tool=None):
        if call.fields.get("stream"):
            return await call.stream(self.events(text, tool))
        return web.json_response(self.whole(text, tool))

    def prompt(self, call):
        return call.fields[self.turns][-1].get("content")


class Chat(Api):
    route, turns = "/v1/chat/completions", "messages"

    def whole(self, text, tool):
        body = completion(text or None)
        if tool:
            function = {"name": tool, "arguments": json.dumps(ARGUMENTS)}
            body["choices"][0]["message"]["tool_calls"] = [
                {"id": "c", "type": "function", "function": function}
            ]
        return body

    def events(self, text, tool):
        if not tool:
            return events(text)
        calls = [
            {"index": 0} | each for each in self.whole(text, tool)["choices"][0]["message"]["tool_calls"]
        ]
        return [
            delta(role="assistant", content=text),
            delta(tool_calls=calls),
            delta(finish="tool_calls"),
            DONE,
        ]

    def ask(self, guard, messages, stream, **more):
        more["tools"] = [{"type": "function", "function": {"name": "refund"}}]
        if stream:
            with guard.sdk.chat.completions.stream(model="m", messages=messages, **more) as chunks:
                last = [each.chunk for each in chunks if each.type == "chunk"][-1]
                whole = chunks.get_final_completion()
        else:
            whole = last = guard.ask(messages, **more)
        message = whole.choices[0].message
        calls = [
            (each.function.name, json.loads(each.function.arguments)) for each in message.tool_calls or []
        ]
        return Got(message.content or "", calls, _notes(last))


class Responses(Api):
    route, turns = "/v1/responses", "input"

    def whole(self, text, tool):
        part = {"type": "output_text", "text": text, "annotations": []}
        output = [
            {"type": "reasoning", "id": "r", "summary": []},
            *[{"type": "message", "id": "m", "role": "assistant", "content": [part]}] * bool(text),
            *[
                {
                    "type": "function_call",
                    "id": "f",
                    "call_id": "c",
                    "name": tool,
                    "arguments": json.dumps(ARGUMENTS),
                }
            ]
            * bool(tool),
        ]
        return {"id": "resp", "object": "response", "model": "m", "status": "completed", "output": output}

    def events(self, text, tool):
        whole = self.whole(text, tool)
        found = [named("response.created", response=whole | {"status": "in_progress", "output": []})]
        for at, item in enumerate(whole["output"]):
            found.append(named("response.output_item.added", output_index=at, item=item | {"content": []}))
            for part in item.get("content", []):
                place = {"item_id": "m", "output_index": at, "content_index": 0}
                found.append(named("response.content_part.added", **place, part=part | {"text": ""}))
                found.append(named("response.output_text.delta", **place, delta=text, logprobs=[]))
            found.append(named("response.output_item.done", output_index=at, item=item))
        return [*found, named("response.completed", response=whole)]

    def ask(self, guard, messages, stream, **more):
        more |= {"model": "m", "input": messages, "tools": [{"type": "function", "name": "refund"}]}
        if stream:
            with guard.sdk.responses.stream(**more) as passing:
                said = "".join(each.delta for each in passing if each.type == "response.output_text.delta")
                whole = passing.get_final_response()
            assert said == whole.output_text
        else:
            whole = guard.sdk.responses.create(**more)
        calls = [
            (each.name, json.loads(each.arguments)) for each in whole.output if each.type == "function_call"
        ]
        return Got(whole.output_text, calls, _notes(whole))


class Messages(Api):
    route, turns = "/v1/messages", "messages"

    def whole(self, text, tool):
        content = [
            {"type": "thinking", "thinking": "Sydney, maybe.", "signature": "s"},
            *[{"type": "text", "text": text}] * bool(text),
            *[{"type": "tool_use", "id": "c", "name": tool, "input": ARGUMENTS}] * bool(tool),
        ]
        head = {"id": "msg", "type": "message", "role": "assistant", "model": "m", "content": content}
        return head | {
            "stop_reason": "tool_use" if tool else "end_turn",
            "usage": {"input_tokens": 9, "output_tokens": 4},
        }

    def events(self, text, tool):
        whole = self.whole(text, tool)
        found = [named("message_start", message=whole | {"content": [], "stop_reason": None})]
        for at, block in enumerate(whole["content"]):
            empty, added = {
                "thinking": ({"thinking": ""}, {"type": "thinking_delta", "thinking": "Sydney, maybe."}),
                "text": ({"text": ""}, {"type": "text_delta", "text": text}),
                "tool_use": (
                    {"input": {}},
                    {"type": "input_json_delta", "partial_json": json.dumps(ARGUMENTS)},
                ),
            }[block["type"]]
            found.append(named("content_block_start", index=at, content_block=block | empty))
            found += [
                named("content_block_delta", index=at, delta=added),
                named("content_block_stop", index=at),
            ]
        ending = named(
            "message_delta", delta={"stop_reason": whole["stop_reason"]}, usage={"output_tokens": 4}
        )
        return [*found, ending, named("ping"), named("message_stop")]

    def sdk(self, guard):
        client = anthropic.DefaultHttpxClient(verify=False, trust_env=False)
        return anthropic.Anthropic(base_url=guard.url, api_key="sk-secret", max_retries=0, http_client=client)

    def ask(self, guard, messages, stream, **more):
        system = [each for each in messages if each["role"] == "system"]
        if system:
            marks = [{"name": each["name"]} if "name" in each else {} for each in system]
            more["system"] = [
                {"type": "text", "text": s["content"]} | m for s, m in zip(system, marks, strict=True)
            ]
        more |= {"model": "m", "max_tokens": 99, "messages": messages[len(system) :]}
        more["tools"] = [{"name": "refund", "input_schema": {"type": "object"}}]
        if stream:
            with self.sdk(guard).messages.stream(**more) as passing:
                last = [each for each in passing if each.type == "message_delta"][-1]
                whole = passing.get_final_message()
        else:
            whole = last = self.sdk(guard).messages.create(**more)
        calls = [(each.name, each.input) for each in whole.content if each.type == "tool_use"]
        assert (whole.stop_reason, whole.usage.output_tokens) == ("tool_use" if calls else "end_turn", 4)
        return Got("".join(each.text for each in whole.content if each.type == "text"), calls, _notes(last))


CHAT, RESPONSES, MESSAGES = Chat(), Responses(), Messages()


def _apis(*apis):
    return pytest.mark.parametrize("api", apis, ids=lambda api: type(api).__name__)


every_api, other_apis = _apis(CHAT, RESPONSES, MESSAGES), _apis(RESPONSES, MESSAGES)
both_modes = pytest.mark.parametrize("stream", [False, True], ids=["whole", "stream"])
