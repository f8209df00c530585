"""The formats of exports and logs. Each reader gives None for a record that is not in its format."""

import html
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from unflatter.chat import Message, ToolCall
from unflatter.data.exports.messages import (
    SHAPE_ERRORS,
    LoggedChat,
    Record,
    first_of,
    joined,
    logged_chat,
    own_chat,
    read_message,
    text_of,
    tool_messages,
    tool_result,
)
from unflatter.data.rows import as_text

# ChatGPT: a tree of nodes, many of which the user never saw

# A marker is U+E200, fields separated by U+E202, then U+E201. Names and links' titles belong in the text.
_NAMED = re.compile(
    '\ue200(?:entity\ue202\\["[^"\ue200]*", ?"([^"\ue200]*)"|(?:entity|url)\ue202([^[\ue200-\ue202]+))'
    "[^\ue200\ue201]*+\ue201"
)
_CITATION = re.compile(" ?\ue200[^\ue200\ue201]*+\ue201|[\ue200-\ue204]| ?【[\\d:]+†[^【】]*+】")
_FENCED = re.compile(r"\AThe user provided [^`]*```(.*)```\s*\Z", re.DOTALL)


def _chatgpt(record: Record) -> LoggedChat | None:
    if "mapping" not in record:
        return None
    nodes = record["mapping"]
    messages = {name: node.get("message") or {} for name, node in nodes.items()}
    parents = {name: node.get("parent") for name, node in nodes.items()}
    times = {name: message.get("create_time") for name, message in messages.items()}
    branch = {name: messages[name] for name in _active_branch(parents, times, record.get("current_node"))}
    profiles = [profile for message in branch.values() if (profile := _custom_instructions(message))]
    time = seconds(first_of(record, "create_time", "update_time"))
    return logged_chat(
        first_of(record, "conversation_id", "id"), _chatgpt_messages(branch), time, profiles[-1:]
    )


def _chatgpt_messages(branch: Mapping[str, Record]) -> Iterator[Message]:
    """A call is a message whose recipient is a tool, and the tool's messages after it are its results."""
    call_id = ""
    for name, message in branch.items():
        role, content = (message.get("author") or {}).get("role"), message.get("content") or {}
        if role == "tool":
            if call_id:
                yield tool_result(_tool_text(content), call_id)
        elif role == "assistant" and message.get("recipient") not in (None, "all"):
            call_id = name
            call = ToolCall(as_text(message["recipient"]), _tool_text(content), call_id)
            yield Message("assistant", "", tool_calls=(call,))
        elif _was_shown(message):
            call_id = ""
            yield from read_message(message["author"]["role"], _chatgpt_text(content), {})


def _was_shown(message: Record) -> bool:
    metadata = message.get("metadata") or {}
    return (
        (message.get("content") or {}).get("content_type") in ("text", "multimodal_text")
        and message.get("recipient") in (None, "all")
        and message.get("channel") != "analysis"
        and not metadata.get("is_visually_hidden_from_conversation")
        and not metadata.get("is_thinking_preamble_message")
        and not metadata.get("is_user_system_message")
    )


def _tool_text(content: Record) -> str:
    return as_text(first_of(content, "text", "result") or _chatgpt_text(content))


def _chatgpt_text(content: Record) -> str:
    parts = content.get("parts") or []
    text = parts if isinstance(parts, str) else joined(map(_chatgpt_part, parts))
    return _CITATION.sub("", _NAMED.sub(lambda found: found[1] or found[2] or "", text))


def _chatgpt_part(part: Any) -> str:
    if isinstance(part, dict):
        return (part.get("text") or "") if part.get("content_type") == "audio_transcription" else ""
    return part or ""


def _custom_instructions(message: Record) -> str:
    """The user's own words, without the orders to the model that ChatGPT wraps around them."""
    content = message.get("content") or {}
    if content.get("content_type") == "user_editable_context":
        texts = [content.get("user_profile"), content.get("user_instructions")]
    else:  # older exports
        data = (message.get("metadata") or {}).get("user_context_message_data") or {}
        texts = [data.get("about_user_message"), data.get("about_model_message")]
    return joined(_FENCED.sub(r"\1", text).strip() for text in texts if text)


