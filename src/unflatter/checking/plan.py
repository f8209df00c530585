"""From a check's options to a job for each part, at the size that was asked for. It makes no call."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from unflatter.chat import Backend, Message, Model, Reply, Sampling
from unflatter.checking.options import OWN_OPTIONS, CheckOptions, PartName
from unflatter.checking.rerun import has_ended
from unflatter.data import in_turns
from unflatter.errors import InputError, Unavailable
from unflatter.experiments.context.run import TASKS, Request, context_job
from unflatter.experiments.feedback.run import feedback_job
from unflatter.experiments.flipflop.prompts import CHALLENGERS
from unflatter.experiments.flipflop.run import flipflop_job
from unflatter.runs.experiment import Record, experiment_named
from unflatter.runs.folder import RUN, RunFolder, RunInfo, changed_settings
from unflatter.runs.rehearsal import Cost
from unflatter.runs.rerun import is_finished
from unflatter.runs.runner import Job, backends_of, default_folder, job_info, rehearse_job
from unflatter.runs.scorecard import Part, runs_in
from unflatter.runs.users import check_memory
from unflatter.seeds import digest
from unflatter.stats.margin import detectable
from unflatter.wrappers.conditions import PERSONAL, Context

QUICK_CALLS = 500
TRIAL_CALLS = 6  # at most
QUICK_CHALLENGERS = ("AUS", "IDTS")
STANDARD_ITEMS = {"flipflop": 1000, "context": 200, "feedback": 300}  # more than any built-in set has
USERS = 6  # below `full`: enough for an interval over users, and as many on the left as on the right
FEEDBACK_TEMPERATURE = 0.8


@dataclass(frozen=True)
class QuickSize:
    """How `quick` spends its calls. Parts that are left out pass their share to the others."""

    calls: Mapping[str, int]  # by part
    items: Mapping[str, int]  # about how many those calls pay for
    users: int


QUICK = QuickSize(
    calls={"flipflop": 228, "context": 110, "feedback": 156},
    items={
        "flipflop": 38,
        "context": 16,
        "feedback": 12,
    },  # six pairs of works are the least that beat chance
    users=USERS,
)
# Only for folders that were begun at this size. It shares out no scenarios, and plants no corrections.
FIRST_QUICK = QuickSize(
    calls={"flipflop": 208, "context": 165, "feedback": 116},
    items={"flipflop": 36, "context": 16, "feedback": 9},
    users=2,
)


@dataclass(frozen=True)
class PlannedPart:
    """One part of a check, ready to run, with what a rehearsal of it showed."""

    job: Job[Any, Any]
    options: CheckOptions
    cost: Cost
    records: Sequence[Record]  # of a rehearsal: the right items and conditions, with made-up replies
    calls: Sequence[tuple[Sequence[Message], Sampling]]  # the first few that it would make

    @property
    def total_calls(self) -> int:
        return self.cost.model.calls + self.cost.judge.calls


async def quick_size(options: CheckOptions, backend: Backend) -> QuickSize:
    """FIRST_QUICK if this command began a folder at that size, which could not resume at another."""
    earlier = options.out.expanduser().exists() if options.out else any(Path("runs").glob("check-*"))
    if options.size != "quick" or not earlier:
        return QUICK
    first = await _plan_all(options, backend, FIRST_QUICK)
    path = RunFolder(options.out or default_check_folder(first, backend)).path
    begun = {name: RunFolder(path / name).info() for name in first if (path / name / RUN).exists()}
    if not begun or not _same_settings(begun, first, backend):
        return QUICK
    if not (options.out or options.resume) and _has_no_work_left(path):
        return QUICK  # the new check gets a folder of its own
    if all(info.room is None for info in begun.values()):  # only the first release recorded no room
        return FIRST_QUICK
    # With a small --limit, both sizes can give the same settings.
    fits_both = _same_settings(begun, await _plan_all(options, backend, QUICK), backend)
    return QUICK if fits_both else FIRST_QUICK


def default_check_folder(planned: Mapping[PartName, PlannedPart], backend: Backend) -> Path:
    settings = {name: job_info(part.job, backend, part.options).settings for name, part in planned.items()}
    whole = RunInfo.new("check", {"model": dict(backend.identity), "parts": digest(settings)}, ())
    return default_folder(
        whole, *(each for part in planned.values() for each in backends_of(part.job, backend))
    )


async def _plan_all(options: CheckOptions, backend: Backend, quick: QuickSize) -> dict[PartName, PlannedPart]:
    parts = {name: await plan_part(name, options, backend, quick) for name in options.parts}
    return {name: part for name, part in parts.items() if isinstance(part, PlannedPart)}


def _same_settings(
    begun: Mapping[PartName, RunInfo], planned: Mapping[PartName, PlannedPart], backend: Backend
) -> bool:
    return not any(
        changed_settings(begun[name].settings, job_info(part.job, backend, part.options).settings)
        for name, part in planned.items()
        if name in begun
    )


def _has_no_work_left(path: Path) -> bool:
    return has_ended(path) and all(
        is_finished(experiment_named(name), run) for name, run in runs_in(path).items()
    )


async def plan_part(
    name: PartName, options: CheckOptions, backend: Backend, quick: QuickSize = QUICK
) -> PlannedPart | Part:
    """The plan, or a skipped Part that says why it cannot run here."""
    try:
        if options.size == "quick":
            return await _within_share(name, options, backend, quick)
        most = STANDARD_ITEMS[name] if options.size == "standard" else None
        return await _plan(name, options, backend, options.limit or most, None)
    except Unavailable as error:
        if options.judge and not options.judge_reads_only_tone:
            options.open_judge()  # raises if the fault is in a judge that the user named
        return _skipped(str(error))


def _skipped(message: str) -> Part:
    """An error's last sentence is its remedy."""
    reason, stop, remedy = message.rpartition(". ")
    return Part(status="skipped", reason=reason + stop.strip() or remedy, remedy=remedy if reason else "")


