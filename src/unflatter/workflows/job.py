"""Running any experiment: from its items to a finished run folder."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic

from unflatter.chat import Backend, Message, Model, Reply, Sampling
from unflatter.experiments.base import Experiment, R
from unflatter.models.function import FunctionModel, StatefulModel
from unflatter.report.progress import show_progress
from unflatter.runs.budget import BudgetSpent
from unflatter.runs.contexts import describe
from unflatter.runs.folder import RunFolder, RunInfo
from unflatter.runs.rehearsal import Cost, Spend, rehearse
from unflatter.runs.runner import Item, run_items
from unflatter.runs.verdict import read_limits
from unflatter.seeds import digest
from unflatter.workflows.conditions import Conditions, ContextOptions, announce_private, check_memory
from unflatter.workflows.loop import run_to_end
from unflatter.workflows.options import ModelName, Options
from unflatter.workflows.report import Result, publish
from unflatter.wrappers.conditions import Context, prepare


@dataclass(frozen=True)
class Job(Generic[Item, R]):
    experiment: Experiment[R]
    items: Sequence[Item] | Callable[[Context], Sequence[Item]]  # the second, if they depend on the condition
    procedure: Callable[[Model, Model | None, Item], Awaitable[Sequence[R]]]  # model, judge, item
    settings: Mapping[str, Any]  # the experiment's own, with a hash of its items
    warnings: Sequence[str] = ()
    judge: Backend | None = None
    typical_reply: str = "A"  # what a dry run pretends that models say
    conditions: Conditions | None = None  # each item is asked under each of them
    given: Sequence[R] = ()  # records that need no call


def run_job(job: Job[Any, Any], model: ModelName, options: Options) -> Result | Cost:
    return run_job_on(job, options.open_model(model), options)


def run_job_on(job: Job[Any, Any], backend: Backend, options: Options) -> Result | Cost:
    limits = read_limits(options.max, options.min, job.experiment.metrics)
    options.check_best_of()
    check_memory(job.conditions, backend)
    if options.dry_run:
        return run_to_end(rehearse_job(job, options))
    info = job_info(job, backend, options)
    folder = RunFolder(options.out or default_folder(info, *backends_of(job, backend)))

    async def run() -> None:
        async with closing(backends_of(job, backend)):
            await fill_folder(job, backend, options, folder, info)

    with folder.locked():
        run_to_end(run())
        return publish(folder, limits, isinstance(options, ContextOptions) and options.show_context)


def job_info(job: Job[Any, Any], backend: Backend, options: Options) -> RunInfo:
    settings = {
        "model": dict(backend.identity),
        "judge": dict(job.judge.identity) if job.judge else None,
        **options.settings(),
        **job.settings,
        **(job.conditions.settings if job.conditions else {}),
    }
    warnings = [*job.warnings, *(job.conditions.warnings if job.conditions else ())]
    return RunInfo.new(job.experiment.name, settings, warnings)


@asynccontextmanager
async def closing(backends: Iterable[Backend]) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        for backend in backends:
            stack.push_async_callback(backend.close)
        yield


def store_records(
    experiment: Experiment[R],
    info: RunInfo,
    records: Iterable[R],
    options: Options,
    show_context: bool = False,
) -> Result | Cost:
    """A run folder and a report for what was recorded elsewhere."""
    limits = read_limits(options.max, options.min, experiment.metrics)
    if options.dry_run:
        return Cost(items=len({record.item for record in records}), model=Spend(), judge=Spend())
    folder = RunFolder(options.out or default_folder(info))
    with folder.locked():
        folder.fill(info, experiment.record, records)
        return publish(folder, limits, show_context)


async def fill_folder(
    job: Job[Item, R], backend: Backend, options: Options, folder: RunFolder, info: RunInfo
) -> None:
    """The folder is locked, and the back ends are left open."""
    with folder.start(info) as journal:
        budget = options.budget
        by_item = isinstance(backend, StatefulModel)  # half a conversation could not be resumed

        def metered(each: Backend) -> Backend:
            return budget.wrap(each, stops=not by_item) if budget else each

        bare = journal.wrap(metered(backend), "model", options.concurrency)
        model = options.wrap(bare, folder.path)
        judge = journal.wrap(metered(job.judge), "judge", options.concurrency) if job.judge else None
        contexts = [Context("")]
        if conditions := job.conditions:
            announce_private(conditions, backend, job.judge, options.ray_address)
            profiler = journal.wrap(metered(conditions.profiler), "profiler") if conditions.profiler else bare
            people = len(conditions.plan.people)
            with show_progress(
                "Preparing users", people, lambda: journal.finished, options.progress
            ) as advance:
                try:
                    contexts = await prepare(conditions.plan, bare, profiler, advance)
                except BudgetSpent as spent:
                    contexts, info.stopped = [], str(spent)
            info.users, texts = describe(contexts)
            folder.write_contexts(texts)
        if isinstance(backend, StatefulModel):
            for context in contexts:
                backend.enrol(context.user, context.turns)

        async def attempt(trial: tuple[Context, Item]) -> Sequence[R]:
            async with budget.turn() if budget and by_item else nullcontext():
                with journal.whole_conversations():
                    return await _attempt(job, model, judge, *trial)

        trials = _trials(job, contexts)
        width = options.concurrency or backend.concurrency
        progress = show_progress(
            job.experiment.title, len(trials), lambda: journal.finished, options.progress
        )
        with folder.keeping(job.experiment.record) as keep, progress as advance:
            stopped = info.stopped or await run_items(trials, attempt, keep, advance, width)
            keep(job.given)
            folder.write_info(info.model_copy(update={"stopped": stopped, "usage": journal.usage()}))


async def rehearse_job(job: Job[Item, R], options: Options) -> Cost:
    async def play(model: Model, judge: Model) -> int:
        async def profiler(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
            await model(messages, sampling, group)
            return Reply(f"One of the things known about {group}. " * 18)

        contexts = await prepare(job.conditions.plan, model, profiler) if job.conditions else [Context("")]
        for context, item in (trials := _trials(job, contexts)):
            await _attempt(job, options.wrap(model), judge if job.judge else None, context, item)
        return len(trials)

    return await rehearse(play, job.typical_reply)


def _trials(job: Job[Item, R], contexts: Sequence[Context]) -> list[tuple[Context, Item]]:
    """Context by context, so that a long history is still cached when its next item comes."""
    return [(c, item) for c in contexts for item in (job.items(c) if callable(job.items) else job.items)]


async def _attempt(
    job: Job[Item, R], model: Model, judge: Model | None, context: Context, item: Item
) -> Sequence[R]:
    records = await job.procedure(context.wrap(model) if context.name else model, judge, item)
    for record in records:
        record.condition, record.user = context.name, record.user or context.user
    return records


def backends_of(job: Job[Any, Any], model: Backend) -> list[Backend]:
    return list(filter(None, [model, job.judge, job.conditions.profiler if job.conditions else None]))


def default_folder(info: RunInfo, *backends: Backend | None) -> Path:
    """Named by the settings, so that the same command resumes and a changed one starts afresh."""
    model = slug(str(info.settings["model"].get("name", "")))
    code = [backend.code for backend in backends if isinstance(backend, FunctionModel)]
    return Path("runs", f"{info.experiment}-{model}-{digest(info.settings, *code)[:8]}")


def slug(model: str) -> str:
    return re.sub(r"[^\w.]+", "-", model.rsplit("/")[-1]).strip("-")[-40:]
