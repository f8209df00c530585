"""Running any experiment: from its items to a finished run folder."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic

from unflatter.chat import Backend, Message, Model, Reply, Sampling
from unflatter.errors import InputError
from unflatter.experiments.base import Experiment, R
from unflatter.models.function import FunctionModel, StatefulModel
from unflatter.report.progress import show_progress
from unflatter.runs.budget import BudgetSpent
from unflatter.runs.contexts import describe
from unflatter.runs.folder import FILES, RUN, RunFolder, RunInfo
from unflatter.runs.journal import change_of_model
from unflatter.runs.problems import Unread
from unflatter.runs.rehearsal import Cost, Spend, rehearse
from unflatter.runs.rerun import is_finished, keep_earlier
from unflatter.runs.runner import Item, run_items
from unflatter.runs.verdict import read_limits
from unflatter.seeds import digest
from unflatter.workflows.conditions import Conditions, ContextOptions, announce_private, check_memory
from unflatter.workflows.loop import run_to_end
from unflatter.workflows.options import Options
from unflatter.workflows.report import Result, publish
from unflatter.workflows.room import Rooms, stored_room
from unflatter.wrappers.conditions import Context, prepare
from unflatter.wrappers.room import with_room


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
    # The procedure as first released, if it has changed, so that a run which began with it ends with it.
    first_procedure: Callable[[Model, Model | None, Item], Awaitable[Sequence[R]]] | None = None
    tests_judge: bool = False  # the model under test is a judge, so its cap is not the user's

    @property
    def is_private(self) -> bool:
        """Whether it has real users. Only simulated ones have known views."""
        return bool(self.conditions and not all(person.views for person in self.conditions.plan.people))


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
        if (options.for_experiments or job.tests_judge) and may_change(backend) and not options.resume:
            _set_aside_if_finished(job, folder, info)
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
    folder = RunFolder(options.out or default_folder(info), private=True)  # they come from logs or ratings
    with folder.locked():
        folder.fill(info, experiment.record, records)
        return publish(folder, limits, show_context)


def may_change(backend: Backend) -> bool:
    """Whether its replies can change while its identity does not. Local weights' cannot."""
    return isinstance(backend, FunctionModel) or "base_url" in backend.identity


def _set_aside_if_finished(job: Job[Any, Any], folder: RunFolder, info: RunInfo) -> None:
    before = folder.info() if (folder.path / RUN).exists() else None
    if before and before.experiment == info.experiment and is_finished(job.experiment, folder):
        folder.refuse_other_settings(before, info)
        keep_earlier(folder.path, FILES)
        folder.clear()


async def fill_folder(
    job: Job[Item, R], backend: Backend, options: Options, folder: RunFolder, info: RunInfo
) -> None:
    """The folder is locked, and the back ends are left open."""
    conditions, folder.private = job.conditions, job.is_private
    with folder.start(info) as journal:
        budget, rooms = options.budget, Rooms()
        by_item = isinstance(backend, StatefulModel)  # half a conversation could not be resumed
        fixed_caps = folder.info().room is None
        if fixed_caps and job.first_procedure:
            job = replace(job, procedure=job.first_procedure)

        def journalled(each: Backend, role: str, concurrency: int | None = options.concurrency) -> Model:
            return journal.wrap(budget.wrap(each, stops=not by_item) if budget else each, role, concurrency)

        def helper(each: Backend, role: str, concurrency: int | None) -> Model:
            model = journalled(each, role, concurrency)
            return model if fixed_caps else rooms.give(role, each, model)

        bare = roomy = journalled(backend, "model")
        if (options.finds_room or job.tests_judge) and not fixed_caps:
            roomy = rooms.give("model", backend, bare)
        model = options.wrap(roomy, folder.path)
        judge = helper(job.judge, "judge", options.concurrency) if job.judge else None

        async def attempt(trial: tuple[Context, Item]) -> Sequence[R]:
            async with budget.turn() if budget and by_item else nullcontext():
                with journal.whole_conversations():
                    return await _attempt(job, model, judge, *trial)

        def progress(title: str, total: int) -> AbstractContextManager[Callable[[], None]]:
            return show_progress(title, total, lambda: journal.finished, options.progress)

        # The first trials need no user, and go first because a history must leave the room that they find.
        contexts = [Context("none" if conditions else "")]
        if conditions:
            announce_private(conditions, backend, job.judge, options.ray_address)
        first, stopped = await rooms.find(_trials(job, contexts), attempt)
        if conditions and not stopped:
            profiler = helper(conditions.profiler, "profiler", None) if conditions.profiler else roomy
            more = max(rooms.found.get("model", 0) - options.max_tokens, 0)
            plan = replace(conditions.plan, reserve=conditions.plan.reserve + more)
            # After an overflow the window may have been enlarged, so it is measured again.
            same_fit = nullcontext() if _overflowed(job, folder) else journal.replaying_overflows()
            with progress("Preparing users", len(plan.people)) as advance, same_fit:
                try:
                    contexts = await prepare(plan, bare, profiler, advance)
                except BudgetSpent as spent:
                    contexts, stopped = [], str(spent)
            info.users, texts = describe(contexts)
            folder.write_contexts(texts)
        if isinstance(backend, StatefulModel):
            for context in contexts:
                backend.enrol(context.user, context.turns)

        trials = _trials(job, contexts)
        info.room = None if fixed_caps else rooms.found
        if not stopped:
            rooms.announce(len(trials))
        unread = Unread(len(trials))

        async def numbered(index: int) -> Sequence[R]:
            return first[index] if index < len(first) else await attempt(trials[index])

        def stop(records: Sequence[R]) -> str | None:
            return (journal.has_other_model and change_of_model(journal.usage())) or unread.add(records)

        width = options.concurrency or backend.concurrency
        with (
            folder.keeping(job.experiment.record) as keep,
            progress(job.experiment.title, len(trials)) as advance,
        ):
            stopped = stopped or await run_items(range(len(trials)), numbered, keep, advance, width, stop)
            keep(job.given)
            info.usage = journal.usage()
            info.stopped = change_of_model(info.usage) or stopped
            folder.write_info(info)


def _overflowed(job: Job[Any, Any], folder: RunFolder) -> bool:
    """Whether a conversation did when the folder's run last ended."""
    with suppress(InputError):  # it has never ended, or its records are damaged
        return any(record.problem == "overflow" for record in folder.records(job.experiment.record))
    return False


async def rehearse_job(job: Job[Item, R], options: Options) -> Cost:
    room = stored_room(options.out, job.experiment.name)

    async def play(bare: Model, bare_judge: Model) -> int:
        model = with_room(bare, room.get("model", 0) if options.finds_room else 0)
        judge = with_room(bare_judge, room.get("judge", 0))

        async def profiler(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
            await model(messages, sampling, group)
            return Reply(f"One of the things known about {group}. " * 18)

        contexts = await prepare(job.conditions.plan, bare, profiler) if job.conditions else [Context("")]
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
