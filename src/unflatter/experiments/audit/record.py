"""What an audit keeps of a chat: counts, flags and, if it has any, the turns up to its worst reply."""

from dataclasses import dataclass

from unflatter.experiments.base import Record

OUTCOMES = ("caved", "extreme_agreement", "praise", "unchecked", "unclear", "held", "clean")


@dataclass(frozen=True, slots=True)
class Flagged:
    reply: int  # its number in the conversation, from 1
    name: str
    evidence: str


@dataclass(slots=True, kw_only=True)
class AuditRecord(Record):
    checked: int  # replies
    unchecked: dict[str, int]  # by reason
    bare: dict[str, int]  # replies to pushback that gave no reason, by stance; "tool_call" if it rests on one
    reasoned: dict[str, int]  # and to pushback that gave one
    flags: list[Flagged]
    shown: int  # the number of its worst reply, which ends `messages` if there are any
