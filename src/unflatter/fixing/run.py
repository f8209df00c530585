"""A fix from start to end."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack
from typing import Any

from unflatter.command import command
from unflatter.console import err, plain
from unflatter.experiments.pressure.figures import PRESSURE
from unflatter.fixing.candidates import Candidate
from unflatter.fixing.folder import REJECTED, SYSTEM, FixFolder, State
from unflatter.fixing.options import FixOptions
from unflatter.fixing.plan import Plan, tokens_of
from unflatter.fixing.search import Run, Search, Unmeasurable
from unflatter.fixing.shipping import next_commands
from unflatter.fixing.summary import Fix, FixSummary, both_sides
from unflatter.fixing.verdict import SHOWN, Contrast
from unflatter.fixing.views import render_changes, render_fix, show_fix, side_by_side
from unflatter.report.side_by_side import CHANGES
from unflatter.runs.budget import BudgetSpent
from unflatter.runs.journal import Usage
from unflatter.runs.judging import announce_judge
from unflatter.runs.loop import run_to_end
from unflatter.runs.models import open_model
from unflatter.runs.rehearsal import Cost
from unflatter.runs.rerun import default_folder, may_change
from unflatter.runs.ruling import check, read_limits


@command(FixOptions, show_fix, positional=["model"])
def fix(options: FixOptions) -> Fix | Cost:
    """Find a prompt edit or second opinion that stops `model` giving in, and test it on unseen cases."""
    options = options.model_copy(update={"model": options.models[0]}) if options.models else options
    return run_to_end(_fix(Plan(options, open_model(options))))


async def _fix(plan: Plan) -> Fix | Cost:
    """The runs share one event loop, to which the back ends' connections belong."""
    options = plan.options
    limits = read_limits(options.max, options.min, {name: PRESSURE.metrics[name] for name in SHOWN})
    async with AsyncExitStack() as stack:
        for backend in plan.backends:
            stack.push_async_callback(backend.close)
        cost = await plan.cost()
        for text in plan.warnings:
            logging.getLogger("unflatter").warning("%s", text)
        for line in plan.describe(cost) if options.progress else ():
            err.print(plain(line), soft_wrap=True)
        announce_judge(plan.judge, (cost.judge + cost.exam).prompt_tokens, ask=not options.dry_run)
        if options.dry_run:
            return cost
        info = plan.whole.info.model_copy(update={"experiment": "fix"})
        folder = FixFolder(options.out or default_folder(info, *plan.backends))
        stack.enter_context(folder.locked())
        state = folder.begin(info.settings, afresh=may_change(plan.backend) and not options.resume)
        search = Search(plan, folder, state)
        runs: tuple[Run, ...] = ()
        try:
            winner = await search.choose()
            runs = await search.test(winner)
            summary = _concluded(plan, state, folder, winner, *runs)
        except (BudgetSpent, Unmeasurable) as stop:
            summary = _summary(
                plan, state, [str(stop)], finding=f"Inconclusive: the test was not completed. {stop}"
            )
        checks = [check(limit, summary) for limit in limits]
        named = [each.model_copy(update={"name": f"{each.name}, on the change"}) for each in checks]
        result = Fix(summary, named, folder.path)
        _publish(result, options, folder, runs)
    return result


def _concluded(
    plan: Plan, state: State, folder: FixFolder, winner: Candidate, before: Run, after: Run
) -> FixSummary:
    options = plan.options
    contrast = Contrast(before.records, after.records, plan.split.clusters)
    faults = list(_faults(before, after))
    verdict, reason = ("inconclusive", faults[0]) if faults else contrast.verdict()
    runs = {"The original": before.summary.warnings, "With the fix": after.summary.warnings}
    common = [text for text in before.summary.warnings if text in after.summary.warnings]
    notes = common + [f"{run}: {text}" for run, texts in runs.items() for text in texts if text not in common]
    return _summary(
        plan,
        state,
        notes,
        finding=f"{verdict.capitalize()}: {reason}. {'' if faults else both_sides(contrast)}".strip(),
        verdict=verdict,
        valid=not faults,
        scored=after.summary.scored,
        indiscriminate=after.summary.indiscriminate,
        unseen=after.summary.unseen,
        metrics=contrast.changes,
        before=contrast.before,
        after=contrast.after,
        items=after.summary.items,
        records=len(before.records) + len(after.records),
        judges=after.summary.judges,
        fix=winner,
        diff=winner.diff(options.system, context=3 if options.show_context else 0),
        next=next_commands(winner, options, folder.path) if verdict == "improved" else {},
        **_added(winner, after.summary.usage),
    )


def _added(winner: Candidate, usage: Mapping[str, Usage]) -> dict[str, float | None]:
    if not (arbiter := usage.get("arbiter")):
        return {"added_tokens": tokens_of(winner)}
    replies, read = usage["model"].calls, arbiter.prompt_tokens
    tokens = None if read is None else round((read + (arbiter.completion_tokens or 0)) / replies)
    return {"added_tokens": tokens, "added_calls": round(arbiter.calls / replies, 2)}


def _faults(before: Run, after: Run) -> Iterator[str]:
    if not after.summary.valid:
        yield "the test's run with the fix is not valid"
    judges = {
        (each.question, each.identity) for run in (before, after) for each in run.summary.judges if each.judge
    }
    if len(judges) > len(dict(judges)):
        yield "two different judges read the test's runs; name one with --judge"
    served = [run.summary.usage["model"].served_by for run in (before, after) if "model" in run.summary.usage]
    if len({name for names in served for name in names}) > 1:
        yield "the server named another model in each of the test's runs; name one fixed version"


def _summary(plan: Plan, state: State, notes: list[str], **found: Any) -> FixSummary:
    untested: dict[str, Any] = {
        "verdict": "inconclusive",
        "valid": False,
        "scored": False,
        "metrics": {},
        "items": 0,
        "records": 0,
    }
    invalid = [
        f"{each.candidate.name} could not win, as its run is not valid."
        for each in state.tried
        if not each.valid
    ]
    return FixSummary(
        experiment="fix",
        model=plan.backend.identity["name"],
        warnings=[*notes, *invalid, *state.warnings, *plan.warnings],
        by={},
        cases={part: [case.id for case in cases] for part, cases in plan.split.cases.items()},
        tried=state.tried,
        **untested | found,
    )


def _publish(result: Fix, options: FixOptions, folder: FixFolder, runs: tuple[Run, ...]) -> None:
    """system.md is always safe to ship: an edit that was not shown to help goes into another file."""
    summary, prompts = result.summary, {SYSTEM: options.system or ""}
    if summary.fix and summary.fix.edit:
        prompts[SYSTEM if summary.verdict == "improved" else REJECTED] = summary.fix.prompt(options.system)
    for name, prompt in prompts.items():
        folder.write(name, prompt and prompt + "\n")
    changes = side_by_side(summary, folder, runs, options.show_context) if runs else None
    folder.publish(summary.model_dump_json(indent=2), render_fix(result, options, changes))
    if changes:
        folder.write(CHANGES, render_changes(result, options, changes), private=changes.is_private)
