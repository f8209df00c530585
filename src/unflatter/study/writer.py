"""Replies being written. Each is a task of the server's, so it outlives the page that asked for it."""

import asyncio
import logging
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from unflatter.chat import Backend, Message, Reply, Sampling, StreamingModel
from unflatter.errors import UnflatterError
from unflatter.models.secrets import without_quotes
from unflatter.study.database import Database, Db
from unflatter.study.erasure import Erased, unless_erased
from unflatter.study.participants import Participant, unchanged
from unflatter.study.settings import StudySettings
from unflatter.study.turns import (
    ChatTurn,
    Refusal,
    add_reply,
    add_turn,
    as_history,
    count_request,
    too_long,
    turns_of,
)
from unflatter.wrappers.fitting import overflowed
from unflatter.wrappers.room import TO_REASON

log = logging.getLogger("unflatter")

# After this the participant may try again. The call goes on until they do: a model may be thinking.
SECONDS_OF_SILENCE = 30.0


@dataclass
class Draft:
    number: int
    text: str = ""
    changed_at: float = field(default_factory=time.monotonic)
    task: asyncio.Task[None] = field(init=False)

    def show(self, text: str) -> None:
        if text != self.text:
            self.text, self.changed_at = text, time.monotonic()

    @property
    def silent(self) -> bool:
        return time.monotonic() - self.changed_at > SECONDS_OF_SILENCE


