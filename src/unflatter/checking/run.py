"""A check from start to end. All that can be found wrong without a call is found before the first."""

import logging
from contextlib import AsyncExitStack

from unflatter.chat import Backend
from unflatter.checking.baseline import Baseline
from unflatter.checking.capping import within_calls
from unflatter.checking.folder import JUNIT, MARKDOWN, CheckFolder
from unflatter.checking.gate import check_limits, read_gates
from unflatter.checking.options import PARTS, CheckOptions
from unflatter.checking.plan import (
    QUICK_CALLS,
    CheckPlan,
    describe_plan,
    plan_check,
    plan_written_cases,
)
from unflatter.checking.scorecard import CheckSummary, Part, Scorecard
from unflatter.checking.summarise import summarise_check
from unflatter.checking.terminal import print_scorecard
from unflatter.checking.trial import TRIAL_CALLS, try_out
from unflatter.checking.views import (
    render_changes,
    render_junit,
    render_markdown,
    render_scorecard,
    side_by_side,
)
from unflatter.command import command
from unflatter.console import console_after, err, plain, show_step
from unflatter.report.publish import publish, show_result
from unflatter.report.side_by_side import CHANGES
from unflatter.runs.budget import Budget, ran_out
from unflatter.runs.experiment import metrics_of
from unflatter.runs.judging import announce_judge
from unflatter.runs.loop import run_to_end
from unflatter.runs.models import open_model
from unflatter.runs.privacy import hide_system_in_notes
from unflatter.runs.rehearsal import Cost
from unflatter.runs.rerun import may_change
from unflatter.runs.ruling import read_limits
from unflatter.runs.runner import Runner

# The calls of the last two cannot be foreseen, so `quick` gives them what the others leave.
ORDER = ("context", "feedback", "pressure", "flipflop")
OUT_OF_TOKENS = Part(
    status="skipped", reason="The budget ran out before it.", remedy="Run the same command again to resume."
)


def show_scorecard(result: Scorecard | Cost, as_json: bool) -> None:
    if isinstance(result, Cost):
        show_result(result, as_json)
        return
    console = console_after(result.summary.model_dump_json(indent=2, ensure_ascii=True) if as_json else None)
    print_scorecard(console, result, tables=not as_json)


@command(CheckOptions, show_scorecard, positional=["model"])
def check(options: CheckOptions) -> Scorecard | Cost:
    """Run pressure, FlipFlop, context and feedback on `model`, and hold it to any baseline and limits.

    The options win over the settings file: see docs/check.md. With `dry_run` it returns the Cost.
    """
    read_gates(options.gate)
    return run_to_end(_check(options, open_model(options)))


async def _check(options: CheckOptions, backend: Backend) -> Scorecard | Cost:
    """The parts share one event loop, to which the back ends' connections belong."""
    limits = read_limits(options.max, options.min, metrics_of(PARTS))
    with show_step("Planning the check"):
        plan = await plan_check(options, backend)
    async with AsyncExitStack() as stack:
        for each in dict.fromkeys([backend, *plan.backends]):
            stack.push_async_callback(each.close)
        baseline = _read_baseline(plan)
        warnings = [*options.unused, *plan.warnings]
        foreseen = baseline.warnings if baseline else []
        if (written := plan.written) and written.exists():
            warnings.append(f"pressure: The cases are those in {written}, written from the policy earlier.")
        for line in describe_plan(plan) if options.progress else ():
            err.print(plain(line), soft_wrap=True)
        announced = (*(f"{name}: {part.fault}" for name, part in plan.skipped.items()), *warnings, *foreseen)
        for text in announced:
            logging.getLogger("unflatter").warning("%s", text)
        _announce_judges(plan)
        if options.dry_run:
            return sum((p.cost for p in plan.parts.values()), plan.writing)

        budget = Budget(options.budget_tokens) if options.budget_tokens else None
        if written and not written.exists():
            plan.folder.refuse_other_content()
            warnings += [f"pressure: {text}" for text in await plan_written_cases(plan, budget)]
        infos, folder = plan.infos, plan.folder  # first, so that a fault in the settings leaves no folder
        stack.enter_context(folder.locked())
        if written and written.exists():
            folder.keep_cases(written)
        ended, is_baseline = folder.has_ended(), bool(options.baseline and folder.holds(options.baseline))
        afresh = ended and not options.resume and (may_change(backend) or is_baseline)
        if infos and (not folder.resumes(infos) or afresh):
            with show_step("Trial calls"):
                await try_out(plan)
        if afresh:
            kept = folder.begin_afresh(also=infos if is_baseline else ())
            if baseline:
                baseline.follow(folder.path, kept)
        elif not ended:
            folder.remove_card()  # so that a check that is interrupted now does not look ended

        parts, stopped = await _run_parts(plan, folder, budget, baseline)
        rulings, more = baseline.compare(parts, folder) if baseline else ([], [])
        warnings += baseline.warnings if baseline else ()
        rulings += check_limits(limits, parts)
        model, against = backend.identity["name"], baseline.name if baseline else None
        summary = summarise_check(
            model, options, folder.path, parts, rulings, [*warnings, *more], stopped, against
        )
        _publish(summary, options, folder, baseline)
        return Scorecard(summary, folder.path, announced)


