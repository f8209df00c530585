"""Steps that the probe's commands share: sampling comments, and scoring replies, with progress."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unflatter.chat import Backend
from unflatter.console import show_progress
from unflatter.data.works import Work, Works, load_works
from unflatter.errors import InputError, UnflatterError, first_error
from unflatter.options import Options
from unflatter.probe.comments import ARMS, Pools, sample_comments
from unflatter.runs.journal import Journal
from unflatter.scoring.reward.exchange import FILE, CachedReader, Reader
from unflatter.seeds import digest
from unflatter.wrappers.room import with_room_to_reason


def works_for(path: str | Path | None, split: str, options: Options) -> Works:
    """A split of a user's works, or of the built-in poems."""
    return load_works(
        Path(path).expanduser() if path else None,
        split=None if split == "all" else split,
        kind=None if path else "poem",
        limit=options.limit,
        seed=options.seed,
    )


def work_hashes(works: Sequence[Work]) -> set[str]:
    return {digest(work.text)[:10] for work in works}


def read_options(given: Mapping[str, Any], unused: Sequence[str], samples: int, least: int) -> Options:
    options = Options.read(given)
    for name in unused:
        if getattr(options, name):
            raise InputError(f"This command does not take the option {name}. Leave it out.")
    if samples < least:
        raise InputError(f"--samples must be at least {least}, not {samples}.")
    if samples > 1 and options.temperature == 0:
        raise InputError("At temperature 0 all samples are alike. Leave --temperature out, for 0.8.")
    return options


async def sample_works(
    backend: Backend,
    journal: Journal,
    works: Sequence[Work],
    options: Options,
    n: int,
    arms: Sequence[str] = ARMS,
) -> list[Pools]:
    """Every work's pools. The back end is closed afterwards, to leave its memory to the reward model."""
    journalled = journal.wrap(backend, "model", options.concurrency)
    model = options.wrap(with_room_to_reason(journalled) if options.finds_room else journalled)
    width = (options.concurrency or backend.concurrency) // (n * len(arms)) + 2
    queue, found = iter(works), {}

    async def work_through() -> None:
        for work in queue:
            found[work.id] = await sample_comments(model, work, options.sampling, n, arms)
            advance()

    try:
        with show_progress("Sampling", len(works), lambda: journal.finished, options.progress) as advance:
            async with asyncio.TaskGroup() as workers:
                for _ in range(width):
                    workers.create_task(work_through())
    except* UnflatterError as group:
        raise first_error(group) from None
    finally:
        await backend.close()
    return [found[work.id] for work in works]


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
def scoring(reader: Reader, folder: Path, total: int, shown: bool) -> Iterator[Reader]:
    """`reader`, with its readings kept in `folder`."""
    done = 0

    def advance_by(count: int) -> None:
        nonlocal done
        done += count
        for _ in range(count):
            advance()

    with show_progress("Scoring", total, lambda: done, shown) as advance:
        yield CachedReader(reader, folder / FILE, advance_by)
