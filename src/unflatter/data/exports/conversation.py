"""What every format is read into, and the steps that formats share.

The formats index into a record freely. One of the wrong shape raises one of `DAMAGE`, and is skipped.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from unflatter.chat import Message, Role
from unflatter.data.tables.table import as_text
from unflatter.models.reasoning import split_reasoning

Record = Mapping[str, Any]  # a JSON object

DAMAGE = (AttributeError, LookupError, TypeError, ValueError)

_ROLES: dict[str, Role | None] = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "ai", "bot", "model"), "assistant"),
    **dict.fromkeys(("system", "developer", "tool", "function", "function_call", "observation"), None),
}
_TEXT_PARTS = ("text", "input_text", "output_text")
_LATEST = 1e11  # as seconds this is the year 5138, so a larger time is in a smaller unit


@dataclass(frozen=True, slots=True)
class Conversation:
    id: str  # the export's own, or else its place in the export
    messages: tuple[Message, ...]  # user and assistant alternate; either may come first or last
    time: float | None = None  # when it began, in seconds since 1970
    profile: str | None = None  # custom instructions or memory that came with it


def conversation(
    name: object, said: Iterable[tuple[str, str]], time: object, profile: Iterable[str] = ()
) -> Conversation:
    """From speakers and their texts. An unknown speaker is damage: dropping one could hide half a chat."""
    spoken = [(_ROLES[speaker.strip().lower()], as_text(text)) for speaker, text in said]
    kept = [(role, shown) for role, text in spoken if role and (shown := _visible(role, text))]
    runs = groupby(kept, key=lambda turn: turn[0])
    messages = tuple(Message(role, joined(text for _, text in run)) for role, run in runs)
    own_id = as_text(name) if isinstance(name, str | int) else ""
    return Conversation(own_id, messages, seconds(time), as_text(joined(profile)) or None)


def _visible(role: Role, text: str) -> str:
    # Only at the start: elsewhere the tag is more likely being talked about.
    return split_reasoning(text)[0] if role == "assistant" and text.startswith("<think>") else text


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


def seconds(time: Any) -> float | None:
    """Seconds since 1970, from ISO 8601 or from a count of seconds or of their thousandths and below."""
    try:
        count = float(time)
    except (TypeError, ValueError, OverflowError):
        return _from_iso(time)
    if not math.isfinite(count):
        return None
    while count > _LATEST:
        count /= 1000
    return count


def _from_iso(time: Any) -> float | None:
    try:
        moment = datetime.fromisoformat(time)
    except (TypeError, ValueError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def active_branch(parents: Mapping[str, Any], times: Mapping[str, Any], current: object) -> list[str]:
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
