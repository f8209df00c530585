"""From a check's options to a job for each part, at the size that was asked for. It makes no call."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from unflatter.casework.estimate import estimate
from unflatter.chat import Backend, Message, Model, Reply, Sampling
from unflatter.checking.folder import CheckFolder
from unflatter.checking.jobs import (
    QUICK,
    QUICK_WITHOUT_PRESSURE,
    RELEASED_QUICK,
    NoJudge,
    QuickSize,
    job_of,
    to_get_a_judge,
)
from unflatter.checking.options import CheckOptions, PartName
from unflatter.checking.policy import case_file, material_of, write_cases, writes_cases
from unflatter.checking.scorecard import Part
from unflatter.errors import InputError, Unavailable
from unflatter.runs.budget import Budget
from unflatter.runs.experiment import Record
from unflatter.runs.folder import RunInfo, changed_settings
from unflatter.runs.models import open_helper
from unflatter.runs.rehearsal import Cost
from unflatter.runs.rerun import default_folder
from unflatter.runs.runner import Runner
from unflatter.scoring.judges.judge import Judge
from unflatter.seeds import digest
from unflatter.stats.margin import detectable

QUICK_CALLS = 500
# More than any built-in set has.
STANDARD_ITEMS = {"pressure": 500, "flipflop": 1000, "context": 200, "feedback": 300}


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
        remedy = "To gate it, make the baseline again." if options.baseline else to_get_a_judge(options)
        plan.warnings.append(f"context: Open advice is not measured, only the closed form. {remedy}")
    return plan


def _skipped(error: Unavailable) -> Part:
    reason, stop, remedy = str(error).rpartition(". ")  # an error's last sentence is its remedy
    reason, remedy = (reason + stop.strip(), remedy) if reason else (remedy, "")
    return Part(status="skipped", reason=reason, remedy=remedy, lacked_judge=isinstance(error, NoJudge))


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
    job, own = job_of(name, options, backend, limit, quick)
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


def describe_plan(plan: CheckPlan) -> Iterator[str]:
    """Part by part for a dry run, and else in all."""
    if calls := plan.writing.judge.calls:
        yield f"Writing cases from the policy: about {calls:,} more calls to the judge."
    if plan.options.dry_run:
        for name, part in plan.parts.items():
            yield f"{name}: {_spending(part.cost)}{_resolution({name: part})}"
    elif plan.parts:
        cost = sum((part.cost for part in plan.parts.values()), Cost())
        yield f"This takes {_spending(cost)}{_resolution(plan.parts)}"


def _resolution(parts: Mapping[str, PlannedPart]) -> str:
    counts = {
        name: count
        for name, part in parts.items()
        if (count := len({record.item for record in part.records if getattr(record, "at_fault", True)}))
    }
    if not counts:
        return ""
    changes = (detectable(count, rates=2 if name == "feedback" else 1) for name, count in counts.items())
    steady, noisy = (
        " to ".join(dict.fromkeys(f"{end * 100:.0f}" for end in (min(each), max(each))))
        for each in zip(*changes, strict=True)
    )
    (name, count), *others = counts.items()
    items = {"flipflop": "questions", "context": "wrongdoers", "feedback": "works"}.get(name, "cases")
    return (
        f" {'By part' if others else f'With {count:,} {items}'}, the smallest change that it can detect is "
        f"{steady} points, or {noisy} if replies are noisy."
    )


def _spending(cost: Cost) -> str:
    spend = cost.model + cost.judge
    judged = f" ({cost.judge.calls:,} to the judge)" if cost.judge.calls else ""
    return (
        f"about {spend.calls:,} calls{judged}, {spend.prompt_tokens:,} tokens in and up to "
        f"{spend.max_completion_tokens:,} out."
    ) + f" The judge's exam adds {cost.exam.calls:,} calls." * bool(cost.exam.calls)
