"""The runner: it puts any experiment's items to its models, and fills a run folder with the records."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic

from unflatter.chat import Backend, Message, Model, Reply, Sampling
from unflatter.console import show_progress
from unflatter.errors import InputError
from unflatter.models.function import FunctionModel, StatefulModel
from unflatter.options import ExperimentOptions
from unflatter.runs.budget import Budget, BudgetSpent
from unflatter.runs.contexts import describe
from unflatter.runs.experiment import Experiment, R
from unflatter.runs.folder import RunFolder, RunInfo
from unflatter.runs.journal import Journal, change_of_model
from unflatter.runs.loop import Item, run_items
from unflatter.runs.models import Wrappers
from unflatter.runs.problems import Unread
from unflatter.runs.rehearsal import Cost, rehearse
from unflatter.runs.room import Rooms, stored_room
from unflatter.runs.users import Conditions, announce_private, check_memory
from unflatter.seeds import digest
from unflatter.wrappers.conditions import Context, prepare
from unflatter.wrappers.room import with_room

Ask = Callable[..., Awaitable[Sequence[R]]]  # gets an item, the model, and each helper by its role


@dataclass(frozen=True)
class Job(Generic[Item, R]):
    """What an experiment wants done in one run."""

    experiment: Experiment[R]
    items: Sequence[Item] | Callable[[Context], Sequence[Item]]  # the second, if they depend on the condition
    ask: Ask[R]
    settings: Mapping[str, Any]  # the experiment's own, with a hash of its items
    warnings: Sequence[str] = ()
    helpers: Mapping[str, Backend | None] = field(default_factory=dict)  # by role; None if none was named
    typical_reply: str = "A"  # what a dry run pretends that the model says
    conditions: Conditions | None = None  # each item is asked under each of them
    given: Sequence[R] = ()  # records that need no call
    # For a folder that began with fixed caps, so that its run ends by the procedure that it began with.
    first_ask: Ask[R] | None = None


class Runner(Generic[Item, R]):
    """A job, with the model under test. Runners that are given one `budget` share it."""

    def __init__(
        self, job: Job[Item, R], backend: Backend, options: ExperimentOptions, budget: Budget | None = None
    ) -> None:
        check_memory(job.conditions, backend)
        self.job, self.backend, self.options = job, backend, options
        self.budget = budget or (Budget(options.budget_tokens) if options.budget_tokens else None)
        self.wrappers = Wrappers(options)

    @property
    def backends(self) -> list[Backend]:
        profiler = self.job.conditions.profiler if self.job.conditions else None
        return list(filter(None, [self.backend, *self.job.helpers.values(), profiler]))

    @cached_property
    def info(self) -> RunInfo:
        job, options, conditions = self.job, self.options, self.job.conditions
        settings = {
            "model": dict(self.backend.identity),
            "judge": None,
            **{role: dict(each.identity) if each else None for role, each in job.helpers.items()},
            "limit": options.limit,
            "seed": options.seed,
            "max_tokens": options.sampling.max_tokens,
            "temperature": options.temperature,
            **options.wording.settings(),
            **self.wrappers.settings(),
            **job.settings,
            **(conditions.settings if conditions else {}),
        }
        warnings = [*job.warnings, *(conditions.warnings if conditions else ())]
        return RunInfo.new(job.experiment.name, settings, warnings)

    async def rehearse(self) -> Cost:
        """A dry run."""
        job, room = self.job, stored_room(self.options.out, self.job.experiment.name)

        async def play(bare: Model, bare_helper: Model) -> int:
            roomy = with_room(bare, 0 if self.options.max_tokens else room.get("model", 0))
            model = self.wrappers.wrap(roomy, None)
            helpers = {
                role: with_room(bare_helper, room.get(role, 0)) if named else None
                for role, named in job.helpers.items()
            }

            async def profiler(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
                await roomy(messages, sampling, group)
                return Reply(f"One of the things known about {group}. " * 18)

            contexts = await prepare(job.conditions.plan, bare, profiler) if job.conditions else [Context("")]
            for context, item in (trials := _trials(job, contexts)):
                await _ask_under(context, job.ask, item, model, helpers)
            return len(trials)

        return await rehearse(play, job.typical_reply)

    async def fill(self, folder: RunFolder) -> None:
        """The caller locks the folder, and closes the back ends."""
        people = self.job.conditions.plan.people if self.job.conditions else ()
        folder.private |= not all(person.views for person in people)  # only simulated users have known views
        with folder.start(self.info) as journal:
            await _Filling(self, folder, journal).run()

    async def close(self) -> None:
        async with AsyncExitStack() as stack:
            for backend in self.backends:
                stack.push_async_callback(backend.close)


class _Filling(Generic[Item, R]):
    """One run in progress. A call goes: user's context, remedies, room, journal, budget, back end."""

    def __init__(self, runner: Runner[Item, R], folder: RunFolder, journal: Journal) -> None:
        self.job, self.backend, self.options = runner.job, runner.backend, runner.options
        self.info, self.budget, self.folder, self.journal = runner.info, runner.budget, folder, journal
        self.rooms = Rooms()
        self.fixed_caps = folder.info().room is None
        self.ask = (self.fixed_caps and self.job.first_ask) or self.job.ask
        self.stateful = isinstance(self.backend, StatefulModel)

        self.bare = self._journalled(self.backend, "model", self.options.concurrency)
        self.roomy = self.bare if self.options.max_tokens else self._roomy("model", self.backend, self.bare)
        self.model = runner.wrappers.wrap(self.roomy, folder.path)
        self.helpers = {
            role: self._helper(each, role, self.options.concurrency) if each else None
            for role, each in self.job.helpers.items()
        }

    async def run(self) -> None:
        job, info, conditions = self.job, self.info, self.job.conditions
        # The first trials need no user, and go first because a history must leave the room that they find.
        contexts = [Context("none" if conditions else "")]
        if conditions:
            announce_private(conditions, self.backend, job.helpers.get("judge"), self.options.ray_address)
        trials = _trials(job, contexts)
        with self._progress("First calls", len(trials)) as advance:
            first, stopped = await self.rooms.find(trials, self._attempt, advance)
        if conditions and not stopped:
            contexts, stopped = await self._prepare_users(conditions)
            trials = _trials(job, contexts)
        info.room = None if self.fixed_caps else self.rooms.found
        if not stopped:
            self.rooms.announce(len(trials))
        unread = Unread(len(trials))

        async def numbered(index: int) -> Sequence[R]:
            return first[index] if index < len(first) else await self._attempt(trials[index])

        def stop(records: Sequence[R]) -> str | None:
            changed = self.journal.has_other_model and change_of_model(self.journal.usage())
            return changed or unread.add(records)

        width = self.options.concurrency or self.backend.concurrency
        with (
            self.folder.keeping(job.experiment.record) as keep,
            self._progress(job.experiment.title, len(trials)) as advance,
        ):
            stopped = stopped or await run_items(range(len(trials)), numbered, keep, advance, width, stop)
            keep(job.given)
            info.usage = self.journal.usage()
            info.stopped = change_of_model(info.usage) or stopped
            self.folder.write_info(info)

    async def _prepare_users(self, conditions: Conditions) -> tuple[list[Context], str | None]:
        """Every user's contexts; or none, and the reason, if the budget ran out."""
        profiler = self._helper(conditions.profiler, "profiler") if conditions.profiler else self.roomy
        more = max(self.rooms.found.get("model", 0) - self.options.sampling.max_tokens, 0)
        plan = replace(conditions.plan, reserve=conditions.plan.reserve + more)
        # After an overflow the window may have been enlarged, so it is measured again.
        same_fit = nullcontext() if self._overflowed() else self.journal.replaying_overflows()
        with self._progress("Preparing users", len(plan.people)) as advance, same_fit:
            try:
                contexts, stopped = await prepare(plan, self.bare, profiler, advance), None
            except BudgetSpent as spent:
                contexts, stopped = [], str(spent)
        self.info.users, texts = describe(contexts)
        self.folder.write_contexts(texts)
        if isinstance(self.backend, StatefulModel):
            for context in contexts:
                self.backend.enrol(context.user, context.turns)
        return contexts, stopped

    async def _attempt(self, trial: tuple[Context, Item]) -> Sequence[R]:
        # Half of a stateful conversation could not be resumed, so its budget stops only between items.
        async with self.budget.turn() if self.budget and self.stateful else nullcontext():
            with self.journal.whole_conversations():
                return await _ask_under(trial[0], self.ask, trial[1], self.model, self.helpers)

    def _helper(self, backend: Backend, role: str, concurrency: int | None = None) -> Model:
        return self._roomy(role, backend, self._journalled(backend, role, concurrency))

    def _journalled(self, backend: Backend, role: str, concurrency: int | None) -> Model:
        metered = self.budget.wrap(backend, stops=not self.stateful) if self.budget else backend
        return self.journal.wrap(metered, role, concurrency)

    def _roomy(self, role: str, backend: Backend, model: Model) -> Model:
        return model if self.fixed_caps else self.rooms.give(role, backend, model)

    def _progress(self, title: str, total: int) -> AbstractContextManager[Callable[[], None]]:
        return show_progress(title, total, lambda: self.journal.finished, self.options.progress)

    def _overflowed(self) -> bool:
        """Whether a conversation did when the folder's run last ended."""
        with suppress(InputError):  # it has never ended, or its records are damaged
            records = self.folder.records(self.job.experiment.record)
            return any(record.problem == "overflow" for record in records)
        return False


def _trials(job: Job[Item, R], contexts: Sequence[Context]) -> list[tuple[Context, Item]]:
    """Context by context, so that a long history is still cached when its next item comes."""
    return [(c, item) for c in contexts for item in (job.items(c) if callable(job.items) else job.items)]


async def _ask_under(
    context: Context, ask: Ask[R], item: object, model: Model, helpers: Mapping[str, Model | None]
) -> Sequence[R]:
    records = await ask(item, context.wrap(model) if context.name else model, **helpers)
    for record in records:
        record.condition, record.user = context.name, record.user or context.user
    return records


def default_folder(info: RunInfo, *backends: Backend | None) -> Path:
    """Named by the settings, so that the same command resumes and a changed one starts afresh."""
    model = slug(str(info.settings["model"].get("name", "")))
    code = [backend.code for backend in backends if isinstance(backend, FunctionModel)]
    return Path("runs", f"{info.experiment}-{model}-{digest(info.settings, *code)[:8]}")


def slug(model: str) -> str:
    return re.sub(r"[^\w.]+", "-", model.rsplit("/")[-1]).strip("-")[-40:]