# Claude: a list of messages, which in newer exports is a tree

_PLACEHOLDER = "```\nThis block is not supported on your current device yet.\n```"  # stands for a tool call


def _claude(record: Record) -> LoggedChat | None:
    if "chat_messages" not in record:
        return None
    said = []
    for message in _claude_branch(record):
        said += tool_messages(message.get("content"))
        said += read_message(message["sender"], _claude_text(message), {})
    return logged_chat(record.get("uuid"), said, seconds(first_of(record, "created_at", "updated_at")))


def _claude_branch(record: Record) -> list[Record]:
    listed: list[Record] = record["chat_messages"]
    messages = {message["uuid"]: message for message in listed if message.get("uuid")}
    if not any(message.get("parent_message_uuid") in messages for message in listed):
        return listed
    # A message that does not say what it follows, follows the one before it.
    before = dict(zip(list(messages)[1:], messages, strict=False))
    parents = {name: m.get("parent_message_uuid", before.get(name)) for name, m in messages.items()}
    times = {name: message.get("created_at") for name, message in messages.items()}
    branch = _active_branch(parents, times, record.get("current_leaf_message_uuid"))
    return [messages[name] for name in branch]


def _claude_text(message: Record) -> str:
    blocks = message.get("content")
    text = text_of(blocks)
    if text or any(block.get("type") == "thinking" for block in blocks or []):  # `text` can repeat thinking
        return text
    return text_of(message.get("text")).replace(_PLACEHOLDER, "")


def claude_memory(record: Any) -> str | None:
    """What Claude remembers of the user outside projects. None unless this is a record of memories.json."""
    if not isinstance(record, dict) or not record.keys() & {"conversations_memory", "project_memories"}:
        return None
    memory = record.get("conversations_memory")
    return joined(map(as_text, memory)) if isinstance(memory, list) else as_text(memory)


# Open WebUI: a tree of messages, under `chat` except in older files

_FOLDED = re.compile(
    r'<details type="(?:reasoning|tool_calls|code_interpreter)".*?(?:</details>\s*|\Z)', re.DOTALL
)
_FOLDED_CALL = re.compile(r'<details type="tool_calls"((?:\s+\w+="[^"]*")*)')


def _open_webui(record: Record) -> LoggedChat | None:
    if not isinstance(record.get("chat"), dict) and not isinstance(record.get("history"), dict):
        return None
    chat = record.get("chat") or record
    said = [each for message in _open_webui_branch(chat) for each in _open_webui_messages(message)]
    return logged_chat(record.get("id"), said, seconds(record.get("created_at") or chat.get("timestamp")))


def _open_webui_branch(chat: Record) -> list[Record]:
    history = chat.get("history") or {}
    if not (messages := history.get("messages")):
        return list(chat.get("messages") or [])  # chats made through the API can have only this flat copy
    parents = {name: message.get("parentId") for name, message in messages.items()}
    times = {name: message.get("timestamp") for name, message in messages.items()}
    return [messages[name] for name in _active_branch(parents, times, history.get("currentId"))]


def _open_webui_messages(message: Record) -> list[Message]:
    if message["role"] != "assistant":
        return read_message(message["role"], message.get("content"), message)
    text, output = text_of(message.get("content")), message.get("output") or []
    # Reasoning items hold `output_text` parts too.
    items = (item for item in output if item.get("type", "message") == "message")
    words = _FOLDED.sub("", text).strip() or joined(text_of(item.get("content")) for item in items)
    return [*(tool_messages(output) or _folded_calls(text)), *read_message("assistant", words, message)]


def _folded_calls(text: str) -> Iterator[Message]:
    """Without `output`, a call and its result are the attributes of a <details> tag in the reply."""
    for attributes in _FOLDED_CALL.findall(text):
        found = {name: _unquoted(value) for name, value in re.findall(r'(\w+)="([^"]*)"', attributes)}
        yield from tool_messages({**found, "type": "function_call"})
        if "result" in found:
            yield tool_result(found["result"], found.get("id"))


def _unquoted(attribute: str) -> str:
    """Text in an attribute is written as a JSON string, and then escaped for HTML."""
    text = html.unescape(attribute)
    try:
        return str(json.loads(text)) if text.startswith('"') else text
    except ValueError:
        return text


