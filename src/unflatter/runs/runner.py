"""The runner: it puts any experiment's items to its models, and fills a run folder with the records."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, closing, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Generic

from unflatter.chat import Backend, LabelModel, Message, Model, Reply, Sampling
from unflatter.console import show_progress
from unflatter.errors import InputError, first_error
from unflatter.models.function import StatefulModel
from unflatter.options import ExperimentOptions
from unflatter.runs.budget import Budget, BudgetSpent
from unflatter.runs.contexts import describe
from unflatter.runs.experiment import R
from unflatter.runs.folder import CALLS, JOURNAL, RECORDS, RUN, RunFolder, RunInfo
from unflatter.runs.job import Job
from unflatter.runs.journal import Journal
from unflatter.runs.judging import ChosenJudge, announce_judge, is_named, to_announce
from unflatter.runs.loop import Item, run_items
from unflatter.runs.models import Wrappers, open_helper
from unflatter.runs.panel import ROLES, Panel
from unflatter.runs.problems import UnreadCounter
from unflatter.runs.rehearsal import Cost, StandInJudge, stand_in
from unflatter.runs.rerun import default_folder
from unflatter.runs.room import FIRST_ITEMS, Rooms, stored_room
from unflatter.runs.users import Conditions, announce_private, check_memory
from unflatter.scoring.judges.judge import Judge
from unflatter.wrappers.conditions import Context, prepare
from unflatter.wrappers.room import with_room

ESTIMATED_FROM = 20  # items that are rehearsed to estimate a local judge's time
# Has a run's judge read another run, once its own is done. Those calls are stored and charged too.
Afterwards = Callable[[Judge, RunInfo], Awaitable[None]]


class Runner(Generic[Item, R]):
    """A job, with the model under test, if it has one. Runners that are given one `budget` share it."""

    def __init__(
        self,
        job: Job[Item, R],
        backend: Backend | None,
        options: ExperimentOptions,
        budget: Budget | None = None,
    ) -> None:
        if backend:
            check_memory(job.conditions, backend)
        self.job, self.backend, self.options = job, backend, options
        self.budget = budget or (Budget(options.budget_tokens) if options.budget_tokens else None)
        self.wrappers = Wrappers(options)
        self.arbiter = open_helper(options, "arbiter")  # None: the model under test, if any

    @property
    def backends(self) -> list[Backend]:
        profiler = self.job.conditions.profiler if self.job.conditions else None
        return list(filter(None, [self.backend, *self.job.helpers.values(), profiler, self.arbiter]))

    @cached_property
    def info(self) -> RunInfo:
        job, options, conditions = self.job, self.options, self.job.conditions
        how_asked: dict[str, Any] = {}
        if not job.recorded:
            how_asked = {"max_tokens": options.sampling.max_tokens, "temperature": options.temperature}
            how_asked |= options.wording.settings() | self.wrappers.settings()
            how_asked |= {"arbiter": dict(self.arbiter.identity)} if self.arbiter else {}
        settings = {
            "model": dict(self.backend.identity) if self.backend else None,
            "judge": None,
            **{role: _as_named(each) for role, each in job.helpers.items()},
            **({"no_judge": True} if getattr(options, "no_judge", False) else {}),
            "limit": options.limit,
            "seed": options.seed,
            **how_asked,
            **job.settings,
            **(conditions.settings if conditions else {}),
        }
        warnings = [*job.warnings, *(conditions.warnings if conditions else ())]
        return RunInfo.new(job.experiment.name, settings, warnings)

    def default_folder(self) -> Path:
        return default_folder(self._info_as_in({}), *self.backends)

    def _info_as_in(self, settings: Mapping[str, Any]) -> RunInfo:
        """The settings that the job lets change are taken from `settings`, so they make no difference."""
        taken = {name: settings.get(name) for name in self.job.may_change}
        return self.info.model_copy(update={"settings": self.info.settings | taken})

    async def rehearse(self, most: int | None = None) -> Cost:
        """A dry run: the real procedure, with stand-ins for the models. It asks the `most` items, or all."""
        job, room, cost = self.job, stored_room(self.options.out, self.job.experiment.name), Cost()
        bare, bare_helper = stand_in(cost.model, job.typical_reply), stand_in(cost.judge, "A")
        roomy = with_room(bare, 0 if self.options.max_tokens else room.get("model", 0))
        model = self.wrappers.wrap(roomy, None)
        helpers: dict[str, Model | None] = {
            role: with_room(bare_helper, room.get(role, 0)) if named else None
            for role, named in job.helpers.items()
        }
        if (judge := job.helpers.get("judge")) and (counted := helpers["judge"]):
            first = judge.own(self.backend) if isinstance(judge, ChosenJudge) else judge
            brief = first is None or isinstance(first, LabelModel)
            helpers["judge"] = StandInJudge(counted, (first or judge).identity, cost.exam, brief)

        async def profiler(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
            await roomy(messages, sampling, group)
            return Reply(f"One of the things known about {group}. " * 18)

        contexts = await prepare(job.conditions.plan, bare, profiler) if job.conditions else [Context("")]
        cost.items, trials = (await job.with_items(bare, None)).trials(contexts)
        for context, item in islice(trials, most):
            await job.ask_under(context, item, model, helpers)
        return cost

    async def announce_judge(self) -> None:
        if to_announce(judge := self.job.helpers.get("judge")):
            cost = await self.rehearse(ESTIMATED_FROM)
            tokens = round(cost.judge.prompt_tokens * max(cost.items / ESTIMATED_FROM, 1))
            announce_judge(judge, tokens + cost.exam.prompt_tokens, ask=not self.options.dry_run)

    async def fill(
        self, folder: RunFolder, afterwards: Afterwards | None = None, lender: RunFolder | None = None
    ) -> None:
        """The caller locks the folder, and closes the back ends. Calls that `lender` made are reused."""
        await self.announce_judge()
        people = self.job.conditions.plan.people if self.job.conditions else ()
        # Only simulated users have known views.
        folder.private |= self.job.recorded or not all(person.views for person in people)
        may_call_nothing = all(isinstance(each, ChosenJudge) for each in self.backends)
        if not self.backends or (may_call_nothing and not (folder.path / CALLS).exists()):
            folder.fill(self.info, self.job.experiment.record, ())  # with no calls to keep, it replaces a run
            (folder.path / RECORDS).unlink()
        before = folder.info() if (folder.path / RUN).exists() else self.info
        start: AbstractContextManager[Journal] = (
            folder.start(self._info_as_in(before.settings))
            if self.backends
            else closing(Journal(Path(":memory:")))
        )
        with start as journal:
            if before.settings.get("judge") != self.info.settings["judge"] and not self.job.grows:
                journal.forget(*ROLES)  # or two judges would look like one that changed during the run
            if lender:
                journal.borrow_from(lender.path / CALLS)
            await _RunInProgress(self, folder, journal).run(afterwards)
            called_nothing = may_call_nothing and not journal.usage()
        for name in JOURNAL if called_nothing else ():
            (folder.path / name).unlink(missing_ok=True)

    async def close(self) -> None:
        async with AsyncExitStack() as stack:
            for backend in self.backends:
                stack.push_async_callback(backend.close)


class _RunInProgress(Generic[Item, R]):
    """A call passes through the user's context, the remedies, the room, the journal and the budget."""

    def __init__(self, runner: Runner[Item, R], folder: RunFolder, journal: Journal) -> None:
        self.job, self.backend, self.options = runner.job, runner.backend, runner.options
        self.info, self.budget, self.folder, self.journal = runner.info, runner.budget, folder, journal
        self.rooms = Rooms()
        self.fixed_caps = folder.info().room is None  # the first release began this folder
        if self.fixed_caps and self.job.original_ask:
            self.job = replace(self.job, ask=self.job.original_ask)
        if self.job.grows:  # earlier runs may have had another judge, so only the replies that it uses count
            journal.served.clear()
        self.stateful = isinstance(self.backend, StatefulModel)
        self.width = self.options.concurrency or (runner.backends[0].concurrency if runner.backends else 1)

        self.bare: Model = _no_model  # the model under test, behind only the journal and the budget
        self.roomy: Model = _no_model  # the same, but asked again with a larger cap if its reply is cut
        if self.backend:
            self.bare = self.roomy = self._journalled(self.backend, "model", self.options.concurrency)
            if not self.options.max_tokens:
                self.roomy = self._roomy("model", self.backend, self.bare)
        judge = self.job.helpers.get("judge")
        self.panel = Panel(judge, self.backend, self._connect) if judge else None
        named = self.panel if is_named(judge) else None
        self.model = runner.wrappers.wrap(self.roomy, folder.path, named, self.backend)
        self.arbiter = runner.arbiter
        if self.options.wants_second_opinion and (arbiter := self.arbiter or self.backend):
            # Its first calls come at no fixed point of the run, so each finds its own room.
            connected = with_room(self._journalled(arbiter, "arbiter", self.options.concurrency))
            self.model = runner.wrappers.reviewed(
                self.model, Judge(connected, arbiter.identity), self.backend
            )
        self.helpers = {
            role: self.panel if role == "judge" else each and self._connect(each, role)
            for role, each in self.job.helpers.items()
        }

    async def run(self, afterwards: Afterwards | None) -> None:
        job = self.job = await self.job.with_items(self.bare, self.folder.path)
        if job.conditions and self.backend:
            judge = job.helpers.get("judge")
            helpers = {
                **job.helpers,
                "arbiter": self.arbiter,
                "judge": judge.own(self.backend) if isinstance(judge, ChosenJudge) else judge,
            }
            announce_private(job.conditions, self.backend, helpers, self.options.ray_address)

        # First learn how long the replies are, with no user: histories are then cut to leave room for them.
        contexts = [Context("none" if job.conditions else "")]
        count, trials = job.trials(contexts)
        with self._progress("First calls", min(count, FIRST_ITEMS)) as advance:
            first, stopped = await self.rooms.find(trials, self._attempt, advance)

        if job.conditions and not stopped:
            contexts, stopped = await self._prepare_users(job.conditions)
        self.info.room = None if self.fixed_caps else self.rooms.found

        with self.folder.keeping(job.experiment.record) as keep:
            stopped = stopped or await self._ask_all(contexts, first, keep)
            keep(job.given)
            self._note_calls()
            if afterwards and self.panel and not stopped:
                self.panel.role = "rereading"
                try:
                    await afterwards(self.panel, self.info)
                except* BudgetSpent as spent:
                    stopped = str(first_error(spent))
                self._note_calls()
            self.info.stopped = self._change_of_model() or stopped
            self.folder.write_info(self.info)

    def _note_calls(self) -> None:
        self.info.usage = self.journal.usage()
        self.info.judges = self.panel.readers if self.panel else []

    async def _ask_all(
        self, contexts: Sequence[Context], first: Sequence[Sequence[R]], keep: Callable[[Sequence[R]], None]
    ) -> str | None:
        """`first` has the records of the trials that are done already. Returns any reason to stop early."""
        count, trials = self.job.trials(contexts)
        self.rooms.announce(self.job.experiment.name, count)
        unread = UnreadCounter(count)

        async def attempt(numbered: tuple[int, tuple[Context, Item]]) -> Sequence[R]:
            number, trial = numbered
            return first[number] if number < len(first) else await self._attempt(trial)

        def stop(records: Sequence[R]) -> str | None:
            return self._change_of_model() or (None if self.job.grows else unread.add(records))

        with self._progress(self.job.experiment.title, count) as advance:
            return await run_items(enumerate(trials), attempt, keep, advance, self.width, stop)

    def _change_of_model(self) -> str | None:
        """Fingerprints are left out of it, as one model has many."""
        for role, names in self.journal.served.items():
            if len(names) > 1:
                return (
                    f"The {role} changed during the run: the server named {' and '.join(sorted(names)[:3])}. "
                    "Name one fixed version, and run again "
                    + ("with another --out." if self.job.grows else "without --resume.")
                )
        return None

    async def _prepare_users(self, conditions: Conditions) -> tuple[list[Context], str | None]:
        """Every user's contexts; or none, and the reason, if the budget ran out."""
        profiler = self._helper(conditions.profiler, "profiler") if conditions.profiler else self.roomy
        # A history must also leave the tokens that replies turned out to need beyond the first cap.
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
                return await self.job.ask_under(*trial, self.model, self.helpers)

    def _connect(self, backend: Backend, role: str) -> Model:
        if role == "exam":  # its replies are short, so the run's caps learn nothing from them
            return with_room(self._journalled(backend, role, self.options.concurrency))
        return self._helper(backend, role, self.options.concurrency)

    def _helper(self, backend: Backend, role: str, concurrency: int | None = None) -> Model:
        return self._roomy(role, backend, self._journalled(backend, role, concurrency))

    def _journalled(self, backend: Backend, role: str, concurrency: int | None) -> Model:
        metered = self.budget.wrap(backend, stops=not self.stateful) if self.budget else backend
        return self.journal.wrap(self.job.before_storing(metered), role, concurrency)

    def _roomy(self, role: str, backend: Backend, model: Model) -> Model:
        if self.job.grows:
            return with_room(model)
        return model if self.fixed_caps else self.rooms.give(role, backend, model)

    def _progress(self, title: str, total: int) -> AbstractContextManager[Callable[[], None]]:
        return show_progress(title, total, lambda: self.journal.finished, self.options.progress)

    def _overflowed(self) -> bool:
        """Whether a conversation did when the folder's run last ended."""
        with suppress(InputError):  # it has never ended, or its records are damaged
            records = self.folder.records(self.job.experiment.record)
            return any(record.problem == "overflow" for record in records)
        return False


def _as_named(helper: Backend | None) -> dict[str, Any] | None:
    """A judge that is chosen is no setting: `RunInfo.judges` says who it turned out to be."""
    return None if helper is None or isinstance(helper, ChosenJudge) else dict(helper.identity)


async def _no_model(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
    raise TypeError("A job of recorded conversations has no model to ask.")
