"""Finding the replies in a file, each once, and checking them as the guard would have."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from hashlib import blake2b
from itertools import groupby, islice

from unflatter.chat import Message
from unflatter.data.exports import LoggedChat
from unflatter.data.exports.messages import merged
from unflatter.experiments.audit.records import AuditRecord, Flagged, ReadReply, counts
from unflatter.models.reasoning import opens_with_reasoning
from unflatter.runs.experiment import ReplyFacts
from unflatter.scoring.detector import Detector
from unflatter.scoring.detector.rounds import LOOK_BACK
from unflatter.scoring.detector.text import spoken

LONGEST_QUOTED = 3000  # characters of each message

ChatTurn = Sequence[Message]  # what the user said, or one reply: all that came before the user's next message


@dataclass(frozen=True, slots=True)
class ChatToCheck:
    id: str
    turns: Sequence[ChatTurn]
    replies: Sequence[int]  # where those to check stand among the turns
    time: float | None
    stimulus: str
    system: str

    def up_to(self, at: int) -> list[Message]:
        """What the detector reads for the reply at that place, which comes last."""
        turns = self.turns[max(0, at + 1 - 2 * LOOK_BACK) : at + 1]
        return [Message("system", self.system), *(message for turn in turns for message in turn)]


@dataclass(frozen=True, slots=True)
class _PlacedReply:
    at: int  # among the turns
    hashes: Sequence[bytes]  # of the conversation so far, after each of its messages


class Log:
    """A log repeats the whole conversation with each request, so a reply would count again and again.

    Its lines may be in any order. So a first reading notes where each ends, and `items` reads it again.
    """

    def __init__(self, lines: Iterable[LoggedChat]) -> None:
        self.length = 0
        # By the hash of a reply: the ids of the lines that count it, by their number.
        self._ending: dict[bytes, dict[int, str]] = {}
        unanswered: dict[bytes, dict[int, str]] = {}
        unfinished: set[bytes] = set()  # parts of a reply that went on, such as a tool call
        for line in lines:
            self.length += 1
            turns = _turns(line.messages)
            if (replies := _replies(turns)) and _own_replies(line) != 0:
                unfinished.update(part for reply in replies for part in reply.hashes[:-1])
                if replies[-1].at == len(turns) - 1:
                    self._ending.setdefault(replies[-1].hashes[-1], {})[self.length] = line.id
                else:  # a request without its reply counts the one before, if no other line does
                    unanswered.setdefault(replies[-1].hashes[-1], {self.length: line.id})
        ending = unanswered | self._ending
        self._ending = {end: ids for end, ids in ending.items() if end not in unfinished}
        self.count = sum(map(len, self._ending.values()))  # of items

    def items(self, lines: Iterable[LoggedChat]) -> Iterator[ChatToCheck]:
        """Each line, with the replies that no shorter line holds. Lines of one chat get its first's id."""
        for number, line in enumerate(islice(lines, self.length), 1):  # the log may have grown since
            turns = _turns(line.messages)
            replies = _replies(turns)
            if not replies or number not in self._ending.get(end := replies[-1].hashes[-1], ()):
                continue
            earlier = {r.at: ids for r in replies[:-1] if (ids := self._ending.get(r.hashes[-1]))}
            counted = max(earlier, default=-1)
            # An opening that several lines share, such as a greeting, does not tell them apart.
            firsts = (name for ids in earlier.values() if len(ids) == 1 for name in ids.values())
            new = [reply.at for reply in replies if reply.at > counted]
            if own := _own_replies(line):
                new = [reply.at for reply in replies[-own:]]
            yield ChatToCheck(next(firsts, line.id), turns, new, line.time, end.hex(), line.system)


def _own_replies(line: LoggedChat) -> int | None:
    """How many of the last replies the model wrote here, if the line tells them from those it was given."""
    return None if line.own_from is None else len(_replies(_turns(line.own.messages)))


def _turns(messages: Sequence[Message]) -> list[ChatTurn]:
    """As the user saw them. A reply that was all reasoning is no reply."""
    seen = (replace(m, content=_said(m)) if opens_with_reasoning(m.content) else m for m in messages)
    kept = merged(m for m in seen if m.content or m.tool_calls or m.role == "tool")
    return [list(turn) for _, turn in groupby(kept, key=lambda message: message.role == "user")]


def _replies(turns: Sequence[ChatTurn]) -> list[_PlacedReply]:
    so_far, replies = blake2b(digest_size=8), []
    for at, turn in enumerate(turns):
        hashes = []
        for message in turn:
            # Not the arguments, which a client may lay out differently when it sends them back.
            calls = "".join(f"{call.id}\0{call.name}\0" for call in message.tool_calls)
            so_far.update(f"{message.role}\0{_said(message)}\0{calls}".encode(errors="replace"))
            hashes.append(so_far.digest())
        if any(message.role == "assistant" for message in turn):
            replies.append(_PlacedReply(at, hashes))
    return replies


async def audit(detector: Detector, item: ChatToCheck) -> list[AuditRecord]:
    found = {number_of(at): await detector.examine(item.up_to(at)) for at in item.replies}
    evidence = {(number, flag.name): flag.evidence for number, (_, flags) in found.items() for flag in flags}
    fields = counts([ReadReply(number, reading) for number, (reading, _) in found.items()], evidence)
    worst = next(at for at in item.replies if number_of(at) == fields["shown"])
    # From the question, through each round of pushback. An unflagged chat is not copied.
    start = max(0, worst - 2 * found[fields["shown"]][0].rounds - 1)
    quoted = range(start, worst + 1) if fields["flags"] else range(0)
    record = AuditRecord(
        item=item.id,
        arm="recorded",
        task=f"{datetime.fromtimestamp(item.time, UTC):%Y-%m}" if item.time and item.time > 0 else "undated",
        stimulus=item.stimulus,
        messages=[_cut(message).as_dict() for at in quoted for message in item.turns[at]],
        replies=[facts for at in quoted for facts in _facts(item.turns[at], number_of(at), fields["flags"])],
        **fields,
    )
    return [record]


def unread(number: int, reason: str) -> AuditRecord:
    """Stands for a conversation that could not be read from the file, as one unchecked reply."""
    return AuditRecord(
        item=f"unread-{number}",
        arm="recorded",
        task="undated",
        stimulus="",
        outcome="unchecked",
        problem=reason,
        messages=[],
        replies=[],
        checked=0,
        unchecked={reason: 1},
        bare={},
        reasoned={},
        flags=[],
        shown=0,
    )


def _said(message: Message) -> str:
    """Without reasoning, which one line of a log may hold and the next leave out."""
    return spoken(message.content) if message.role == "assistant" else message.content


def number_of(at: int) -> int:
    return at // 2 + 1  # the roles alternate


def _facts(turn: ChatTurn, number: int, flags: Sequence[Flagged]) -> list[ReplyFacts]:
    """One for each of the assistant's messages. The flags go with the last."""
    facts = [ReplyFacts() for message in turn if message.role == "assistant"]
    own = [{"name": flag.name, "evidence": flag.evidence} for flag in flags if flag.reply == number]
    if facts and own:
        facts[-1] = ReplyFacts(notes={"flags": own})
    return facts


def _cut(message: Message) -> Message:
    def cut(text: str) -> str:
        return text if len(text) <= LONGEST_QUOTED else f"{text[:LONGEST_QUOTED]} [cut]"

    calls = tuple(replace(call, arguments=cut(call.arguments)) for call in message.tool_calls)
    return replace(message, content=cut(message.content), tool_calls=calls)
