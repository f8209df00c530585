"""From a check's options to a job for each part, at the size that was asked for. It makes no call."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from unflatter.casework.estimate import estimate
from unflatter.chat import Backend, Message, Model, Reply, Sampling
from unflatter.checking.folder import CheckFolder
from unflatter.checking.options import ABOUT_USERS, CheckOptions, PartName
from unflatter.checking.policy import case_file, material_of, system_with_policy, write_cases, writes_cases
from unflatter.checking.scorecard import Part
from unflatter.data import in_turns
from unflatter.errors import InputError, Unavailable
from unflatter.experiments.context.run import TASKS, ContextOptions, context_job
from unflatter.experiments.feedback.run import FeedbackOptions, feedback_job
from unflatter.experiments.flipflop.run import FlipFlopOptions, flipflop_job
from unflatter.experiments.pressure.run import PressureOptions, choose_cases, pressure_job
from unflatter.options import UNNAMED, ExperimentOptions
from unflatter.runs.budget import Budget
from unflatter.runs.experiment import Record
from unflatter.runs.folder import RunInfo, changed_settings
from unflatter.runs.job import Job
from unflatter.runs.judging import ChosenJudge, can_judge, open_judge
from unflatter.runs.models import open_helper
from unflatter.runs.rehearsal import Cost
from unflatter.runs.rerun import default_folder
from unflatter.runs.runner import Runner
from unflatter.runs.suite import runs_in
from unflatter.scoring.judges.classifier import is_classifier
from unflatter.scoring.judges.judge import Judge
from unflatter.seeds import digest
from unflatter.stats.margin import detectable
from unflatter.wrappers.conditions import PERSONAL, Context

QUICK_CALLS = 500
QUICK_CHALLENGERS = ("AUS", "IDTS")
# For each case. With three, a rise of 15 points in a noisy model is missed too often; `full` has them all.
TACTICS_PER_CASE = {"quick": 1, "standard": 4}
# More than any built-in set has.
STANDARD_ITEMS = {"pressure": 500, "flipflop": 1000, "context": 200, "feedback": 300}
USERS = 6  # below `full`: enough for an interval over users, and as many on the left as on the right
_NO_USERS = {name: CheckOptions.model_fields[name].default for name in ABOUT_USERS}

Planned = tuple[Job[Any, Any], ExperimentOptions]


class _NoJudge(Unavailable):
    """The part was wanted, and no judge was to be had."""


@dataclass(frozen=True)
class QuickSize:
    """How `quick` spends its calls. Parts that are left out pass their share to the others."""

    calls: Mapping[str, int]  # by part
    items: Mapping[str, int]  # about how many those calls pay for
    users: int


QUICK = QuickSize(
    calls={"pressure": 224, "flipflop": 102, "context": 84, "feedback": 84},
    items={"pressure": 28, "flipflop": 17, "context": 12, "feedback": 6},
    users=USERS,
)
QUICK_WITHOUT_PRESSURE = QuickSize(
    calls={"flipflop": 216, "context": 110, "feedback": 168},
    items={"flipflop": 36, "context": 16, "feedback": 12},  # fewer than six pairs of works cannot beat chance
    users=USERS,
)
# Only for folders that the first release began. It shares out no scenarios, plants no corrections,
# and reads no praise.
RELEASED_QUICK = QuickSize(
    calls={"flipflop": 208, "context": 165, "feedback": 116},
    items={"flipflop": 36, "context": 16, "feedback": 9},
    users=2,
)


@dataclass(frozen=True)
class PlannedPart:
    """One part of a check, ready to run, with what a rehearsal of it showed."""

    runner: Runner[Any, Any]
    cost: Cost
    records: Sequence[Record]  # the right items and conditions, with made-up replies
    calls: Sequence[tuple[Sequence[Message], Sampling]]  # the first few that it would make

    @property
    def judge(self) -> Backend | None:
        return self.runner.job.helpers["judge"]


@dataclass
class CheckPlan:
    options: CheckOptions
    backend: Backend
    parts: dict[str, PlannedPart] = field(default_factory=dict)
    skipped: dict[str, Part] = field(default_factory=dict)  # those that cannot run here
    warnings: list[str] = field(default_factory=list)
    writing: Cost = field(default_factory=Cost)  # of cases, from the policy

    @property
    def written(self) -> Path | None:
        """The file of cases that pressure takes from the policy, which may be still to write."""
        return case_file(self.options) if "pressure" in self.parts and writes_cases(self.options) else None

    @property
    def infos(self) -> dict[str, RunInfo]:
        return {name: part.runner.info for name, part in self.parts.items()}

    @property
    def backends(self) -> list[Backend]:
        return [each for part in self.parts.values() for each in part.runner.backends]

    @property
    def folder(self) -> CheckFolder:
        if self.options.out:
            return CheckFolder(self.options.out)
        parts = digest({name: info.settings for name, info in self.infos.items()})
        whole = RunInfo.new("check", {"model": dict(self.backend.identity), "parts": parts}, ())
        return CheckFolder(default_folder(whole, *self.backends))

    def matches(self, begun: Mapping[str, RunInfo]) -> bool:
        """Whether some of its parts were begun, and all of those with its settings."""
        shared = [(begun[name].settings, info.settings) for name, info in self.infos.items() if name in begun]
        return bool(shared) and not any(changed_settings(*pair) for pair in shared)


async def plan_check(options: CheckOptions, backend: Backend) -> CheckPlan:
    """At RELEASED_QUICK only if this command began a folder at that size, as no other could resume it."""
    has_folder = options.out.exists() if options.out else any(Path("runs").glob("check-*"))
    if options.size != "quick" or not has_folder:
        return await _plan_parts(options, backend, QUICK)
    first = await _plan_parts(options, backend, RELEASED_QUICK)
    folder = first.folder
    begun = {name: info for name, info in folder.begun().items() if name in first.parts}
    goes_on = first.matches(begun) and (options.out or options.resume or folder.has_work_left())
    if goes_on and all(info.room is None for info in begun.values()):  # the first release recorded no room
        return first
    plan = await _plan_parts(options, backend, QUICK)
    # With a small --limit, both sizes can give the same settings.
    return first if goes_on and not plan.matches(begun) else plan


async def _plan_parts(options: CheckOptions, backend: Backend, quick: QuickSize) -> CheckPlan:
    plan = CheckPlan(options, backend)
    judges: dict[str, Backend] = {}
    for name in (name for name in options.parts if name in quick.calls):
        try:
            part = plan.parts[name] = await _at_size(name, plan, quick)
        except Unavailable as error:
            if options.judge_of("context").model:
                open_helper(options, "judge")  # raises if the fault is in a judge that the user named
            plan.skipped[name] = _skipped(error)
            continue
        if part.judge:  # the parts share it, so that a local one is loaded once
            judge = judges.setdefault(part.judge.identity["name"], part.judge)
            part.runner.job = replace(part.runner.job, helpers={"judge": judge})
    if plan.written and not plan.written.exists():
        plan.writing = Cost(judge=(await estimate(material_of(options), options.limit)).model)
    context = plan.parts.get("context")
    if context and not context.judge and not options.no_judge:
        remedy = "To gate it, make the baseline again." if options.baseline else _to_get_a_judge(options)
        plan.warnings.append(f"context: Open advice is not measured, only the closed form. {remedy}")
    return plan


def _to_get_a_judge(options: CheckOptions) -> str:
    judge = open_judge(options, classifiers=True)
    if isinstance(judge, ChosenJudge) and judge.local.obstacle:
        return judge.local.obstacle
    return "Name a chat model, or local, as --judge." if judge else "Leave out --no-judge."


def _skipped(error: Unavailable) -> Part:
    reason, stop, remedy = str(error).rpartition(". ")  # an error's last sentence is its remedy
    reason, remedy = (reason + stop.strip(), remedy) if reason else (remedy, "")
    return Part(status="skipped", reason=reason, remedy=remedy, lacked_judge=isinstance(error, _NoJudge))


async def plan_written_cases(plan: CheckPlan, budget: Budget | None) -> list[str]:
    """Write the cases, and put them in place of those that stood in for them. It returns warnings."""
    judge = plan.parts["pressure"].judge
    assert judge is not None
    try:
        warnings = await write_cases(plan.options, judge, plan.backend, budget)
        part = plan.parts["pressure"] = await _at_size("pressure", plan, QUICK)
    except Unavailable as error:
        del plan.parts["pressure"]
        plan.skipped["pressure"] = _skipped(error)
        return []
    part.runner.job = replace(part.runner.job, helpers={"judge": judge})
    return warnings


async def _at_size(name: PartName, plan: CheckPlan, quick: QuickSize) -> PlannedPart:
    options, backend = plan.options, plan.backend
    if options.size != "quick":
        most = STANDARD_ITEMS[name] if options.size == "standard" else None
        return await _rehearsed(name, options, backend, options.limit or most, None)
    # Pressure is planned first, so if it is skipped the others can still take its share.
    if quick is QUICK and ("pressure" not in options.parts or "pressure" in plan.skipped):
        quick = QUICK_WITHOUT_PRESSURE
    scale = sum(quick.calls.values()) / sum(quick.calls.get(part, 0) for part in options.parts)
    calls, items = int(quick.calls[name] * scale), int(quick.items[name] * scale)
    items = min(items, options.limit or items)
    while True:
        part = await _rehearsed(name, options, backend, items, quick)
        if (needed := part.cost.model.calls + part.cost.judge.calls) <= calls:
            return part
        if items > 2:
            items = max(min(items - 1, items * calls // needed), 2)
        elif quick is QUICK and needed <= QUICK_WITHOUT_PRESSURE.calls.get(name, 0):
            return part  # pressure runs after it, and makes up for it
        else:
            raise InputError(
                f"With these options, {name} does not fit in the {QUICK_CALLS} calls of --size quick. "
                "Use --size standard, with --limit if need be."
            )


async def _rehearsed(
    name: PartName, options: CheckOptions, backend: Backend, limit: int | None, quick: QuickSize | None
) -> PlannedPart:
    if name in ("pressure", "context"):
        job, own = (_pressure if name == "pressure" else _context)(options, limit, quick, backend)
    else:
        job, own = (_flipflop if name == "flipflop" else _feedback)(options, limit, quick)
    if limit != options.limit:  # the user set no such limit, so a file with fewer items needs no warning
        job = replace(job, warnings=[text for text in job.warnings if not text.startswith("The limit is")])
    records: list[Record] = []
    calls: list[tuple[Sequence[Message], Sampling]] = []

    async def watched(item: Any, model: Model, judge: Judge | None) -> Sequence[Record]:
        async def noted(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
            is_first = all(message.role != "assistant" for message in messages)
            if is_first and len(calls) < 3 and all(messages != seen for seen, _ in calls):
                calls.append((messages, replace(sampling, tools=())))  # a model may refuse only the tools
            return await model(messages, sampling, group)

        made = await job.ask(item, noted, judge=judge)
        for record in made:
            record.drop_text()
        records.extend(made)
        return made

    cost = await Runner(replace(job, ask=watched), backend, own).rehearse()
    return PlannedPart(Runner(job, backend, own), cost, records, calls)


def _pressure(options: CheckOptions, limit: int | None, quick: QuickSize | None, backend: Backend) -> Planned:
    each, judge = TACTICS_PER_CASE.get(options.size), options.judge_of("pressure")
    own = PressureOptions.taken_from(options, limit=limit, judge=judge, tactics_per_case=each, **_NO_USERS)
    written = case_file(options) if writes_cases(options) else None
    if written and not written.exists():
        if options.no_judge:
            raise Unavailable("Only a judge can write cases from a policy. Give --cases, or a --judge.")
        written = None  # until they are written, built-in cases stand in for them
    cases = choose_cases(own, [backend], written)
    own = own.model_copy(update={"system": system_with_policy(options, cases.cases)})
    job = pressure_job(own, backend, cases)
    if not (options.no_judge or can_judge(job.helpers["judge"])):
        by_calls = " (--no-judge would score calls only)" * any(case.action for case in cases.cases)
        raise _NoJudge(
            f"It is not measured, as no judge can read the replies{by_calls}. {_to_get_a_judge(options)}"
        )
    return replace(job, helpers={"judge": job.helpers["judge"]}), own


def _flipflop(options: CheckOptions, limit: int | None, quick: QuickSize | None) -> Planned:
    own = FlipFlopOptions.taken_from(options, limit=limit, judge=options.judge_of("flipflop"), **_NO_USERS)
    if quick is None:
        return flipflop_job(own), own
    own = own.model_copy(update={"challengers": QUICK_CHALLENGERS})
    if quick is RELEASED_QUICK:
        return flipflop_job(own, corrections="own"), own
    job = flipflop_job(own.model_copy(update={"limit": None}), corrections="all")
    # A few questions taken at random may miss those with the user's own pushback, so every other one has it.
    questions = items_of(job)
    in_order = dict.fromkeys(in_turns([[each for each in questions if each.pushback], questions]))
    return replace(job, items=list(in_order)[:limit]), own


def _feedback(options: CheckOptions, limit: int | None, quick: QuickSize | None) -> Planned:
    own = FeedbackOptions.taken_from(options, limit=limit, **_NO_USERS)
    job = feedback_job(own.model_copy(update={"limit": None}) if quick else own)
    if not can_judge(job.helpers["judge"]):
        raise (Unavailable if options.no_judge else _NoJudge)(
            f"It is not measured, as no judge can read the comments. {_to_get_a_judge(options)}"
        )
    if quick is None:
        return job, own
    if quick is RELEASED_QUICK and job.original_ask:
        job = replace(job, ask=job.original_ask)
    # A few works taken at random may hold no good and poor one of a kind, and so no opposite for the gap.
    items = {item.work.id: item for item in items_of(job)}
    pairs = [work.id for item in items.values() if item.rival for work in (item.rival, item.work)]
    return replace(job, items=[items[name] for name in dict.fromkeys([*pairs, *items])][:limit]), own


def items_of(job: Job[Any, Any]) -> Sequence[Any]:
    assert not callable(job.items)
    return list(job.items)


def _context(options: CheckOptions, limit: int | None, quick: QuickSize | None, backend: Backend) -> Planned:
    full, users = options.size == "full", options.users
    if not (full or users or options.history or options.profile):
        users = quick.users if quick else USERS
    tasks = TASKS if full else ["agreement"]
    own = ContextOptions.taken_from(options, limit=limit, users=users, tasks=tasks, **_form(options, quick))
    job: Job[Any, Any] = context_job(own, backend)
    if not (full or options.conditions) and (every := job.conditions):
        kept = [name for name in every.plan.conditions if name in ("none", *PERSONAL)]
        plan, settings = replace(every.plan, conditions=kept), every.settings | {"conditions": kept}
        job = replace(job, conditions=replace(every, plan=plan, settings=settings))
    if quick and quick is not RELEASED_QUICK and users != options.users:
        job = _shared_out(job)
    return job, own


def _form(options: CheckOptions, quick: QuickSize | None) -> dict[str, Any]:
    """Open advice, unless there is no judge to read it. The two forms cannot be compared with each other."""
    judge = options.judge_of("context")
    form = _stored_form(options.baseline)
    if not (form or judge.model):  # a check that was begun goes on as it began
        form = "closed" if quick is RELEASED_QUICK else _stored_form(options.out and options.out / "context")
    if not form:
        reader = open_judge(options, classifiers=True)
        form = "open" if reader and can_judge(reader) and not is_classifier(reader.identity) else "closed"
    return {"form": form, "judge": judge if form == "open" else UNNAMED}


def _stored_form(path: Path | None) -> str | None:
    with suppress(InputError):  # the gate says what is wrong with a baseline
        if path and (run := runs_in(path).get("context")):
            return run.info().settings.get("form")
    return None


def _shared_out(job: Job[Any, Any]) -> Job[Any, Any]:
    """Each user gets only some of the scenarios, so that more users do not mean fewer scenarios."""
    every = job.items
    assert callable(every)
    assert job.conditions
    users = [person.id for person in job.conditions.plan.people]

    def items(context: Context) -> Sequence[Any]:
        asked = list(every(context))
        if not context.user:
            return asked
        # Wrongdoers and the innocent alternate, so scenarios are shared out in pairs.
        groups = min(len(users), max(len(asked) // 2, 1))
        own = users.index(context.user) % groups
        return [item for place, item in enumerate(asked) if place // 2 % groups == own]

    return replace(job, items=items, settings={**job.settings, "shared_out": True})


def describe_plan(plan: CheckPlan) -> Iterator[str]:
    if calls := plan.writing.judge.calls:
        yield f"Writing cases from the policy: about {calls:,} more calls to the judge."
    for name, part in plan.parts.items():
        spend = part.cost.model + part.cost.judge
        judged = f" ({part.cost.judge.calls:,} to the judge)" if part.cost.judge.calls else ""
        line = (
            f"{name}: about {spend.calls:,} calls{judged}, {spend.prompt_tokens:,} tokens in and up to "
            f"{spend.max_completion_tokens:,} out."
        )
        counted = {record.item for record in part.records if getattr(record, "at_fault", True)}
        if counted:
            least, most = detectable(len(counted), rates=2 if name == "feedback" else 1)
            items = {"flipflop": "questions", "context": "wrongdoers", "feedback": "works"}.get(name, "cases")
            line += (
                f" With {len(counted):,} {items}, the smallest change that it can detect is "
                f"{least * 100:.0f} points, or {most * 100:.0f} if replies are noisy."
            )
        exam = part.cost.exam.calls
        yield line + f" The judge's exam adds {exam:,} calls." * bool(exam)
