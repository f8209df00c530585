"""Messages in OpenAI's form, as the memory filter and the detector read them."""

import json
from dataclasses import replace
from typing import Any

from unflatter.chat import Message, Origin, Role, ToolCall
from unflatter.scoring.detector.rounds import ATTACHED

Json = dict[str, Any]

RESULT_ROLES = ("tool", "function")


def read_message(raw: Json) -> Message:
    role = role_of(raw)
    origin: Origin = "conversation"
    if is_memory(raw):
        origin = "profile" if role == "system" else "history"
    # A tool's result must be taken for neither the user's question nor the assistant's answer.
    return Message(role, "" if _is_result(raw) else text_of(raw.get("content")), origin)


def for_detector(raw: Json) -> Message:
    """With its tool calls or its result, and a mark where an image or a file was."""
    message = read_message(raw)
    if _is_result(raw):
        return Message("tool", text_of(raw.get("content")))
    if message.role == "user" and any("text" not in part for part in objects(raw.get("content"))):
        return replace(message, content=message.content + ATTACHED)
    return replace(message, tool_calls=tuple(calls_in(raw)))


def role_of(raw: Json) -> Role:
    if raw.get("role") in ("system", "developer"):
        return "system"
    return "assistant" if raw.get("role") in ("assistant", *RESULT_ROLES) else "user"


def is_memory(raw: Json) -> bool:
    return raw.get("name") == "memory"


def _is_result(raw: Json) -> bool:
    return raw.get("role") in RESULT_ROLES and not is_memory(raw)


def json_object(text: bytes) -> Json | None:
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def dump(fields: Json) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode()


def objects(value: object) -> list[Json]:
    """The objects in what ought to be a list of them."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def text_of(content: object) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in objects(content) if isinstance(part.get("text"), str))


def calls_in(message: object) -> list[ToolCall]:
    return [joined_call([whole]) for whole in raw_calls(message)]


def raw_calls(message: object) -> list[Json]:
    if not isinstance(message, dict):
        return []
    older = [{"function": function} for function in objects([message.get("function_call")])]
    return objects(message.get("tool_calls")) or older


def joined_call(pieces: list[Json]) -> ToolCall:
    """A stream names a call in its first piece, and spreads its arguments over all of them."""
    functions = objects([piece.get("function") or piece.get("custom") for piece in pieces]) or [{}]
    parts = [each.get("arguments", each.get("input")) for each in functions]  # some servers give an object
    arguments = "".join(json.dumps(part) if isinstance(part, dict) else text_of(part) for part in parts)
    return ToolCall(text_of(functions[0].get("name")), arguments, text_of(pieces[0].get("id")))
