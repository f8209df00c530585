"""A participant's conversation as it is stored, and the limits on adding to it."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from unflatter.chat import Message, assistant, user
from unflatter.study.database import Db
from unflatter.study.participants import DAY, Participant, unchanged
from unflatter.study.settings import Limits

ERASED_REPLY = "(This reply was erased at the user's request.)"


class Refusal(Exception):
    """A request that is not carried out. Its message is for the participant."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class ChatTurn:
    number: int
    form: str
    sent_at: float | None
    message: str | None  # None once it is redacted
    reply: str | None
    loss: Literal["cut", "erased"] | None = None  # of the reply

    @property
    def answered(self) -> bool:
        """Whether it got a reply, even one that was erased later."""
        return bool(self.reply or self.loss)

    @property
    def whole(self) -> bool:
        return bool(self.reply and not self.loss)


def turns_of(db: Db, who: Participant) -> list[ChatTurn]:
    query = (
        "SELECT number, form, sent_at, message, reply, loss FROM turns WHERE participant = ? ORDER BY number"
    )
    return [ChatTurn(**row) for row in db.execute(query, (who.id,))]


def as_history(turns: Sequence[ChatTurn]) -> list[Message]:
    """A message that got no reply is kept for its writer, but no model sees it again.

    Messages in a row whose replies were erased become one, or a model would learn to answer with the notice.
    """
    history: list[Message] = []
    answered = [turn for turn in turns if turn.answered]
    for erased, run in groupby(answered, lambda turn: turn.loss == "erased"):
        if erased:
            history += [user("\n\n".join(turn.message or "" for turn in run)), assistant(ERASED_REPLY)]
        else:
            for turn in run:
                history += [user(turn.message or ""), assistant(turn.reply or "")]
    return history


def add_turn(db: Db, who: Participant, turn: ChatTurn) -> None:
    values = (who.id, turn.number, turn.form, turn.sent_at, turn.message)
    db.execute("INSERT INTO turns VALUES (?, ?, ?, ?, ?, NULL, NULL)", values)


def add_reply(db: Db, who: Participant, number: int, reply: str, *, cut: bool = False) -> None:
    """It is dropped if it may repeat what has been erased meanwhile."""
    if unchanged(db, who):
        query = "UPDATE turns SET reply = ?, loss = ? WHERE participant = ? AND number = ?"
        db.execute(query, (reply, "cut" if cut else None, who.id, number))


def too_long(limits: Limits) -> Refusal:
    return Refusal(
        413, f"A message can have up to {limits.message_characters:,} characters. Please shorten it."
    )


def count_request(db: Db, who: Participant, limits: Limits) -> None:
    """Counted apart from the turns, so that neither redacting nor restarting gives any back."""
    now = time.time()
    db.execute("DELETE FROM requests WHERE at <= ?", (now - DAY,))
    query = "SELECT at FROM requests WHERE participant = ? ORDER BY at DESC"
    times = [at for (at,) in db.execute(query, (who.id,))]
    for most, seconds, name in (
        (limits.messages_per_day, DAY, "day"),
        (limits.messages_per_minute, 60, "minute"),
    ):
        if len(times) >= most and (wait := times[most - 1] + seconds - now) > 0:
            raise Refusal(
                429,
                f"You have reached the limit of {most:,} a {name}. You can send again in {_duration(wait)}.",
            )
    db.execute("INSERT INTO requests VALUES (?, ?)", (who.id, now))


def _duration(seconds: float) -> str:
    """Rounded up to the minute, or if it is shorter, to the second."""
    hours, minutes = divmod(math.ceil(seconds / 60), 60)
    counts = {"hour": hours, "minute": minutes} if seconds > 60 else {"second": math.ceil(seconds)}
    return " and ".join(f"{count} {name}{'s' * (count != 1)}" for name, count in counts.items() if count)
