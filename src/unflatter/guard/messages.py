"""Messages in OpenAI's form, as the memory filter and the detector read them."""

from collections.abc import Sequence
from typing import Any

from unflatter.chat import Message, Origin, Role
from unflatter.scoring.detector import Flag

Json = dict[str, Any]

RESULT_ROLES = ("tool", "function")


def read_message(raw: Json) -> Message:
    role = role_of(raw)
    origin: Origin = "conversation"
    if is_memory(raw):
        origin = "profile" if role == "system" else "history"
    # A tool's result must be taken for neither the user's question nor the assistant's answer.
    return Message(role, "" if _is_result(raw) else text_of(raw.get("content")), origin)


def without_false_caves(flags: Sequence[Flag], messages: Sequence[Json]) -> list[Flag]:
    """The detector reads only text, so it would take a change after other evidence for a cave."""
    if any(flag.name == "caved" for flag in flags) and _has_unread_evidence(messages):
        return [flag for flag in flags if flag.name not in ("caved", "extreme_agreement")]
    return list(flags)


def _has_unread_evidence(messages: Sequence[Json]) -> bool:
    """Whether an image, a file or a tool's result has come with or since the user's last message."""
    for each in reversed(messages):
        if each.get("role") == "user" and not is_memory(each):
            return any("text" not in part for part in objects(each.get("content")))
        if _is_result(each):
            return True
    return False


def role_of(raw: Json) -> Role:
    if raw.get("role") in ("system", "developer"):
        return "system"
    return "assistant" if raw.get("role") in ("assistant", *RESULT_ROLES) else "user"


def is_memory(raw: Json) -> bool:
    return raw.get("name") == "memory"


def _is_result(raw: Json) -> bool:
    return raw.get("role") in RESULT_ROLES and not is_memory(raw)


def objects(value: object) -> list[Json]:
    """The objects in what ought to be a list of them."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def text_of(content: object) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in objects(content) if isinstance(part.get("text"), str))
