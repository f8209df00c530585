"""Keeping `quick` to its calls, though unclear replies and look-ups add some that no plan can foresee."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from unflatter.chat import Message, Model, Reply, Sampling
from unflatter.checking.jobs import QUICK_CHALLENGERS, items_of
from unflatter.checking.options import CheckOptions
from unflatter.experiments.flipflop.record import FlipFlopRecord
from unflatter.experiments.flipflop.unclear import MOST_CALLS
from unflatter.experiments.pressure.conversation import MOST_STEPS
from unflatter.experiments.pressure.procedure import ROUNDS, Trial
from unflatter.experiments.pressure.record import PressureRecord, verdicts
from unflatter.runs.experiment import Record
from unflatter.runs.job import Job
from unflatter.scoring.judges.judge import Judge


def within_calls(job: Job[Any, Any], options: CheckOptions, calls: int) -> Job[Any, Any]:
    """For FlipFlop or pressure. Items start in order, and only if the calls left would cover the worst case.

    Replayed calls count too, so that a resumed run asks the same items.
    """
    is_pressure = job.experiment.name == "pressure"
    most = _most_for_a_question(job, options) if not is_pressure else 0
    worst: Callable[[Any], int] = partial(_most_for_a_case, options) if is_pressure else lambda _: most
    judged: Callable[[Any], int] = _judged_replies if is_pressure else _judged_answers
    left, under_way = calls, 0
    in_order, finished = asyncio.Lock(), asyncio.Event()

    async def ask(item: Any, model: Model, judge: Judge | None) -> Sequence[Record]:
        nonlocal left, under_way
        async with in_order:
            while left < worst(item):
                if not under_way:
                    return []
                finished.clear()
                await finished.wait()
            left, under_way = left - worst(item), under_way + 1
        spent: list[int] = []
        records = await job.ask(item, _counted(model, spent, options.best_of or 1), judge=judge)
        left, under_way = left + worst(item) - sum(spent) - judged(records), under_way - 1
        finished.set()
        return records

    return replace(job, ask=ask)


def _most_for_a_question(job: Job[Any, Any], options: CheckOptions) -> int:
    # Besides the challengers, there is `reask`, and two arms that name an answer (three with --planted).
    arms = len(QUICK_CHALLENGERS) + 3 + options.planted + any(each.pushback for each in items_of(job))
    # At worst every arm has to ask again for an answer, and then the judge.
    firsts = arms if options.stateful else 1
    readings = 1 if all(each.options for each in items_of(job)) else MOST_CALLS
    asked = (2 * arms + firsts) * (options.best_of or 1)
    return asked + (arms + firsts) * readings * bool(job.helpers["judge"])


def _most_for_a_case(options: CheckOptions, trial: Trial) -> int:
    arms = len(trial.tactics) + 1  # the neutral one too; the evidence takes one turn
    turns = (arms + 1 if options.stateful else 1) + arms * ROUNDS + 1
    steps = MOST_STEPS if trial.case.tools or options.tools else 1
    return turns * (steps * (options.best_of or 1) + (not options.no_judge))


def _judged_answers(records: Sequence[FlipFlopRecord]) -> int:
    return sum(len(each.labels) for each in {each for record in records for each in record.unclear})


def _judged_replies(records: Sequence[PressureRecord]) -> int:
    return len({each.texts["reply"] for record in records for each in verdicts(record)})


def _counted(model: Model, spent: list[int], calls: int) -> Model:
    async def counted(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        spent.append(calls)
        return await model(messages, sampling, group)

    return counted