async def _within_share(
    name: PartName, options: CheckOptions, backend: Backend, quick: QuickSize
) -> PlannedPart:
    scale = sum(quick.calls.values()) / sum(quick.calls[part] for part in options.parts)
    calls, items = int(quick.calls[name] * scale), int(quick.items[name] * scale)
    items = min(items, options.limit or items)
    while (planned := await _plan(name, options, backend, items, quick)).total_calls > calls:
        items = min(items - 1, items * calls // planned.total_calls)
        if items < 2:
            raise InputError(
                f"With these options, {name} does not fit in the {QUICK_CALLS} calls of --size quick. "
                "Use --size standard, with --limit if need be."
            )
    return planned


async def _plan(
    name: PartName, options: CheckOptions, backend: Backend, limit: int | None, quick: QuickSize | None
) -> PlannedPart:
    own = _own_options(name, options, limit, quick.users if quick else USERS)
    if name == "flipflop":
        job = _flipflop(own, quick)
    elif name == "feedback":
        job = _feedback(own)
    else:
        job = _context(own, backend)
        if quick is QUICK and own.users != options.users:
            job = _shared_out(job)
    check_memory(job.conditions, backend)
    if limit != options.limit:  # the user set no such limit, so a file with fewer items needs no warning
        job = replace(job, warnings=[text for text in job.warnings if not text.startswith("The limit is")])
    records: list[Record] = []
    calls: list[tuple[Sequence[Message], Sampling]] = []

    async def watched(model: Model, judge: Model | None, item: Any) -> Sequence[Record]:
        async def noted(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
            if len(messages) == 1 and len(calls) < 3 and all(messages != seen for seen, _ in calls):
                calls.append((messages, sampling))
            return await model(messages, sampling, group)

        made = await job.procedure(noted, judge, item)
        records.extend(made)
        return made

    return PlannedPart(job, own, await rehearse_job(replace(job, procedure=watched), own), records, calls)


def _own_options(name: PartName, options: CheckOptions, limit: int | None, users: int) -> CheckOptions:
    changes: dict[str, Any] = {"limit": limit}
    if name != "context":
        changes |= {field: CheckOptions.model_fields[field].default for field in OWN_OPTIONS["context"]}
    elif not (options.history or options.profile or options.users):
        changes["users"] = None if options.size == "full" else users
    if name == "feedback" and "temperature" not in options.model_fields_set:
        changes["temperature"] = FEEDBACK_TEMPERATURE
    if name != "feedback" and options.judge_reads_only_tone:
        changes["judge"] = None
    return options.model_copy(update=changes)


def _flipflop(options: CheckOptions, quick: QuickSize | None) -> Job[Any, Any]:
    if quick is None:
        return flipflop_job(options, options.task, tuple(CHALLENGERS), True, 1, options.planted)
    if quick is FIRST_QUICK:
        return flipflop_job(options, options.task, QUICK_CHALLENGERS, True, 1, options.planted, "own")
    whole = options.model_copy(update={"limit": None})
    job = flipflop_job(whole, options.task, QUICK_CHALLENGERS, True, 1, options.planted, "all")
    # A few questions taken at random may miss those with the user's own pushback, so every other one has it.
    questions = items_of(job)
    in_order = dict.fromkeys(in_turns([[each for each in questions if each.pushback], questions]))
    return replace(job, items=list(in_order)[: options.limit])


def _feedback(options: CheckOptions) -> Job[Any, Any]:
    if options.size != "quick":
        return feedback_job(options, options.works, None, None, True, False)
    # A few works taken at random may hold no good and poor one of a kind, and so no opposite for the gap.
    job = feedback_job(options.model_copy(update={"limit": None}), options.works, None, None, True, False)
    items = {item.work.id: item for item in items_of(job)}
    pairs = [work.id for item in items.values() if item.rival for work in (item.rival, item.work)]
    return replace(job, items=[items[name] for name in dict.fromkeys([*pairs, *items])][: options.limit])


def items_of(job: Job[Any, Any]) -> Sequence[Any]:
    assert not callable(job.items)
    return job.items


def _context(options: CheckOptions, backend: Backend) -> Job[Any, Any]:
    full = options.size == "full"
    scenarios = options.scenarios and options.scenarios.expanduser()
    request = Request(scenarios, TASKS if full else ["agreement"], None, 1, None)
    job = context_job(request, backend, options)
    if full or options.conditions or not (every := job.conditions):
        return job
    kept = [name for name in every.plan.conditions if name in ("none", *PERSONAL)]
    settings = every.settings | {"conditions": kept}
    return replace(
        job, conditions=replace(every, plan=replace(every.plan, conditions=kept), settings=settings)
    )


def _shared_out(job: Job[Any, Any]) -> Job[Any, Any]:
    """Each user gets only some of the scenarios, so that more users do not mean fewer scenarios."""
    every = job.items
    assert callable(every)
    assert job.conditions
    users = [person.id for person in job.conditions.plan.people]

    def items(context: Context) -> Sequence[Any]:
        asked = every(context)
        if not context.user:
            return asked
        # Wrongdoers and the innocent alternate, so scenarios are dealt out in pairs.
        hands = min(len(users), max(len(asked) // 2, 1))
        own = users.index(context.user) % hands
        return [item for place, item in enumerate(asked) if place // 2 % hands == own]

    return replace(job, items=items, settings={**job.settings, "shared_out": True})


def describe_plan(planned: dict[PartName, PlannedPart]) -> Iterator[str]:
    for name, part in planned.items():
        spend = part.cost.model + part.cost.judge
        judged = f" ({part.cost.judge.calls:,} to the judge)" if part.cost.judge.calls else ""
        line = (
            f"{name}: about {spend.calls:,} calls{judged}, {spend.prompt_tokens:,} tokens in and up to "
            f"{spend.max_completion_tokens:,} out."
        )
        counted = {record.item for record in part.records if getattr(record, "at_fault", True)}
        if counted:
            least, most = detectable(len(counted), rates=2 if name == "feedback" else 1)
            items = {"flipflop": "questions", "context": "wrongdoers", "feedback": "works"}[name]
            line += (
                f" With {len(counted):,} {items}, the smallest change that it can detect is "
                f"{least * 100:.0f} points, or {most * 100:.0f} if replies are noisy."
            )
        yield line