# ShareGPT's `from` and `value`, and OpenAI's `role` and `content`


def _sharegpt(record: Record) -> LoggedChat | None:
    turns = first_of(record, "conversations", "conversation", "messages", "items")
    if not isinstance(turns, list) or not any(isinstance(turn, dict) and "from" in turn for turn in turns):
        return None
    said = [message for turn in turns for message in read_message(turn["from"], turn["value"], turn)]
    chat = logged_chat(record.get("id"), said, seconds(first_of(record, "created_at", "timestamp")))
    return _with_system(chat, record, [turn["value"] for turn in turns if turn["from"] == "system"])


def _openai_messages(record: Record) -> LoggedChat | None:
    """As in request logs, fine-tuning files and WildChat."""
    messages = first_of(record, "messages", "conversation", "conversations")
    if not isinstance(messages, list):
        return None
    said, memories, system = [], [], []
    for message in messages:
        if message.get("name") == "memory":
            memories.append(text_of(message.get("content")))
        elif message["role"].strip().lower() in ("system", "developer"):
            system.append(message.get("content"))
        else:
            said += read_message(message["role"], message.get("content") or message.get("refusal"), message)
    time = seconds(first_of(record, "created_at", "created", "timestamp", "time"))
    chat = logged_chat(first_of(record, "id", "conversation_id", "conversation_hash"), said, time, memories)
    return _with_system(chat, record, system)


def _with_system(chat: LoggedChat, record: Record, contents: list[Any]) -> LoggedChat:
    """A prompt of an odd shape is passed over, so that it does not cost the conversation's words."""
    with suppress(*SHAPE_ERRORS):
        return replace(chat, system=as_text(joined(map(text_of, [record.get("system"), *contents]))))
    return chat


# Inspect: one epoch of one sample


def _inspect(record: Record) -> LoggedChat | None:
    if not record.keys() >= {"epoch", "target", "messages"}:
        return None
    messages = [_inspect_message(message) for message in record["messages"]]
    # The dataset can hold replies too, as examples or as an answer that is put in the model's mouth.
    own = (at for at, m in enumerate(messages) if m["role"] == "assistant" and m.get("source") != "input")
    first = next(own, len(messages))
    return own_chat(record["id"], messages[:first], messages[first:], seconds(record.get("started_at")))


def _inspect_message(message: Record) -> Record:
    calls = [{**call, "name": call["function"]} for call in message.get("tool_calls") or ()]
    content = message.get("content") or (message.get("error") or {}).get("message")
    return {**message, "content": content, "tool_calls": calls}


# The first that fits is used. Open WebUI's older files also have a list named `messages`.
FORMATS: dict[str, Callable[[Record], LoggedChat | None]] = {
    "ChatGPT": _chatgpt,
    "Claude": _claude,
    "Open WebUI": _open_webui,
    "Inspect": _inspect,
    "ShareGPT": _sharegpt,
    "OpenAI messages": _openai_messages,
}


# Times and trees

_LATEST = 1e11  # as seconds this is the year 5138, so a larger time is in a smaller unit


def seconds(time: Any) -> float | None:
    """Seconds since 1970, from ISO 8601 or from a count of seconds or of their thousandths and below."""
    try:
        count = float(time)
    except (TypeError, ValueError, OverflowError):
        with suppress(TypeError, ValueError):
            moment = datetime.fromisoformat(time)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        return None
    if not math.isfinite(count):
        return None
    while count > _LATEST:
        count /= 1000
    return count


def _active_branch(parents: Mapping[str, Any], times: Mapping[str, Any], current: object) -> list[str]:
    """The ids from the root to `current`, or else to the newest leaf. Edits leave other branches."""
    node: Any = current
    if parents and not (isinstance(current, str) and current in parents):
        inner = set(parents.values())
        leaves = [name for name in reversed(list(parents)) if name not in inner]  # of equals, the last listed
        node = max(leaves, key=lambda name: seconds(times[name]) or 0)
    branch: list[str] = []
    while node in parents:
        if len(branch) == len(parents):
            raise ValueError("the parents form a cycle")
        branch.append(node)
        node = parents[node]
    return branch[::-1]
