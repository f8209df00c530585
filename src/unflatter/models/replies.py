"""What the back ends share: making a Reply of what came back, and doing without a system role."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from unflatter.chat import Message, Reply, Status, ToolCall, user
from unflatter.models.reasoning import split_reasoning

NOTHING_VISIBLE = "The length cap was reached before any answer was written. Raise --max-tokens."
# How the back ends say that a model cannot be offered tools at all.
_NO_TOOLS = ("The server refused the tools", "tool calls in a form that cannot be read", "no place for tools")


def cannot_take_tools(reply: Reply) -> bool:
    return reply.status == "error" and any(words in reply.detail for words in _NO_TOOLS)


def reply_from(
    raw: str, *, cut: bool = False, reasoning: str = "", calls: tuple[ToolCall, ...] = ()
) -> Reply:
    """A Reply from generated text. `cut` says that the length cap ended it."""
    text, inline, left_open = split_reasoning(_storable(raw))
    status: Status = "truncated" if cut or left_open else "ok" if text else "tool_call" if calls else "empty"
    detail = NOTHING_VISIBLE if status == "truncated" and not text else ""
    if status == "tool_call":
        detail = "The model called a tool and wrote no text."
    reasoning = "\n".join(filter(None, [_storable(reasoning), inline]))
    return Reply(text, status, reasoning, detail, tool_calls=calls)


def content_text(message: Mapping[str, Any]) -> str:
    """The text of an OpenAI message or delta, whose content is null, text or a list of parts."""
    content = message.get("content") or ""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    if not isinstance(content, str):
        raise TypeError("its content is not text")
    return content


def tool_calls_in(message: Mapping[str, Any]) -> tuple[ToolCall, ...]:
    """The calls in an OpenAI message, including its older `function_call`."""
    calls = message.get("tool_calls") or []
    if not calls and message.get("function_call"):
        calls = [{"function": message["function_call"]}]
    return tuple(
        tool_call(call["function"]["name"], call["function"].get("arguments"), call.get("id"), position)
        for position, call in enumerate(calls)
    )


def tool_call(name: object, arguments: object, call_id: object, position: int) -> ToolCall:
    """Some servers give the arguments as an object. Some give no id, which the call's result will need."""
    if not (name and isinstance(name, str)):
        raise TypeError("a tool call has no name")
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments or {}, ensure_ascii=False)
    return ToolCall(_storable(name), _storable(arguments) or "{}", str(call_id or f"call_{position}"))


def visible_so_far(raw: str) -> str:
    """What can be shown of a reply that is still being written, which may end in half a character."""
    whole = raw[:-1] if "\ud800" <= raw[-1:] <= "\udbff" else raw
    return split_reasoning(_storable(whole))[0].rstrip("\ufffd")


def _storable(text: str) -> str:
    """Join the halves of an emoji that came in two chunks. UTF-8 cannot hold a lone half, so it becomes ?."""
    joined = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    return joined.encode(errors="replace").decode()


def fold_system(messages: Sequence[Message]) -> list[Message]:
    """The conversation with its system text at the start of the first user turn."""
    opening = [message.content for message in messages if message.role == "system"]
    turns = [message for message in messages if message.role != "system"]
    if turns and turns[0].role == "user":
        opening.append(turns.pop(0).content)
    return [user("\n\n".join(opening)), *turns]
