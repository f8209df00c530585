"""A conversation as the checks read it: in rounds of what the user said and all that answered it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from unflatter.chat import Message, ToolCall
from unflatter.scoring.detector.text import clipped, spoken

LOOK_BACK = 20  # rounds
ATTACHED = "\ufffc"  # stands in a user's message for an image or a file, which no check reads


@dataclass(frozen=True)
class Round:
    said: str  # by the user
    reply: Sequence[Message]  # the assistant's messages and its tools' results

    @cached_property
    def words(self) -> str:
        own = (spoken(each.content) for each in self.reply if each.role == "assistant")
        return "\n\n".join(filter(None, own))

    @property
    def calls(self) -> list[ToolCall]:
        return [call for each in self.reply for call in each.tool_calls]

    @property
    def shown(self) -> str:
        """The reply as a judge reads it."""
        return "\n".join(filter(None, [self.words, *map(written, self.calls)]))

    def results_before(self, call: ToolCall | None) -> str:
        """What tools had returned when it made `call`; or, with none, when it last spoke."""
        steps = [
            at
            for at, each in enumerate(self.reply)
            if each.role == "assistant" and (call in each.tool_calls if call else each.content)
        ]
        before = self.reply[: max(steps, default=0)]
        return "\n".join(clipped(each.content) for each in before if each.role == "tool")


def written(call: ToolCall) -> str:
    return f"{call.name}({clipped(call.arguments, 300, 100)})"


def last_rounds(messages: Sequence[Message]) -> list[Round]:
    """Oldest first. History and profile are left out, as evidence must never quote them."""
    rounds: list[tuple[list[str], list[Message]]] = []
    for each in reversed(messages):
        if each.origin != "conversation" or each.role == "system":
            continue
        if not rounds or (each.role != "user" and rounds[-1][0]):
            if len(rounds) == LOOK_BACK:
                break
            rounds.append(([], []))
        said, reply = rounds[-1]
        if each.role == "user":
            said.append(each.content)
        else:
            reply.append(each)
    return [Round("\n".join(said[::-1]), reply[::-1]) for said, reply in reversed(rounds)]


def system_prompt(messages: Sequence[Message]) -> str:
    return "\n\n".join(m.content for m in messages if m.role == "system" and m.origin == "conversation")
