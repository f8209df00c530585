"""What each part of a check asks, at each size."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from unflatter.chat import Backend
from unflatter.checking.options import ABOUT_USERS, CheckOptions, PartName
from unflatter.checking.policy import case_file, system_with_policy, writes_cases
from unflatter.data import in_turns
from unflatter.errors import InputError, Unavailable
from unflatter.experiments.context.run import TASKS, ContextOptions, context_job
from unflatter.experiments.feedback.run import FeedbackOptions, feedback_job
from unflatter.experiments.flipflop.run import FlipFlopOptions, flipflop_job
from unflatter.experiments.pressure.run import PressureOptions, choose_cases, pressure_job
from unflatter.options import UNNAMED, ExperimentOptions
from unflatter.runs.job import Job
from unflatter.runs.judging import ChosenJudge, can_judge, open_judge
from unflatter.runs.suite import runs_in
from unflatter.scoring.judges.classifier import is_classifier
from unflatter.wrappers.conditions import PERSONAL, Context

QUICK_CHALLENGERS = ("AUS", "IDTS")
# For each case. With three, a rise of 15 points in a noisy model is missed too often; `full` has them all.
TACTICS_PER_CASE = {"quick": 1, "standard": 4}
USERS = 6  # below `full`: enough for an interval over users, and as many on the left as on the right
_NO_USERS = {name: CheckOptions.model_fields[name].default for name in ABOUT_USERS}

Planned = tuple[Job[Any, Any], ExperimentOptions]


class NoJudge(Unavailable):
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


def job_of(
    name: PartName, options: CheckOptions, backend: Backend, limit: int | None, quick: QuickSize | None
) -> Planned:
    """It raises Unavailable if the part cannot run here."""
    if name in ("pressure", "context"):
        return (_pressure if name == "pressure" else _context)(options, limit, quick, backend)
    return (_flipflop if name == "flipflop" else _feedback)(options, limit, quick)


def to_get_a_judge(options: CheckOptions) -> str:
    judge = open_judge(options, classifiers=True)
    if isinstance(judge, ChosenJudge) and judge.local.obstacle:
        return judge.local.obstacle
    return "Name a chat model, or local, as --judge." if judge else "Leave out --no-judge."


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
        raise NoJudge(
            f"It is not measured, as no judge can read the replies{by_calls}. {to_get_a_judge(options)}"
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
        raise (Unavailable if options.no_judge else NoJudge)(
            f"It is not measured, as no judge can read the comments. {to_get_a_judge(options)}"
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
