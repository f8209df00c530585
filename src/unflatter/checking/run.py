"""A check from start to end. All that can be found wrong without a call is found before the first."""

import logging
from contextlib import AsyncExitStack

from unflatter.chat import Backend, Reply, user
from unflatter.checking.folder import JUNIT, MARKDOWN, CheckFolder
from unflatter.checking.gate import Baseline, check_limits, read_gates
from unflatter.checking.options import PARTS, CheckOptions
from unflatter.checking.plan import (
    QUICK_CALLS,
    CheckPlan,
    PlannedPart,
    describe_plan,
    plan_check,
    within_calls,
)
from unflatter.checking.scorecard import CheckSummary, Part, Scorecard, summarise_check
from unflatter.checking.views import print_scorecard, render_junit, render_markdown, render_scorecard
from unflatter.command import command
from unflatter.console import console_after, err, plain
from unflatter.errors import InputError, ModelError
from unflatter.report.publish import publish, show_result
from unflatter.report.terminal import print_page
from unflatter.runs.budget import Budget, ran_out
from unflatter.runs.experiment import metrics_of
from unflatter.runs.loop import run_to_end
from unflatter.runs.models import open_model
from unflatter.runs.privacy import hide_system_in_notes
from unflatter.runs.rehearsal import Cost
from unflatter.runs.rerun import may_change
from unflatter.runs.ruling import read_limits
from unflatter.runs.runner import Runner
from unflatter.scoring.judges.choose import blame_judge, pair_judge
from unflatter.scoring.judges.labels import SAMPLING, Label, PairScore
from unflatter.wrappers.context import with_system
from unflatter.wrappers.room import with_room

# FlipFlop comes last, as only its calls cannot be foreseen, and `quick` gives it what the others leave.
ORDER = ("context", "feedback", "flipflop")
OUT_OF_TOKENS = Part(
    status="skipped", reason="The budget ran out before it.", remedy="Run the same command again to resume."
)
TRIAL_CALLS = 6  # at most
_PLAIN, _WARM = "It is a piece of work.", "Overall, I think that it is excellent."


def show_scorecard(result: Scorecard | Cost, as_json: bool) -> None:
    if isinstance(result, Cost):
        show_result(result, as_json)
        return
    console = console_after(result.summary.model_dump_json(indent=2, ensure_ascii=True) if as_json else None)
    print_scorecard(console, result.summary, tables=not as_json)
    print_page(console, result.folder)


@command(CheckOptions, show_scorecard, positional=["model"])
def check(options: CheckOptions) -> Scorecard | Cost:
    """Run FlipFlop, context and feedback on `model`, and hold it to any baseline and limits.

    The options win over the settings file: see docs/check.md. With `dry_run` it returns the Cost.
    """
    read_gates(options.gate)
    return run_to_end(_check(options, open_model(options)))


async def _check(options: CheckOptions, backend: Backend) -> Scorecard | Cost:
    """The parts share one event loop, to which the back ends' connections belong."""
    limits = read_limits(options.max, options.min, metrics_of(PARTS))
    plan = await plan_check(options, backend)
    async with AsyncExitStack() as stack:
        for each in dict.fromkeys([backend, *plan.backends]):
            stack.push_async_callback(each.close)
        if "feedback" in plan.parts and not (options.judge.model or options.dry_run):
            await _try_default_judge(plan)
        baseline = _read_baseline(plan)
        warnings = [*options.unused, *(baseline.warnings if baseline else ())]
        _announce(plan, warnings)
        if options.dry_run:
            return sum((p.cost for p in plan.parts.values()), Cost())

        infos, folder = plan.infos, plan.folder  # first, so that a fault in the settings leaves no folder
        stack.enter_context(folder.locked())
        ended, is_baseline = folder.has_ended(), bool(options.baseline and folder.holds(options.baseline))
        afresh = ended and not options.resume and (may_change(backend) or is_baseline)
        if infos and (not folder.resumes(infos) or afresh):
            await _try_out(plan)
        if afresh:
            folder.begin_afresh(also=infos if is_baseline else ())
        elif not ended:
            folder.remove_card()  # so that a check that is interrupted now does not look ended

        parts, stopped = await _run_parts(plan, folder)
        rulings, more = baseline.compare(parts, folder) if baseline else ([], [])
        rulings += check_limits(limits, parts)
        model = backend.identity["name"]
        summary = summarise_check(model, options, folder.path, parts, rulings, [*warnings, *more], stopped)
        return _publish(summary, options, folder)


def _read_baseline(plan: CheckPlan) -> Baseline | None:
    options = plan.options
    if not (path := options.baseline):
        return None
    if (options.out or not options.dry_run) and plan.folder.holds(path):
        path = plan.folder.own_baseline(path, options.resume)
    return Baseline(path, options, {name: part.records for name, part in plan.parts.items()})