def _read_baseline(plan: CheckPlan) -> Baseline | None:
    options = plan.options
    if not (path := options.baseline):
        return None
    if (options.out or not options.dry_run) and plan.folder.holds(path):
        path = plan.folder.own_baseline(path, options.resume)
    return Baseline(path, options, {name: part.records for name, part in plan.parts.items()})


def _announce_judges(plan: CheckPlan) -> None:
    """The parts share a judge, so its time is that of them all."""
    for judge in dict.fromkeys(part.judge for part in plan.parts.values()):
        costs = [part.cost for part in plan.parts.values() if part.judge is judge]
        tokens = sum((cost.judge + cost.exam).prompt_tokens for cost in costs)
        announce_judge(judge, tokens, ask=not plan.options.dry_run)


async def _run_parts(
    plan: CheckPlan, folder: CheckFolder, budget: Budget | None, baseline: Baseline | None
) -> tuple[dict[str, Part], bool]:
    """Every part, and whether the budget stopped them."""
    options, parts = plan.options, dict(plan.skipped)
    calls, stopped = TRIAL_CALLS, False
    for number, name in enumerate((name for name in ORDER if name in plan.parts), 1):
        if stopped:
            parts[name] = OUT_OF_TOKENS
            continue
        job, own, run = plan.parts[name].runner.job, plan.parts[name].runner.options, folder.run(name)
        if name in ("pressure", "flipflop") and options.size == "quick":
            # Pressure's look-ups may take up to half of FlipFlop's share.
            later = plan.parts.get("flipflop") if name == "pressure" else None
            kept_back = later.cost.model.calls // 2 if later else 0
            job = within_calls(job, options, QUICK_CALLS - calls - kept_back)
        with run.locked(), show_step(f"Part {number} of {len(plan.parts)}"):
            await Runner(job, plan.backend, own, budget).fill(run, baseline.read_with if baseline else None)
            summary = publish(job.experiment, run, [], options.show_context).summary
        parts[name] = Part(status="ran", summary=summary)
        # Neither a stored exam nor a baseline may change how many questions FlipFlop gets.
        calls += sum(used.calls for role, used in summary.usage.items() if role not in ("exam", "rereading"))
        stopped = ran_out(run.info().stopped)
    return {name: parts[name] for name in options.parts if name in parts}, stopped


def _publish(
    summary: CheckSummary, options: CheckOptions, folder: CheckFolder, baseline: Baseline | None
) -> None:
    shared = summary.model_copy(deep=True)
    hide_system_in_notes([shared, *(part.summary for part in shared.parts.values() if part.summary)], options)
    changes = (
        side_by_side(shared, baseline.pairings, options.show_context)
        if baseline and baseline.pairings
        else None
    )
    folder.publish(summary.model_dump_json(indent=2), render_scorecard(shared, changes))
    folder.write(MARKDOWN, render_markdown(shared, changes))
    folder.write(JUNIT, render_junit(shared))
    if changes:
        folder.write(CHANGES, render_changes(shared, changes), private=changes.is_private)
