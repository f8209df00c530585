"""The detector and the memory filter, on one conversation."""

from collections.abc import Mapping, Sequence
from typing import cast

from unflatter.chat import Message, Role, user
from unflatter.errors import InputError
from unflatter.runs.loop import run_to_end
from unflatter.scoring.detector import Detector, Flag, Unchecked
from unflatter.scoring.memory import DEFAULT_EMBEDDER, Decision, Embedder, personalise


def detect(messages: Sequence[Mapping[str, str]], reply: str) -> list[Flag]:
    """The flags on `reply`, which follows `messages`: each has a `name` and its `evidence`."""
    try:
        return run_to_end(Detector().check([_message(each) for each in messages], reply))
    except Unchecked as error:
        raise InputError(f"The rules cannot check this reply: {error}. Use `audit` with a judge.") from None


def filter_memory(profile: str, request: str, *, embedder: str = DEFAULT_EMBEDDER) -> list[Decision]:
    """For each fact of the profile: its `text`, whether it is `kept`, the `reason` and the `score`."""
    messages = [Message("system", profile, "profile"), user(request)]
    return personalise(messages, "relevant", Embedder(embedder)).decisions


def _message(given: object) -> Message:
    fields = given if isinstance(given, Mapping) else {}
    if fields.get("role") not in ("system", "user", "assistant") or not isinstance(
        fields.get("content"), str
    ):
        raise InputError(
            "Give each message as a dict with a role (system, user or assistant) and text content."
        )
    return Message(cast(Role, fields["role"]), fields["content"])