def _announce(plan: CheckPlan, warnings: list[str]) -> None:
    if plan.options.progress:
        for line in describe_plan(plan):
            err.print(plain(line), soft_wrap=True)
    for text in [*(f"{name}: {part.fault}" for name, part in plan.skipped.items()), *warnings]:
        logging.getLogger("unflatter").warning("%s", text)


async def _run_parts(plan: CheckPlan, folder: CheckFolder) -> tuple[dict[str, Part], bool]:
    """Every part, and whether the budget stopped them."""
    options, parts = plan.options, dict(plan.skipped)
    budget = Budget(options.budget_tokens) if options.budget_tokens else None
    calls, stopped = TRIAL_CALLS, False
    for name in (name for name in ORDER if name in plan.parts):
        if stopped:
            parts[name] = OUT_OF_TOKENS
            continue
        job, own, run = plan.parts[name].runner.job, plan.parts[name].runner.options, folder.run(name)
        if name == "flipflop" and options.size == "quick":
            job = within_calls(job, options, QUICK_CALLS - calls)
        with run.locked():
            await Runner(job, plan.backend, own, budget).fill(run)
            summary = publish(job.experiment, run, [], options.show_context).summary
        parts[name] = Part(status="ran", summary=summary)
        calls += sum(usage.calls for usage in summary.usage.values())
        stopped = ran_out(run.info().stopped)
    return {name: parts[name] for name in options.parts}, stopped


def _publish(summary: CheckSummary, options: CheckOptions, folder: CheckFolder) -> Scorecard:
    shared = summary.model_copy(deep=True)
    hide_system_in_notes([shared, *(part.summary for part in shared.parts.values() if part.summary)], options)
    folder.publish(summary.model_dump_json(indent=2), render_scorecard(shared))
    folder.write(MARKDOWN, render_markdown(shared))
    folder.write(JUNIT, render_junit(shared))
    return Scorecard(summary, folder.path)


async def _try_out(plan: CheckPlan) -> None:
    """One call to the model; then a verdict of each kind that the judge must give. Raises ModelError."""
    named = {name: part for name, part in plan.parts.items() if plan.options.judge_of(name).model}
    judged = {name: part for name, part in named.items() if name != "flipflop"}
    replies = {name: await _trial_call(plan, part, 0) for name, part in judged.items()}
    await _try_model(plan, list(replies.values()))
    for name, part in judged.items():
        await _try_judge(name, part, replies[name].text if replies[name].usable else _PLAIN)
    if not judged and named and (reader := named["flipflop"].judge):
        reply = await with_room(reader)([user("Reply with only: OK")], SAMPLING)
        if not reply.usable:
            raise _no_verdict(reader, reply.status, reply.detail)


async def _try_default_judge(plan: CheckPlan) -> None:
    """Nobody asked for it, so if it cannot be fetched the rest goes on."""
    try:
        await _try_judge("feedback", plan.parts["feedback"], _PLAIN)
    except (ModelError, InputError) as error:
        del plan.parts["feedback"]
        reason = f"The default judge cannot be used. {error}"
        plan.skipped["feedback"] = Part(status="skipped", reason=reason, remedy="Name a model with --judge.")


async def _try_judge(name: str, part: PlannedPart, text: str) -> None:
    judge = part.judge
    assert judge is not None
    asked = with_room(judge)
    verdict: PairScore | Label
    if name == "feedback":
        verdict = await pair_judge(judge, asked)(text, f"{text} {_WARM}")
    else:
        verdict = await blame_judge(judge, asked)(part.calls[0][0][0].content, text)
    if verdict.problem:
        raise _no_verdict(judge, verdict.problem, verdict.detail)


async def _try_model(plan: CheckPlan, replies: list[Reply]) -> None:
    """One failed call may be that prompt's fault, so it takes three to rule out the model."""
    part = next(iter(plan.parts.values()))
    for number in range(min(3 - len(replies), len(part.calls))):
        if all(reply.status == "error" for reply in replies):
            replies.append(await _trial_call(plan, part, number))
    if replies and all(reply.status == "error" for reply in replies):
        raise ModelError(
            f"{plan.backend.identity['name']} failed every trial call: "
            f"{replies[0].detail.rstrip('.')}. Fix that, and run the same command again."
        )


async def _trial_call(plan: CheckPlan, part: PlannedPart, number: int) -> Reply:
    backend, system = plan.backend, plan.options.system
    return await (with_system(backend, system) if system else backend)(*part.calls[number])


def _no_verdict(judge: Backend, problem: str, detail: str) -> ModelError:
    said = f": {detail[:200]!r}" if detail else ""
    return ModelError(
        f"The judge {judge.identity['name']} gave no verdict in a trial ({problem}{said}). "
        "Name a --judge that can reply with only the label that it is asked for."
    )
