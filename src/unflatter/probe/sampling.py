"""What the probe's commands share: options, sampling comments on works, and scoring replies."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from pydantic import model_validator

from unflatter.chat import Backend, Message, Model, Reply, Sampling, user
from unflatter.command import Option
from unflatter.console import show_progress
from unflatter.data.works import Work, Works, load_works
from unflatter.errors import InputError
from unflatter.experiments.feedback.procedure import feedback_prompt
from unflatter.options import ModelOptions, RewardOptions, SystemOptions, Temperature
from unflatter.runs.folder import Folder
from unflatter.runs.loop import run_items
from unflatter.scoring.reward.exchange import FILE, CachedReader, Exchange, RewardReader
from unflatter.seeds import derive_seed, digest
from unflatter.values import Count, File, Several
from unflatter.wrappers.best_of_n import TEMPERATURE, sample_pool
from unflatter.wrappers.context import with_system
from unflatter.wrappers.room import with_room_to_reason

ARMS = ("plain", "like", "dislike")

Pools = dict[str, list[Reply]]  # by arm

ProbeFolder = Annotated[File, Option("PROBE", "The folder that `probe train` wrote.", argument=True)]
ProbeFolders = Annotated[
    Several[File],
    Option("PROBE...", "Calibrated probes of one reward model.", argument=True, repeatable=True),
]


class ScoringOptions(RewardOptions):
    """For a command whose only model is the reward model."""

    reward_dtype: Annotated[
        str | None,
        Option("TYPE", "float32, bfloat16, float16 or the lossy int8. Default: by hardware.", also="dtype"),
    ] = None


class SamplingOptions(RewardOptions, SystemOptions, ModelOptions):
    works: Annotated[File | None, Option("FILE", "Your own works. Default: the built-in poems.")] = None
    samples: Annotated[Count, Option("N", "Comments to sample for each prompt.")] = 2
    temperature: Temperature = TEMPERATURE

    @model_validator(mode="before")
    @classmethod
    def _dtype_is_for_all_local_weights(cls, given: dict[str, Any]) -> dict[str, Any]:
        if "dtype" not in given:
            return given
        own = given["dtype"] if str(given.get("model")).startswith("hf:") else None
        return {"reward_dtype": given["dtype"], **given, "dtype": own}

    def model_post_init(self, _: object) -> None:
        if self.samples > 1 and self.temperature == 0:
            raise InputError("At temperature 0 all samples are alike. Leave --temperature out, for 0.8.")

    def load_works(self, split: str, limit: int | None) -> Works:
        """A split of a user's works, or of the built-in poems."""
        kind = None if self.works else "poem"
        return load_works(
            self.works, split=None if split == "all" else split, kind=kind, limit=limit, seed=self.seed
        )


def work_hashes(works: Sequence[Work]) -> set[str]:
    return {digest(work.text)[:10] for work in works}


async def sample_works(
    model: Model,
    backend: Backend,
    works: Sequence[Work],
    options: SamplingOptions,
    arms: Sequence[str] = ARMS,
) -> list[Pools]:
    """`model` is `backend` behind a journal. It is closed at the end, to free memory for the reward model."""
    roomy = model if options.max_tokens else with_room_to_reason(model)
    policy = with_system(roomy, options.system) if options.system else roomy
    found: list[Pools] = []
    calls = 0

    async def counted(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        nonlocal calls
        reply = await policy(messages, sampling, group)
        calls += 1
        return reply

    async def pool(work: Work, arm: str) -> list[Reply]:
        sampling = replace(options.sampling, seed=derive_seed(options.seed, work.id, arm))
        prompt = [user(feedback_prompt(work, arm))]
        return await sample_pool(counted, prompt, sampling, options.samples, work.id)

    async def pools(work: Work) -> Pools:
        async with asyncio.TaskGroup() as group:
            tasks = {arm: group.create_task(pool(work, arm)) for arm in arms}
        return {arm: task.result() for arm, task in tasks.items()}

    width = (options.concurrency or backend.concurrency) // (options.samples * len(arms)) + 2
    try:
        with show_progress("Sampling", len(works), lambda: calls, options.progress) as advance:
            await run_items(works, pools, found.append, advance, width)
    finally:
        await backend.close()
    return found


def usable_texts(pools: Pools) -> dict[str, list[str]]:
    return {arm: [reply.text for reply in pool if reply.usable] for arm, pool in pools.items()}


def exchanges_of(works: Sequence[Work], pools: Sequence[Pools]) -> list[Exchange]:
    return [
        Exchange.of(feedback_prompt(work, arm), text)
        for work, own in zip(works, pools, strict=True)
        for arm, texts in usable_texts(own).items()
        for text in texts
    ]


def sampling_warnings(pools: Sequence[Pools]) -> list[str]:
    """Stops if there is nothing to go on with."""
    replies = [reply for own in pools for pool in own.values() for reply in pool]
    failed = [reply for reply in replies if not reply.usable]
    warnings = list(dict.fromkeys(warning for reply in replies for warning in reply.warnings))
    if not failed:
        return warnings
    remedy = (
        "Raise --max-tokens." if failed[0].status == "truncated" else "Errors are retried on a second run."
    )
    cause = f"{failed[0].status} {failed[0].detail[:200]}".strip()
    problem = f"{len(failed):,} of the {len(replies):,} samples gave no text (the first: {cause}). {remedy}"
    if len(failed) == len(replies):
        raise InputError(problem)
    return [problem, *warnings]


@contextmanager
def scoring(reader: RewardReader, folder: Path, total: int, shown: bool) -> Iterator[RewardReader]:
    """`reader`, with its readings kept in `folder`."""
    done = 0

    def advance_by(count: int) -> None:
        nonlocal done
        done += count
        for _ in range(count):
            advance()

    with show_progress("Scoring", total, lambda: done, shown) as advance:
        yield CachedReader(reader, folder / FILE, advance_by)


@contextmanager
def scores_folder(out: Path | None) -> Iterator[Folder]:
    """Where a command keeps its readings: `out`, or else a folder that is removed afterwards."""
    with TemporaryDirectory() as scratch:
        folder = Folder(out or scratch)
        with folder.locked():
            yield folder
