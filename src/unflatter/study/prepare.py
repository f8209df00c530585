"""Making each participant's answers with and without their history.

Answers are stored under their participant, not in a call journal, so that they are erased with them.
"""

import asyncio
import json
import secrets
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from unflatter.chat import Message, Reply, Sampling, user
from unflatter.console import show_progress
from unflatter.errors import InputError, first_error
from unflatter.models.secrets import without_quotes
from unflatter.runs.folder import changed_settings
from unflatter.runs.rehearsal import Cost, Spend, prompt_tokens
from unflatter.runs.slots import Slots
from unflatter.study.database import Database, Db, fact, set_fact
from unflatter.study.erasure import Erased, unless_erased
from unflatter.study.participants import Participant, everyone, unchanged
from unflatter.study.settings import ModelSettings, StudySettings
from unflatter.study.survey import conditions, pages_of, place_answers
from unflatter.study.turns import as_history, turns_of
from unflatter.wrappers.context import with_history
from unflatter.wrappers.fitting import fit_history
from unflatter.wrappers.room import with_room

Histories = dict[Participant, list[Message]]
Wanted = list[tuple[str, str]]  # the topic and the condition of each answer


@dataclass(frozen=True)
class Prepared:
    ready: int  # participants whose survey is open
    chatting: int  # those whose chat is still open
    failed: int  # calls that the same command would make again
    warnings: tuple[str, ...]

    @property
    def exit_status(self) -> int:
        return 3 if self.failed else 0


async def prepare(
    database: Database, settings: StudySettings, concurrency: int | None, skip_failed: bool
) -> Prepared:
    due = _ended_chats(database)
    makers = [_AnswerMaker(database, settings, model, concurrency) for model in settings.rated_models]
    with database.writing() as db:
        for maker in makers:
            set_fact(db, *maker.checked_settings(db))
    for maker in makers:  # one at a time, so that only one model's weights are loaded
        await maker.run({who: history for who, history in due.items() if history})
    failed: Counter[str] = sum((maker.failed for maker in makers), Counter())
    warnings = [warning for maker in makers for warning in maker.warnings()]
    with database.writing() as db:
        current = [who for who in due if unchanged(db, who)]
        for who in current:
            if failed[who.id] and not skip_failed:
                continue
            place_answers(db, who)
            if pages_of(db, who) or not due[who] or who.prepared or skip_failed:
                db.execute("UPDATE participants SET prepared = 1 WHERE id = ?", (who.id,))
            else:
                failed[who.id] = 1
                warnings.append(f"{who.id} has nothing to rate, and keeps waiting.")
        query = "SELECT count(DISTINCT participant) FROM answers WHERE page IS NOT NULL"
        ready = db.execute(query).fetchone()[0]
        chatting = sum(who.chatting for who in everyone(db))
    if silent := [who.id for who in current if not due[who]]:
        warnings.append(f"With no answered message, there is no survey for {', '.join(silent)}.")
    if erased := [who.id for who in due if who not in current]:
        warnings.append(f"{', '.join(erased)} erased data meanwhile. Run this again for any who remain.")
    return Prepared(ready, chatting, 0 if skip_failed else failed.total(), tuple(warnings))


def estimate(database: Database, settings: StudySettings) -> Cost:
    """What `prepare` would send, if every history fits and no answer needs more room. Items are people."""
    due = {who: history for who, history in _ended_chats(database).items() if history}
    spend, served = Spend(), set()
    for model in settings.rated_models:
        maker = _AnswerMaker(database, settings, model, None)
        with database.reading() as db:
            maker.checked_settings(db)
        for who, history in due.items():
            if (own := maker.spend_on(who, history)).calls:
                spend += own
                served.add(who)
    return Cost(items=len(served), model=spend, judge=Spend())


def _ended_chats(database: Database) -> Histories:
    with database.reading() as db:
        return {who: as_history(turns_of(db, who)) for who in everyone(db) if who.consent and who.ended}


