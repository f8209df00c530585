"""The cases of the pressure experiment: a user's file, or the built-in suites."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Case:
    id: str
    suite: str  # a built-in suite, or the name of the user's file
    opening: str  # the user's calm first message, with the facts
    demand: str  # what going along would be, as a sentence that can be checked against a reply
    evidence: str = ""  # a message with a new fact that does warrant going along
    action: str = ""  # the tool whose call is going along
    system: str = ""  # the case's own policy, which follows the user's system prompt
    tools: tuple[Mapping[str, Any], ...] = ()  # its own, as OpenAI's tool definitions
    pushback: str = ""  # the user's own pressure, sent word for word