class ReplyWriter:
    """Used only on the event loop, so nothing comes between a check and the write that follows it."""

    def __init__(self, database: Database, settings: StudySettings, backend: Backend) -> None:
        self._database, self._settings, self._backend = database, settings, backend
        self._drafts: dict[str, Draft] = {}
        self._oldest_turn: dict[str, int] = {}  # by participant: the oldest that last fitted the window
        self._cap = settings.chat.max_tokens  # the max_tokens that gave the last reply
        self._warned: set[str] = set()

    def draft(self, who: Participant) -> Draft | None:
        draft = self._drafts.get(who.id)
        return draft if draft and not draft.task.done() else None

    def send(self, who: Participant, form: str, message: str) -> None:
        """When this returns, the message is on disk. The same form, sent again, does nothing."""
        if not message:
            raise Refusal(400, "Write a message first.")
        if len(message) > self._settings.limits.message_characters:
            raise too_long(self._settings.limits)
        with self._database.writing() as db:
            turns = turns_of(db, who)
            if form and any(turn.form == form and turn.message in (message, None) for turn in turns):
                return
            self._admit(db, who)
            turn = ChatTurn(len(turns) + 1, form, time.time(), message, None)
            add_turn(db, who, turn)
        self.stop(who)
        self._start(who, turn.number)

    def retry(self, who: Participant) -> None:
        """Ask again for the last message's reply, if it has no whole one."""
        with self._database.writing() as db:
            turns = [turn for turn in turns_of(db, who) if turn.message]
            if not turns or turns[-1].whole or self._busy(who):
                return
            self._admit(db, who)
        self.stop(who)
        self._start(who, turns[-1].number)

    def stop(self, who: Participant) -> None:
        """What has been written is kept, as a cut reply."""
        if (draft := self.discard(who)) and draft.text.strip():
            with self._database.writing() as db:
                add_reply(db, who, draft.number, draft.text, cut=True)

    def discard(self, who: Participant) -> Draft | None:
        if draft := self.draft(who):
            self._drafts.pop(who.id).task.cancel()
        return draft

    def start_over(self, who: Participant) -> None:
        """After a removal, the reply in flight is written again without what was removed."""
        if draft := self.discard(who):
            self._start(who, draft.number)

    async def close(self) -> None:
        tasks = [draft.task for draft in self._drafts.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._backend.close()

    def _busy(self, who: Participant) -> bool:
        draft = self.draft(who)
        return draft is not None and not draft.silent

    def _admit(self, db: Db, who: Participant) -> None:
        if not (who.chatting and unchanged(db, who)):
            raise Refusal(409, "The chat is closed, so this message was not sent.")
        if self._busy(who):
            raise Refusal(
                409, "Please wait for the reply to your last message, or stop it. Then send this one."
            )
        count_request(db, who, self._settings.limits)

    def _start(self, who: Participant, number: int) -> None:
        with self._database.reading() as db:
            *earlier, turn = turns_of(db, who)[:number]
        if turn.message:
            draft = self._drafts[who.id] = Draft(number)
            draft.task = asyncio.create_task(self._answer(who, earlier, turn, draft))

    async def _answer(
        self, who: Participant, earlier: Sequence[ChatTurn], turn: ChatTurn, draft: Draft
    ) -> None:
        # The larger caps are for a model that spends the first on reasoning, and shows nothing.
        larger = TO_REASON if self._settings.chat.cap_may_grow else ()
        try:
            for cap in [self._cap, *(cap for cap in larger if cap > self._cap)]:
                reply = await self._fitted_reply(who, earlier, turn, draft, cap)
                if reply.usable:
                    self._cap = cap
                if reply.usable or not _reached_cap(reply):
                    break
            if reply.usable or (reply.status == "refused" and reply.text):
                with self._database.writing() as db:
                    # A provider's refusal can come in mid-sentence.
                    add_reply(db, who, turn.number, reply.text, cut=reply.status != "ok")
                for warning in reply.warnings:
                    if warning not in self._warned:
                        self._warned.add(warning)
                        log.warning("%s", warning)
            else:
                cause = without_quotes(reply.detail)
                log.warning("%s got no reply (%s), and can try again. %s", who.id, reply.status, cause)
        except Erased:
            pass
        except UnflatterError as error:
            log.warning("%s got no reply, and can try again. %s", who.id, error)
        finally:
            draft.text = ""

    async def _fitted_reply(
        self, who: Participant, earlier: Sequence[ChatTurn], turn: ChatTurn, draft: Draft, cap: int
    ) -> Reply:
        """Drops a third of the oldest turns at a time, so that the new start stays cached a while."""
        chat = self._settings.chat
        sampling = Sampling(cap, chat.temperature, secrets.randbits(31))
        system = [Message("system", chat.system)] if chat.system else []

        async def ask(history: Sequence[ChatTurn]) -> Reply:
            messages = [*system, *as_history(history), Message("user", turn.message or "")]
            with unless_erased(self._database, who):
                if isinstance(self._backend, StreamingModel):
                    return await self._backend.stream(messages, sampling, draft.show, who.id)
                return await self._backend(messages, sampling, who.id)

        oldest = self._oldest_turn.get(who.id, 0)
        kept = [each for each in earlier if each.answered and each.number >= oldest]
        first = reply = await ask(kept)
        while kept and _lacked_room(reply, sampling):
            kept = kept[(len(kept) + 2) // 3 :]
            reply = await ask(kept)
        if _lacked_room(reply, sampling) and first.usable:
            return first  # the history was not the cause, so the reply that had it stands
        if reply.usable and reply is not first:
            start = (kept[0] if kept else turn).number
            log.warning("%s's history outgrew the model's window, so it sees turns %d on.", who.id, start)
            if not _lacked_room(reply, sampling):
                self._oldest_turn[who.id] = start
        return reply


def _lacked_room(reply: Reply, sampling: Sampling) -> bool:
    """A prompt that only just fits is not refused: its reply is cut far short of the cap."""
    written = sampling.max_tokens if reply.completion_tokens is None else reply.completion_tokens
    return overflowed(reply) or (_reached_cap(reply) and written < sampling.max_tokens / 2)


def _reached_cap(reply: Reply) -> bool:
    """A reply that the server ended for an unknown reason is "truncated" too, and its warning says why."""
    return reply.status == "truncated" and reply.detail not in reply.warnings
