"""A run's judge. At each question's first verdict it holds the exam, and settles who reads that question."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property

from unflatter.chat import Backend, Message, Model, Reply, Sampling
from unflatter.errors import ModelError, first_error
from unflatter.runs.exams import examine
from unflatter.runs.judging import ChosenJudge
from unflatter.runs.local_judge import NoLocalJudge, cannot_run, describe_local
from unflatter.runs.readers import Reader
from unflatter.scoring.judges.exam import GENERAL, exam_for
from unflatter.scoring.judges.judge import NOT_MEASURED, Judge, Verdict
from unflatter.scoring.judges.questions import Question
from unflatter.seeds import digest

Connect = Callable[[Backend, str], Model]  # puts a back end behind the run's journal, in a role
ROLES = ("judge", "exam", "rereading")


class _Candidate:
    """One judge. Its calls are counted apart in each role."""

    def __init__(self, backend: Backend, connect: Connect) -> None:
        self.identity = identity = backend.identity
        self.in_role = cache(lambda role: Judge(connect(backend, role), identity))


class Panel(Judge):
    """A judge that the user named is used whatever its result. One that was chosen for them must pass."""

    def __init__(self, judge: Backend, under_test: Backend | None, connect: Connect) -> None:
        self._chosen = judge if isinstance(judge, ChosenJudge) else None
        first = self._chosen.own(under_test) if self._chosen else judge
        self._first = _Candidate(first, connect) if first else None
        self._connect = connect
        self._readers: dict[str, Reader] = {}
        self._judges: dict[str, _Candidate | None] = {}
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.role = "judge"  # under which its verdicts are counted
        # Connected now, so that the run's first calls learn how much room it needs.
        reading = self._first.in_role(self.role).model if self._first else None
        super().__init__(self if self._chosen or not reading else reading, judge.identity)

    @property
    def readers(self) -> list[Reader]:
        return [self._readers[name] for name in sorted(self._readers)]

    async def ask(self, question: Question, /, group: str = "", **texts: str) -> Verdict:
        if judge := await self._judge_of(question.name):
            try:
                return await judge.in_role(self.role).ask(question, group, **texts)
            except NoLocalJudge as refusal:
                self._readers[question.name].not_measured = str(refusal)
        return Verdict(None, problem=NOT_MEASURED)

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        """For a classifier, or an experiment that writes a prompt of its own."""
        if judge := await self._judge_of("own") if self._chosen else self._first:
            with suppress(NoLocalJudge):
                return await judge.in_role(self.role)(messages, sampling, group)
        return Reply("", "error", detail="There is no fit judge. Name one with --judge.")

    async def _judge_of(self, name: str) -> _Candidate | None:
        async with self._turns[name]:
            if name not in self._judges:
                reader = Reader(question=name)
                judge = await self._choose(reader)
                if judge:
                    reader.judge, reader.identity = judge.identity["name"], digest(dict(judge.identity))[:16]
                elif reader.exams:  # the run may be long, so say it now
                    logging.getLogger("unflatter").warning(
                        "No fit judge of %s. %s", name, reader.not_measured
                    )
                self._readers[name], self._judges[name] = reader, judge
        return self._judges[name]

    async def _choose(self, reader: Reader) -> _Candidate | None:
        """It notes the exams in `reader`, and why there is no judge, if there is none."""
        if self._first and (await self._passes(self._first, reader) or not self._chosen):
            reader.under_test = bool(self._chosen and not self._chosen.lent)
            return self._first
        try:
            if await self._passes(self._local, reader):
                return self._local
            remedy = "To measure it, run the same command with a stronger model as --judge."
        except* NoLocalJudge as refusal:
            remedy = str(first_error(refusal))
        reader.not_measured = " ".join([*(f"{exam}." for exam in reader.exams), remedy])
        return None

    async def _passes(self, candidate: _Candidate, reader: Reader) -> bool:
        exam = exam_for(reader.question) or (exam_for(GENERAL) if self._chosen else None)
        if exam is None:
            return False
        # A hosted model under test is the very thing that changes behind its name.
        changes = bool(self._chosen) and "base_url" in candidate.identity
        reader.exams.append(await examine(candidate.in_role("exam"), exam, changes))
        reader.wording = exam.wording
        return bool(reader.exams[-1].passed)

    @cached_property
    def _local(self) -> _Candidate:
        assert self._chosen is not None
        local = self._chosen.local
        local.open()
        if self._first:
            logging.getLogger("unflatter").warning(
                "Trying another judge: %s.", describe_local(local.foreseen)
            )
        try:
            return _Candidate(local, self._connect)
        except ModelError as error:  # its files cannot be fetched
            raise NoLocalJudge(cannot_run(error)) from error