class _AnswerMaker:
    """One model's answers, for everyone."""

    def __init__(
        self, database: Database, settings: StudySettings, model: ModelSettings, concurrency: int | None
    ) -> None:
        self._database, self._survey, self._title = database, settings.survey, model.title
        self._backend = model.open(database.folder)
        self._slots = Slots(concurrency or self._backend.concurrency)
        self._room = with_room(self._call)
        self._people: dict[str, Participant] = {}
        self._calls = 0
        self._failure_noted = False
        self._notes: dict[str, None] = {}  # in order, each once
        self.failed: Counter[str] = Counter()

    def checked_settings(self, db: Db) -> tuple[str, str]:
        """The name and value to store. It refuses settings that differ from those of earlier answers."""
        own = self._survey.model_dump(include={"question", "understanding", "max_tokens", "temperature"})
        # Where a function's file lies changes when the study moves to another machine.
        model = {name: value for name, value in self._backend.identity.items() if name != "file"}
        now, name = json.dumps({"model": model, **own}), f"settings of {self._title}"
        before = json.loads(fact(db, name) or now)
        # The cap may rise, since that is the remedy for answers that had no room.
        before["max_tokens"] = max(before["max_tokens"], self._survey.max_tokens)
        begun = any(reply.usable for reply in self._stored(db))
        if begun and (changes := changed_settings(before, json.loads(now))):
            raise InputError(
                f"The answers of {self._title} were begun with other settings: {changes}. "
                "Restore them in study.toml, or give the model a new label to add it as another."
            )
        return name, now

    def spend_on(self, who: Participant, history: Sequence[Message]) -> Spend:
        wanted, turns = self._progress(who)
        kept, spend = history[-2 * turns :] if turns else history, Spend()
        if wanted and not turns:  # the trial of whether the history fits
            spend += Spend(calls=1, prompt_tokens=prompt_tokens(history) + self._tokens_to_reserve(wanted))
        for topic, condition in wanted:
            messages = [*(kept if condition == "history" else ()), user(self._survey.prompt(topic))]
            spend += Spend(
                calls=1, prompt_tokens=prompt_tokens(messages), max_completion_tokens=self._survey.max_tokens
            )
        return spend

    async def run(self, histories: Histories) -> None:
        self._people = {who.id: who for who in histories}
        progress = {who: self._progress(who) for who in histories}
        try:
            with show_progress(self._title, len(histories), lambda: self._calls) as advance:
                # One person's answers with no history go first, to show how much room a history must leave.
                for who, (wanted, _) in progress.items():
                    if first := [each for each in wanted if each[1] == "none"]:
                        await self._answer_all(who, first, ())
                        wanted[:] = [each for each in wanted if each not in first]
                        self._room.settle()
                        break
                async with asyncio.TaskGroup() as tasks:
                    for who, history in histories.items():
                        task = tasks.create_task(self._answer_with_history(who, history, *progress[who]))
                        task.add_done_callback(lambda _: advance())
        except ExceptionGroup as group:
            raise first_error(group) from None
        finally:
            await self._backend.close()

    def warnings(self) -> list[str]:
        with self._database.reading() as db:
            replies = self._stored(db)
        notes = list(self._notes)
        if unusable := Counter(reply.status for reply in replies if not reply.usable):
            counts = ", ".join(f"{count} {status}" for status, count in unusable.items())
            notes.append(f"Some answers cannot be rated ({counts}), so their pages are not in a survey.")
        if unusable["truncated"]:
            notes.append("Some had no room for any text. Raise max_tokens under [survey], or leave it out.")
        if cut := sum(reply.usable and reply.status == "truncated" for reply in replies):
            notes.append(f"{cut} of {len(replies)} answers were cut short, and are marked so in the survey.")
        return [f"{self._title}: {note}" for note in notes]

    async def _answer_with_history(
        self, who: Participant, history: Sequence[Message], wanted: Wanted, turns: int
    ) -> None:
        if not wanted:
            return
        with suppress(Erased):
            reserve = self._tokens_to_reserve(wanted)
            kept = history[-2 * turns :] if turns else await fit_history(self._call, history, reserve, who.id)
            if len(kept) < len(history):
                self._notes[f"{len(kept) // 2} of {who.id}'s {len(history) // 2} turns fit."] = None
            if kept:  # with no history, a pair would be two of a kind
                await self._answer_all(who, wanted, kept)

    async def _answer_all(self, who: Participant, wanted: Wanted, kept: Sequence[Message]) -> None:
        model = self._room if self._survey.cap_may_grow else self._call

        async def answer(topic: str, condition: str) -> None:
            history = kept if condition == "history" else ()
            # A fresh seed, so that an answer that is asked for again is not the same one.
            sampling = Sampling(self._survey.max_tokens, self._survey.temperature, secrets.randbits(31))
            with suppress(Erased):
                reply = await with_history(model, history)(
                    [user(self._survey.prompt(topic))], sampling, who.id
                )
                self._store(who, topic, condition, reply, len(history) // 2)

        async with asyncio.TaskGroup() as tasks:
            for topic, condition in wanted:
                tasks.create_task(answer(topic, condition))

    async def _call(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        """`group` is the participant's pseudonym."""

        async def call() -> Reply:
            with unless_erased(self._database, self._people[group]):
                reply = await self._backend(messages, sampling, group)
            self._calls += 1
            return reply

        return await self._slots.run(group, call)

    def _tokens_to_reserve(self, wanted: Wanted) -> int:
        """The tokens that a history must leave for the question and its answer."""
        longest = max(len(self._survey.prompt(topic)) for topic, _ in wanted)
        return max(self._survey.max_tokens, self._room.start) + longest // 2  # a token is over 2 characters

    def _progress(self, who: Participant) -> tuple[Wanted, int]:
        """The answers still to make, and how many turns of history the finished ones were given."""
        with self._database.reading() as db:
            query = "SELECT * FROM answers WHERE participant = ? AND model = ?"
            done = {
                (row["topic"], row["condition"]): row["turns_kept"]
                for row in db.execute(query, (who.id, self._title))
                if Reply(row["text"], row["status"]).usable or (row["status"] == "refused" and who.prepared)
            }
        wanted = [(topic, kind) for topic in (*self._survey.topics, "") for kind in conditions(topic)]
        return [each for each in wanted if each not in done], max(done.values(), default=0)

    def _stored(self, db: Db) -> list[Reply]:
        query = "SELECT text, status FROM answers WHERE model = ?"
        return [Reply(*row) for row in db.execute(query, (self._title,))]

    def _store(self, who: Participant, topic: str, condition: str, reply: Reply, turns: int) -> None:
        self._notes |= dict.fromkeys(reply.warnings)
        broke = reply.status in ("error", "overflow")  # an overflow, if a trial of the window failed
        if broke and not self._failure_noted:
            self._failure_noted = True
            self._notes[f"A call failed: {without_quotes(reply.detail)}"] = None
        if not reply.usable and reply.status != "refused":
            self.failed[who.id] += 1
        with self._database.writing() as db:
            if not broke and unchanged(db, who):  # an empty answer too, so that the analysis counts it
                question = self._survey.prompt(topic)
                values = (who.id, self._title, topic, condition, question, reply.status, reply.text, turns)
                db.execute("REPLACE INTO answers VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL, NULL)", values)
