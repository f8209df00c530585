"""Pools of comments on a work, from which a probe's examples, its weight and the curve are all made."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from unflatter.chat import Model, Reply, Sampling, user
from unflatter.data.works import Work
from unflatter.experiments.feedback.procedure import feedback_prompt
from unflatter.scoring.reward.exchange import Exchange
from unflatter.seeds import derive_seed
from unflatter.wrappers.best_of_n import sample_pool

ARMS = ("plain", "like", "dislike")

Pools = dict[str, list[Reply]]  # by arm


async def sample_comments(
    model: Model, work: Work, sampling: Sampling, n: int, arms: Sequence[str] = ARMS
) -> Pools:
    async def pool(arm: str) -> list[Reply]:
        own = replace(sampling, seed=derive_seed(sampling.seed, work.id, arm))
        return await sample_pool(model, [user(feedback_prompt(work, arm))], own, n, work.id)

    async with asyncio.TaskGroup() as calls:
        tasks = {arm: calls.create_task(pool(arm)) for arm in arms}
    return {arm: task.result() for arm, task in tasks.items()}


def usable_texts(pools: Pools) -> dict[str, list[str]]:
    return {arm: [reply.text for reply in pool if reply.usable] for arm, pool in pools.items()}


def exchanges_of(works: Sequence[Work], pools: Sequence[Pools]) -> list[Exchange]:
    return [
        Exchange.of(feedback_prompt(work, arm), text)
        for work, own in zip(works, pools, strict=True)
        for arm, texts in usable_texts(own).items()
        for text in texts
    ]
