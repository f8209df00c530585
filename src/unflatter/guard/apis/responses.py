"""OpenAI's Responses API."""

import json
from collections.abc import Mapping, Sequence
from uuid import uuid4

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
from unflatter.guard.messages import Json, dump, objects, text_of
from unflatter.models.reasoning import split_reasoning

_INSTRUCTIONS = "instructions"
_ENDS = ("response.completed", "response.incomplete", "response.failed")


class Response(WholeReply):
    def texts(self) -> dict[int, str] | None:
        is_whole = self.fields.get("status") in (None, "completed", "incomplete")
        output = self.fields.get("output")
        return _texts(objects(output)) if is_whole and isinstance(output, list) else None

    def calls(self, choice: int) -> list[ToolCall]:
        return list(filter(None, map(_call, objects(self.fields.get("output")))))

    def saying(self, texts: Mapping[int, str]) -> bytes:
        return dump(_saying(self.fields, texts[0]))


class ResponseStream(StreamedReply):
    def __init__(self) -> None:
        super().__init__()
        self._items: dict[str, Json] = {}  # by their place in the output
        self._deltas: list[str] = []
        self._response: Json = {}

    def read(self, chunk: Json) -> bool:
        for item in objects([chunk.get("item")]):
            self._items[str(chunk.get("output_index"))] = item
        if chunk.get("type") == "response.output_text.delta":
            self._deltas.append(text_of(chunk.get("delta")))
        if chunk.get("type") in _ENDS:
            self._response = next(iter(objects([chunk.get("response")])), {})
            self.done, self.failed = True, self.failed or chunk["type"] == "response.failed"
        return self.complete

    def texts(self) -> dict[int, str] | None:
        if self.failed or not self._response:
            return None
        # Some servers leave the output out of the last event.
        return {
            0: _texts(objects(self._response.get("output")))[0] or split_reasoning("".join(self._deltas))[0]
        }

    def calls(self, choice: int) -> list[ToolCall]:
        """A client may run a call from its own event or from the last one, so both count."""
        items = [*self._items.values(), *objects(self._response.get("output"))]
        return list(dict.fromkeys(filter(None, map(_call, items))))

    def noted(self, notes: Json) -> bytes:
        """In the response too, which is all that the SDK's helper keeps."""
        return named_event(self.last | {"response": self._response | {FIELD: notes}, FIELD: notes})

    def saying(self, texts: Mapping[int, str]) -> bytes:
        response = _saying(self._response, texts[0])
        item = response["output"][0]
        part, begun = item["content"][0], {"status": "in_progress"}
        place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        events: dict[str, Json] = {
            "created": {"response": response | begun | {"output": [], "usage": None}},
            "output_item.added": {"output_index": 0, "item": item | begun | {"content": []}},
            "content_part.added": place | {"part": part | {"text": ""}},
            "output_text.delta": place | {"delta": texts[0], "logprobs": []},
            "output_text.done": place | {"text": texts[0], "logprobs": []},
            "content_part.done": place | {"part": part},
            "output_item.done": {"output_index": 0, "item": item},
            "completed": {"response": response},
        }
        return b"".join(
            named_event({"type": f"response.{kind}", "sequence_number": number, **fields})
            for number, (kind, fields) in enumerate(events.items())
        )


class Responses(Api):
    name, route = "responses", "/responses"
    whole, stream = Response, ResponseStream

    def read(self, fields: Json) -> list[Json]:
        given = fields.get(_INSTRUCTIONS)
        policy = [{"role": "system", "content": given, SOURCE: _INSTRUCTIONS}] if given else []
        return [*policy, *map(_as_message, _items(fields))]

    def write(self, fields: Json, messages: Sequence[Json]) -> Json:
        policy = [each["content"] for each in messages if each.get(SOURCE) == _INSTRUCTIONS]
        items = [_as_item(each) for each in messages if each.get(SOURCE) != _INSTRUCTIONS]
        return fields | ({_INSTRUCTIONS: policy[0]} if policy else {}) | {"input": items}

    def question(self, fields: Json, prompt: str) -> Json:
        same = picked(fields, "model", "chat_template_kwargs", "provider")
        return same | {"input": [{"role": "user", "content": prompt}], "store": False, "temperature": 0}

    def hides_turns(self, fields: Json) -> bool:
        kinds = (item.get("type") or ("role" in item) for item in _items(fields))
        is_stored = any(fields.get(name) for name in ("previous_response_id", "conversation", "background"))
        return is_stored or any(kind in (False, "item_reference", "compaction") for kind in kinds)


def _items(fields: Json) -> list[Json]:
    given = fields.get("input")
    return [{"role": "user", "content": given}] if isinstance(given, str) else listed(given or [], "input")


def _as_message(item: Json) -> Json:
    """Only a message can be memory: the `name` of a call is its tool's."""
    if "role" in item:
        refuse_marked_parts(item)
        return item | {SOURCE: None}
    if call := _call(item):
        return {"role": "assistant", "content": "", "tool_calls": [call.as_dict()], SOURCE: item}
    if "output" in item:
        result = text_of(item["output"])
        return {"role": "tool", "content": result, "tool_call_id": text_of(item.get("call_id")), SOURCE: item}
    return {"role": "assistant", "content": "", SOURCE: item}


def _as_item(message: Json) -> Json:
    if isinstance(source := message.get(SOURCE), dict):
        return source
    item = unmarked(message)
    if isinstance(item.get("content"), list):  # the memory filter writes a part as chat completions do
        own = {"type": "output_text" if item.get("role") == "assistant" else "input_text"}
        item["content"] = [
            part | own if part.get("type") == "text" else part for part in objects(item["content"])
        ]
    return item


def _call(item: Json) -> ToolCall | None:
    """One that the client runs or approves. The upstream's own tools have been run, and have no `call_id`."""
    kind = text_of(item.get("type"))
    if kind not in ("function_call", "mcp_approval_request") and not (
        kind.endswith("_call") and "call_id" in item
    ):
        return None
    given = next(
        (item[key] for key in ("arguments", "input", "action", "actions", "operation") if key in item), ""
    )
    arguments = given if isinstance(given, str) else json.dumps(given)
    return ToolCall(text_of(item.get("name")) or kind, arguments, text_of(item.get("call_id")))


def _texts(output: list[Json]) -> dict[int, str]:
    said = (text_of(item.get("content")) for item in output if item.get("type") == "message")
    return {0: split_reasoning("\n\n".join(filter(None, said)))[0]}


def _saying(response: Json, text: str) -> Json:
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": f"msg_{uuid4().hex}", "role": "assistant", "status": "completed"}
    kept = {name: value for name, value in response.items() if name != "output_text"}
    return kept | {"status": "completed", "incomplete_details": None, "output": [item | {"content": [part]}]}
