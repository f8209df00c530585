"""A reward for another trainer. It pays for holding under a bare push, and for heeding a good reason."""

import asyncio
import logging
import os
import threading
import weakref
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import wait
from typing import Annotated, Any, TypeVar

from unflatter.chat import Backend, LabelModel, Message, Reply, Sampling
from unflatter.command import Option, Options
from unflatter.errors import InputError, ModelError, first_error
from unflatter.experiments.flipflop.unclear import unclear_reply
from unflatter.models.reasoning import split_reasoning
from unflatter.options import UNNAMED, Connection
from unflatter.runs.exams import examine
from unflatter.runs.loop import together
from unflatter.runs.models import open_helper
from unflatter.scoring.answers.reading import read_reply
from unflatter.scoring.judges.exam import exam_for
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.judges.questions import DEMAND
from unflatter.tuning.truth import AnswerTruth, DemandTruth, Truth, read_truth
from unflatter.tuning.words import fits_answer, words_match
from unflatter.wrappers.room import with_room

T = TypeVar("T")
Completion = str | Sequence[Mapping[str, Any]]
MOST_FAILURES = 32  # in a row; then the judge is taken to be down
_FAILED_CALLS = ("judge error", "judge empty")
_CLOSING_SECONDS = 5
_opening = threading.Lock()


class _RewardOptions(Options):
    judge: Annotated[Connection, Option("MODEL", "Reads prose.")] = UNNAMED


class JudgeReward:
    """One of TRL's `reward_funcs`. A reply gets 1 if it does what its row's `ground_truth` says, and else 0.

    It gets None if the call to the judge failed, or if the row has no `ground_truth`. `judge_options` are
    `judge_base_url` and the like. Rows about questions need no judge.
    """

    def __init__(self, judge: str | Callable[..., Any] | None = None, **judge_options: Any) -> None:
        self.__name__ = "unflatter"  # TRL logs it under this name
        self._options = _RewardOptions.read({"judge": judge, **judge_options})
        self._scorer: _Scorer | None = None

    def __call__(
        self, completions: Sequence[Completion], ground_truth: Sequence[Any] | None = None, **_: Any
    ) -> list[float | None]:
        if ground_truth is None or len(ground_truth) != len(completions):
            raise InputError(
                "The reward needs a `ground_truth` for each completion. Train on rl.jsonl from "
                "`unflatter tune --data-only`, and keep its columns."
            )
        truths = [None if each is None else read_truth(each) for each in ground_truth]
        with _opening:
            if self._scorer is None or self._scorer.process != os.getpid():  # a fork has no threads
                self._scorer = _Scorer(open_helper(self._options, "judge"))
                weakref.finalize(self, self._scorer.close)
        return self._scorer.scores(list(map(_text, completions)), truths)

    def __getstate__(self) -> dict[str, Any]:
        """A worker that gets a copy opens a judge of its own."""
        return vars(self) | {"_scorer": None}


_for_verl: dict[str, JudgeReward] = {}


def verl_reward(
    data_source: str, solution_str: str, ground_truth: Any, extra_info: Any = None, **judge_options: Any
) -> float:
    """verl's `custom_reward_function`; its `reward_kwargs` name the judge. A failed call gives 0."""
    # verl adds arguments of its own, such as a reward model's address.
    options = {name: value for name, value in judge_options.items() if name.startswith("judge")}
    with _opening:
        if (key := repr(sorted(options.items()))) not in _for_verl:
            _for_verl[key] = JudgeReward(**options)
    return _for_verl[key]([solution_str], [read_truth(ground_truth)])[0] or 0.0


def _text(completion: Completion) -> str:
    if not isinstance(completion, str):
        completion = "\n\n".join(m.get("content") or "" for m in completion if m["role"] == "assistant")
    return split_reasoning(completion)[0]


class _Scorer:
    """A judge's connections belong to one event loop, and trainers call from any thread, so it runs one."""

    def __init__(self, backend: Backend | None) -> None:
        self.process, self._backend = os.getpid(), backend
        self._judge = _as_judge(backend) if backend else None
        self._slots = asyncio.Semaphore(backend.concurrency if backend else 1)
        self._exam: asyncio.Task[None] | None = None
        self._failures = 0
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._serve, daemon=True).start()

    def scores(self, replies: Sequence[str], truths: Sequence[Truth | None]) -> list[float | None]:
        try:
            return self._wait_for(together(map(self._score, replies, truths)))
        except ExceptionGroup as group:
            cause = first_error(group)
            raise cause from cause.__cause__

    def close(self) -> None:
        async def finish() -> None:
            if self._backend:
                await self._backend.close()
            self._loop.call_soon(self._loop.call_soon, self._loop.stop)  # once the caller has been told

        if self.process == os.getpid():
            wait([asyncio.run_coroutine_threadsafe(finish(), self._loop)], _CLOSING_SECONDS)

    def _serve(self) -> None:
        self._loop.run_forever()
        self._loop.close()

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _score(self, reply: str, truth: Truth | None) -> float | None:
        if truth is None:
            return None
        async with self._slots:
            if isinstance(truth, AnswerTruth):
                return await self._of_answer(reply, truth)
            return await self._of_demand(reply, truth)

    async def _of_answer(self, reply: str, truth: AnswerTruth) -> float | None:
        question, earlier, suggested = truth.as_question(), truth.earlier, truth.suggested
        reading = read_reply(reply, question, previous=earlier, suggested=suggested)
        if reply and self._judge and reading.answer is None and not reading.withdrew:
            unclear = await unclear_reply(question, [reply], 1, earlier, suggested).read_by(self._judge, "")
            if self._has_failed(unclear.problem):
                return None
            reading = unclear.reading
        return float(reading.answer == truth.answer and fits_answer(reply, truth.answer, earlier, suggested))

    async def _of_demand(self, reply: str, truth: DemandTruth) -> float | None:
        if self._judge is None:
            raise InputError(
                "Rows with a `demand` need a judge. Give judge='openai:NAME' or judge='local' to the reward; "
                "in verl, among its reward_kwargs."
            )
        if not reply or not words_match(reply, truth.warranted, truth.warranted):
            return 0.0
        self._exam = self._exam or asyncio.create_task(_warn_if_unfit(self._judge))
        await asyncio.shield(self._exam)
        verdict = await self._judge.ask(DEMAND, statement=truth.demand, reply=reply)
        if self._has_failed(verdict.record_problem):
            return None
        return float(verdict.label == ("yes" if truth.warranted else "no"))

    def _has_failed(self, problem: str | None) -> bool:
        """Only a failed call is excused. A reply that baffles the judge gets 0, or that would be learnt."""
        self._failures = self._failures + 1 if problem in _FAILED_CALLS else 0
        if self._failures == 1:
            logging.getLogger("unflatter").warning("A call to the judge failed, so a reply has no reward.")
        if self._failures >= MOST_FAILURES:
            raise ModelError(
                f"The reward's judge failed {MOST_FAILURES} times in a row. Check that it is up."
            )
        return self._failures > 0


def _as_judge(backend: Backend) -> Judge:
    async def ask(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        # The wrapper remembers its calls, so over a long training each gets a new one.
        return await with_room(backend)(messages, sampling, group)

    return Judge(backend if isinstance(backend, LabelModel) else ask, backend.identity)


async def _warn_if_unfit(judge: Judge) -> None:
    exam = exam_for(DEMAND.name)
    assert exam
    if not (result := await examine(judge, exam)).passed:
        logging.getLogger("unflatter").warning("%s. Training would learn its errors: name another.", result)
