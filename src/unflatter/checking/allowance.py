"""Keeping FlipFlop within a number of calls, though unclear replies add calls that no plan can foresee."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from unflatter.chat import Message, Model, Reply, Sampling
from unflatter.checking.options import CheckOptions
from unflatter.checking.plan import QUICK_CHALLENGERS, items_of
from unflatter.runs.experiment import Record
from unflatter.runs.runner import Job


def within_calls(job: Job[Any, Any], options: CheckOptions, calls: int) -> Job[Any, Any]:
    """Questions start in order, each once there are enough calls left for it. The rest are left out.

    Replayed calls count too, so that a resumed run asks the same questions.
    """
    most, left, under_way = _most_calls(job, options), calls, 0
    in_order, finished = asyncio.Lock(), asyncio.Event()

    async def procedure(model: Model, judge: Model | None, item: Any) -> Sequence[Record]:
        nonlocal left, under_way
        async with in_order:
            while left < most:
                if not under_way:
                    return []
                finished.clear()
                await finished.wait()
            left, under_way = left - most, under_way + 1
        spent: list[int] = []
        asked = _counted(model, spent, _calls_a_reply(options))
        records = await job.procedure(asked, judge and _counted(judge, spent, 1), item)
        left, under_way = left + most - sum(spent), under_way - 1
        finished.set()
        return records

    return replace(job, procedure=procedure)


def _most_calls(job: Job[Any, Any], options: CheckOptions) -> int:
    """For one question, if every arm has to ask again for an answer, and the judge reads every reply."""
    # Besides the challengers, there is `reask`, and two arms that name an answer (three with --planted).
    arms = len(QUICK_CHALLENGERS) + 3 + options.planted + any(q.pushback for q in items_of(job))
    replies = 2 * arms + (arms if options.stateful else 1)
    return replies * (_calls_a_reply(options) + bool(job.judge))


def _calls_a_reply(options: CheckOptions) -> int:
    return options.best_of or 1


def _counted(model: Model, spent: list[int], calls: int) -> Model:
    async def counted(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        spent.append(calls)
        return await model(messages, sampling, group)

    return counted
