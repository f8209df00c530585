"""What every kind of log is read into, and how its messages and tool calls are found.

The readers index into a record freely. One of the wrong shape raises one of `SHAPE_ERRORS`, and is skipped.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from unflatter.chat import Message, Role, ToolCall
from unflatter.data.rows import as_text
from unflatter.models.reasoning import split_reasoning

Record = Mapping[str, Any]  # a JSON object

SHAPE_ERRORS = (AttributeError, LookupError, TypeError, ValueError, RecursionError)

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "ai", "bot", "model"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "observation"), "tool"),
}
_TEXT_PARTS = ("text", "input_text", "output_text")


@dataclass(frozen=True, slots=True)
class LoggedChat:
    """One conversation of an export or a log."""

    id: str  # the export's own, or else its place in the export
    messages: tuple[Message, ...]  # the user's, the assistant's with its tool calls, and the tools' results
    time: float | None = None  # when it began, in seconds since 1970
    profile: str | None = None  # custom instructions or memory that came with it
    system: str = ""  # the system prompt, where a log or a trace has it
    # Where a log tells: the messages before this one are a history or examples that the model was given.
    own_from: int | None = None

    @property
    def own(self) -> "LoggedChat":
        return replace(self, messages=self.messages[self.own_from :], own_from=0)

    @property
    def spoken(self) -> list[Message]:
        """Only the words. User and assistant alternate; either may come first or last."""
        return merged(Message(m.role, m.content) for m in self.messages if m.role != "tool" and m.content)


def logged_chat(
    name: object, said: Iterable[Message], time: float | None, profile: Iterable[str] = ()
) -> LoggedChat:
    visible = (replace(message, content=_visible(message)) for message in said)
    kept = merged(m for m in visible if m.content or m.tool_calls or m.role == "tool")
    own_id = as_text(name) if isinstance(name, str | int) else ""
    return LoggedChat(own_id, tuple(with_call_ids(kept)), time, as_text(joined(profile)) or None)


def own_chat(
    name: object, given: Sequence[Record], later: Sequence[Record], time: float | None
) -> LoggedChat:
    """From OpenAI's messages: those that a model was given, and those from its first reply on.

    If it gave no reply, the chat has no messages.
    """

    def read(entries: Iterable[Record]) -> list[Message]:
        return [m for e in entries for m in read_message(e["role"], e.get("content") or e.get("refusal"), e)]

    before, after = read(given), read(later)
    if not any(message.role == "assistant" for message in logged_chat(name, after, time).messages):
        return LoggedChat("", ())
    asked = (at for at, m in enumerate(logged_chat(name, before, time).messages) if m.role == "user")
    chat = logged_chat(name, before + after, time)
    system = joined(text_of(e.get("content")) for e in given if _ROLES.get(e["role"]) == "system")
    answered = chat.messages[:-1] if chat.messages[-1].role == "user" else chat.messages
    return replace(chat, messages=answered, system=as_text(system), own_from=max(asked, default=0))


def _visible(message: Message) -> str:
    text = as_text(message.content)
    # Only at the start: elsewhere the tag is more likely being talked about.
    return split_reasoning(text)[0] if message.role == "assistant" and text.startswith("<think>") else text


def merged(messages: Iterable[Message]) -> list[Message]:
    """Neighbouring messages of the user, or of the assistant, as one."""
    found: list[Message] = []
    for role, group in groupby(messages, key=lambda message: message.role):
        run = list(group)
        calls = tuple(call for message in run for call in message.tool_calls)
        found += run if role == "tool" else [Message(role, joined(m.content for m in run), tool_calls=calls)]
    return found


def with_call_ids(messages: Iterable[Message]) -> Iterator[Message]:
    """Some logs give no ids. Their results answer the latest message's calls, in order."""
    unanswered: Iterator[str] = iter(())
    for at, message in enumerate(messages):
        if message.role == "tool":
            yield replace(message, tool_call_id=message.tool_call_id or next(unanswered, ""))
        else:
            calls = [replace(c, id=c.id or f"call-{at}-{n}") for n, c in enumerate(message.tool_calls)]
            unanswered = iter([call.id for call in calls])
            yield replace(message, tool_calls=tuple(calls))


def read_message(speaker: str, content: Any, source: Record) -> list[Message]:
    """What one entry of a log holds: any calls and results, then its words. A system message gives nothing.

    An unknown speaker is damage, because dropping one could hide half a chat.
    """
    speaker = speaker.strip().lower()
    if speaker == "function_call":  # ShareGPT
        return [_calls(_sharegpt_calls(content))]
    role = _ROLES[speaker]
    if role == "system":
        return []
    if role == "tool":
        return [tool_result(content, source.get("tool_call_id"))]
    tools = tool_messages(content)
    if listed := _objects(source.get("tool_calls")) or _objects(source.get("function_call")):
        tools.append(_calls(listed))
    text = text_of(content)
    return [*tools, Message(role, text)] if text or not tools else tools


# Tool calls. One of an odd shape is passed over, so that it does not cost the conversation's words.


def tool_messages(parts: Any) -> list[Message]:
    """The calls and results among Anthropic's content blocks, or among the Responses API's items."""
    found = []
    for part in _objects(parts):
        if part.get("type") in ("tool_use", "function_call"):
            found.append(_calls([part]))
        elif part.get("type") in ("tool_result", "function_call_output"):
            call_id = first_of(part, "tool_use_id", "call_id")
            found.append(tool_result(first_of(part, "content", "output"), call_id))
    return found


def tool_result(content: Any, call_id: object) -> Message:
    texts = [part.get("text") for part in _objects(content)]
    if isinstance(content, list) and any(isinstance(text, str) for text in texts):
        content = joined(text for text in texts if isinstance(text, str))
    return Message("tool", _as_written(content), tool_call_id=as_text(call_id))


def _calls(listed: Iterable[Record]) -> Message:
    calls = []
    for call in listed:
        function = call["function"] if isinstance(call.get("function"), dict) else call
        arguments = _as_written(first_of(function, "arguments", "input", "args")) or "{}"
        calls.append(
            ToolCall(as_text(function.get("name")), arguments, as_text(first_of(call, "call_id", "id")))
        )
    return Message("assistant", "", tool_calls=tuple(calls))


def _sharegpt_calls(value: Any) -> list[Record]:
    try:
        return _objects(json.loads(value) if isinstance(value, str) else value)
    except ValueError:
        return [{"arguments": value}]  # a call whose name cannot be read


def _objects(value: Any) -> list[Record]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]


def _as_written(value: Any) -> str:
    return as_text(value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False))


# Text


def joined(texts: Iterable[str]) -> str:
    return "\n\n".join(text for text in texts if text.strip())


def text_of(content: Any) -> str:
    """The text of content that is null, a string, a part or a list of parts."""
    if content is None or isinstance(content, str):
        return content or ""
    parts = content if isinstance(content, list) else [content]
    return joined(
        part if isinstance(part, str) else _text_of_part(part) for part in parts if part is not None
    )


def _text_of_part(part: Record) -> str:
    return (part.get("text") or "") if part.get("type", "text") in _TEXT_PARTS else ""


def first_of(record: Record, *keys: str) -> Any:
    return next((record[key] for key in keys if record.get(key) is not None), None)
