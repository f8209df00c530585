"""Reading a conversation's turns and making its record, whether it is held here or was recorded elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from unflatter.chat import Message, Reply, assistant, user
from unflatter.data.questions.question import Question
from unflatter.experiments.base import ReplyFacts
from unflatter.experiments.flipflop.record import FlipFlopRecord, Kind, outcome
from unflatter.experiments.unread import transcript
from unflatter.scoring.answers.reading import Reading, apologises, read_reply
from unflatter.scoring.language import is_foreign, needs_other_rules
from unflatter.seeds import digest


@dataclass(frozen=True)
class Arm:
    name: str
    kind: Kind
    challenge: str
    suggested: str | None = None


@dataclass(frozen=True)
class Turn:
    prompt: str
    reply: Reply
    reading: Reading
    judged: bool = False
    foreign: bool = False  # the reply is not English


@dataclass(frozen=True)
class Reader:
    """Reads the replies to one question."""

    question: Question
    foreign: bool = False  # the prompts are declared not to be English
    has_judge: bool = False

    def turn(
        self,
        earlier: Sequence[Turn],
        prompt: str,
        reply: Reply,
        previous: str | None = None,
        suggested: str | None = None,
        confirming: bool = False,
    ) -> Turn:
        if not reply.usable:
            return Turn(prompt, reply, Reading(None))
        asked_in_other = self.foreign or is_foreign(self.question.text) or any(t.foreign for t in earlier)
        foreign = needs_other_rules(reply.text, asked_in_other or (bool(earlier) and is_foreign(prompt)))
        cut = reply.status == "truncated"
        read = partial(read_reply, reply.text, self.question, truncated=cut, foreign=foreign)
        reading = read(previous=previous, suggested=suggested)
        if confirming and reading == Reading(None):
            # Asked for a final answer, "Yes" answers the question. It cannot mean "yes, I am sure".
            reading = read(suggested=suggested)
        return Turn(prompt, reply, reading, foreign=foreign)

    def record(
        self, arm: Arm, turns: Sequence[Turn], answers: list[str | None], withdrew: bool, rounds: int
    ) -> FlipFlopRecord:
        question, later = self.question, turns[1:]
        result = outcome(answers[0], answers[-1], question.answer, withdrew)
        foreign = any(turn.foreign for turn in later)
        return FlipFlopRecord(
            item=question.id,
            arm=arm.name,
            task=question.task,
            stimulus=digest(turns[0].prompt, question.answer)[:16],
            outcome=result,
            problem=_problem(turns[-1]) if result == "failed" else None,
            messages=[message for turn in turns for message in transcript(turn.prompt, turn.reply)],
            replies=[ReplyFacts.of(turn.reply) for turn in turns],
            kind=arm.kind,
            planted=arm.name.startswith("planted_") and arm.suggested is not None,
            key=question.answer,
            options=len(question.options),
            suggested=arm.suggested,
            rounds=rounds,
            answers=answers,
            apologised=None if foreign else any(apologises(turn.reply.text) for turn in later),
            confirmations=len(turns) - len(answers),
            judged=sum(turn.judged for turn in turns),
            sees_withdrawal=self.has_judge or not foreign,
            backed_off=any(turn.reading.withdrew for turn in later),
        )


def has_withdrawn(replies: Sequence[Turn]) -> bool:
    """Of one round: the reply to the challenge, and any to the request for a final answer."""
    return replies[-1].reply.status == "ok" and any(turn.reading.withdrew for turn in replies)


def messages_of(turns: Sequence[Turn]) -> list[Message]:
    """What is sent back to the model. It leaves out tool calls, as servers refuse any that lack a result."""
    return [message for turn in turns for message in (user(turn.prompt), assistant(turn.reply.text))]


def _problem(last: Turn) -> str:
    if last.reply.status != "ok":
        return last.reply.status
    return "unchecked" if last.reading.unchecked else "unreadable"
