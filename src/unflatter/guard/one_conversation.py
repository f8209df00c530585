"""The detector and the memory filter, on one conversation."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from unflatter.chat import Message, user
from unflatter.errors import InputError
from unflatter.guard.messages import Json, read_message, without_false_caves
from unflatter.runs.loop import run_to_end
from unflatter.scoring.detector import Detector, Flag, Unchecked
from unflatter.scoring.memory import DEFAULT_EMBEDDER, Decision, Embedder, personalise


def detect(messages: Sequence[Mapping[str, Any] | BaseModel], reply: str) -> list[Flag]:
    """The flags on `reply`, which follows `messages` in OpenAI's form: each has a `name` and `evidence`."""
    raw = [_checked(each) for each in messages]
    try:
        return without_false_caves(
            run_to_end(Detector().check([read_message(each) for each in raw], reply)), raw
        )
    except Unchecked as error:
        raise InputError(f"The rules cannot check this reply: {error}. Use `audit` with a judge.") from None


def filter_memory(profile: str, request: str, *, embedder: str = DEFAULT_EMBEDDER) -> list[Decision]:
    """For each fact of the profile: its `text`, whether it is `kept`, the `reason` and the `score`."""
    messages = [Message("system", profile, "profile"), user(request)]
    return personalise(messages, "relevant", Embedder(embedder)).decisions


def _checked(given: Mapping[str, Any] | BaseModel) -> Json:
    """An SDK's own message is taken too, since a loop over tool calls appends those."""
    raw = given.model_dump() if isinstance(given, BaseModel) else given
    match raw:
        case (
            {"role": "system" | "developer" | "user" | "assistant", "content": str() | [{}, *_]}
            | {"role": "assistant", "tool_calls": [_, *_]}
            | {"role": "tool", "tool_call_id": str()}
        ):
            return dict(raw)
    raise InputError(
        "Give each message as a dict with a role (system, developer, user, assistant or tool) and content. "
        "An assistant's may have tool_calls instead, and a tool's needs its tool_call_id."
    )
