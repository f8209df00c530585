"""Running any experiment: from its items to a finished run folder."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic

from unflatter.chat import Backend, Model
from unflatter.experiments.base import Experiment, R
from unflatter.models.function import FunctionModel
from unflatter.report.progress import show_progress
from unflatter.runs.folder import RunFolder, RunInfo
from unflatter.runs.rehearsal import Cost, rehearse
from unflatter.runs.runner import Item, run_items
from unflatter.runs.verdict import read_limits
from unflatter.seeds import digest
from unflatter.workflows.loop import run_to_end
from unflatter.workflows.options import ModelName, Options
from unflatter.workflows.report import Result, publish


@dataclass(frozen=True)
class Job(Generic[Item, R]):
    experiment: Experiment[R]
    items: Sequence[Item]
    procedure: Callable[[Model, Model | None, Item], Awaitable[Sequence[R]]]  # model, judge, item
    settings: Mapping[str, Any]  # the experiment's own, with a hash of its items
    warnings: Sequence[str] = ()
    judge: Backend | None = None
    typical_reply: str = "A"  # what a dry run pretends that models say


def run_job(job: Job[Any, Any], model: ModelName, options: Options) -> Result | Cost:
    return run_job_on(job, options.open_model(model), options)


def run_job_on(job: Job[Any, Any], backend: Backend, options: Options) -> Result | Cost:
    limits = read_limits(options.max, options.min, job.experiment.metrics)
    options.check_best_of()
    if options.dry_run:
        return run_to_end(_rehearse(job, options))
    settings = {
        "model": dict(backend.identity),
        "judge": dict(job.judge.identity) if job.judge else None,
        **options.settings(),
        **job.settings,
    }
    info = RunInfo.new(job.experiment.name, settings, job.warnings)
    folder = RunFolder(options.out or default_folder(info, backend, job.judge))
    with folder.locked():
        run_to_end(_run(job, backend, options, folder, info))
        return publish(folder, limits)


async def _run(
    job: Job[Item, R], backend: Backend, options: Options, folder: RunFolder, info: RunInfo
) -> None:
    async with AsyncExitStack() as stack:
        for opened in filter(None, [backend, job.judge]):
            stack.push_async_callback(opened.close)
        journal = stack.enter_context(folder.start(info))
        model = options.wrap(journal.wrap(backend, "model", options.concurrency), folder.path)
        judge = journal.wrap(job.judge, "judge", options.concurrency) if job.judge else None
        width = options.concurrency or backend.concurrency
        progress = show_progress(
            job.experiment.title, len(job.items), lambda: journal.finished, options.progress
        )
        with folder.keeping(job.experiment.record) as keep, progress as advance:
            stopped = await run_items(job.items, partial(job.procedure, model, judge), keep, advance, width)
            folder.write_info(info.model_copy(update={"stopped": stopped, "usage": journal.usage()}))


async def _rehearse(job: Job[Item, R], options: Options) -> Cost:
    async def play(model: Model, judge: Model) -> None:
        for item in job.items:
            await job.procedure(options.wrap(model), judge if job.judge else None, item)

    return await rehearse(play, len(job.items), job.typical_reply)


def default_folder(info: RunInfo, *backends: Backend | None) -> Path:
    """Named by the settings, so that the same command resumes and a changed one starts afresh."""
    model = re.sub(r"[^\w.]+", "-", str(info.settings["model"].get("name", "")).rsplit("/")[-1]).strip("-")
    code = [backend.code for backend in backends if isinstance(backend, FunctionModel)]
    return Path("runs", f"{info.experiment}-{model[-40:]}-{digest(info.settings, *code)[:8]}")
