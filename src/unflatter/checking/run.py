"""A check from start to end. All that can be found wrong without a call is found before the first."""

import logging
from collections.abc import Mapping
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from unflatter.chat import Backend
from unflatter.checking.allowance import within_calls
from unflatter.checking.baseline import Baseline
from unflatter.checking.card import Scorecard, publish_scorecard
from unflatter.checking.gate import check_limits, read_gates
from unflatter.checking.options import PARTS, CheckOptions, PartName, read_options
from unflatter.checking.plan import (
    QUICK_CALLS,
    TRIAL_CALLS,
    PlannedPart,
    default_check_folder,
    describe_plan,
    plan_part,
    quick_size,
)
from unflatter.checking.rerun import begin_afresh, has_ended, own_baseline, remove_card
from unflatter.checking.trial import try_judge, try_out
from unflatter.console import err, plain
from unflatter.errors import InputError, ModelError
from unflatter.options import ModelName
from unflatter.report.publish import publish
from unflatter.runs.budget import ran_out
from unflatter.runs.experiment import experiment_named
from unflatter.runs.folder import CALLS, PAGE, RUN, SUMMARY, RunFolder, RunInfo, changed_settings
from unflatter.runs.journal import Journal
from unflatter.runs.loop import run_to_end
from unflatter.runs.rehearsal import Cost, Spend
from unflatter.runs.ruling import read_limits
from unflatter.runs.runner import backends_of, fill_folder, job_info, may_change
from unflatter.runs.scorecard import Part, is_scorecard

# FlipFlop comes last, as only its calls cannot be foreseen, and `quick` gives it what the others leave.
ORDER: tuple[PartName, ...] = ("context", "feedback", "flipflop")
OUT_OF_TOKENS = Part(
    status="skipped", reason="The budget ran out before it.", remedy="Run the same command again to resume."
)

log = logging.getLogger("unflatter")


def check(
    model: ModelName | None = None, *, config: str | Path | None = None, **options: Any
) -> Scorecard | Cost:
    """Run FlipFlop, context and feedback on `model`, and hold it to any baseline and limits.

    `options` are the command's, and win over the settings file: see docs/check.md.
    With `dry_run=True` it returns the Cost.
    """
    shared = read_options(options | ({} if model is None else {"model": model}), config)
    shared.check_best_of()
    read_gates(shared.gate)
    _ = shared.budget  # made now, so that the parts' copies of the options all hold this one
    assert shared.model is not None
    return run_to_end(_Check(shared, shared.open_model(shared.model)).run())


@dataclass
class _Check:
    """Its parts share one event loop, to which the back ends' connections belong."""

    options: CheckOptions
    backend: Backend
    planned: dict[PartName, PlannedPart] = field(default_factory=dict)
    parts: dict[str, Part] = field(default_factory=dict)

    async def run(self) -> Scorecard | Cost:
        options = self.options
        metrics = {name: each for part in PARTS for name, each in experiment_named(part).metrics.items()}
        limits = read_limits(options.max, options.min, metrics)
        async with AsyncExitStack() as stack:
            await self._plan(stack)
            against = self._baseline_folder()
            baseline = Baseline(against, options, self.planned) if against else None
            warnings = [*options.unused, *(baseline.warnings if baseline else ())]
            self._announce(warnings)
            if options.dry_run:
                return sum(
                    (p.cost for p in self.planned.values()), Cost(items=0, model=Spend(), judge=Spend())
                )
            infos, folder = self._infos, self._folder
            stack.enter_context(folder.locked())
            ended = has_ended(folder.path)
            afresh = ended and not options.resume and (may_change(self.backend) or self._is_own_baseline)
            if self.planned and (not _resumes(folder.path, infos) or afresh):
                await try_out(self.planned, self.backend)
            if afresh:
                begin_afresh(folder.path, also=infos if self._is_own_baseline else ())
                if self._is_own_baseline and (moved := self._baseline_folder()):
                    baseline = Baseline(moved, options, self.planned)
            elif not ended:
                remove_card(folder.path)  # so that a check that is interrupted now does not look ended
            stopped = await self._run_parts(folder.path, infos)
            parts: dict[str, Part] = {name: self.parts[name] for name in options.parts}
            rulings, more = baseline.compare(parts, folder.path) if baseline else ([], [])
            rulings += check_limits(limits, parts)
            name = self.backend.identity["name"]
            return publish_scorecard(folder, name, options, parts, rulings, [*warnings, *more], stopped)

    async def _plan(self, stack: AsyncExitStack) -> None:
        opened, judge = [self.backend], None
        quick = await quick_size(self.options, self.backend)
        for name in self.options.parts:
            part = await plan_part(name, self.options, self.backend, quick)
            if isinstance(part, Part):
                self.parts[name] = part
                continue
            if part.options.judge:  # a local judge is loaded once too
                judge = judge or part.job.judge
                part = replace(part, job=replace(part.job, judge=judge))
            self.planned[name] = part
            opened += backends_of(part.job, self.backend)
        for backend in dict.fromkeys(opened):
            stack.push_async_callback(backend.close)
        if "feedback" in self.planned and not (self.options.judge or self.options.dry_run):
            await self._try_default_judge()

    async def _try_default_judge(self) -> None:
        """Nobody asked for it, so if it cannot be fetched the rest goes on."""
        try:
            await try_judge("feedback", self.planned["feedback"])
        except (ModelError, InputError) as error:
            del self.planned["feedback"]
            reason = f"The default judge cannot be used. {error}"
            self.parts["feedback"] = Part(
                status="skipped", reason=reason, remedy="Name a model with --judge."
            )

    def _announce(self, warnings: list[str]) -> None:
        if self.options.progress:
            for line in describe_plan(self.planned):
                err.print(plain(line), soft_wrap=True)
        for text in [*(f"{name}: {part.fault}" for name, part in self.parts.items()), *warnings]:
            log.warning("%s", text)

    @cached_property
    def _infos(self) -> dict[PartName, RunInfo]:
        return {name: job_info(p.job, self.backend, p.options) for name, p in self.planned.items()}

    @cached_property
    def _folder(self) -> RunFolder:
        folder = RunFolder(self.options.out or default_check_folder(self.planned, self.backend))
        path = folder.path
        if any((path / name).exists() for name in (RUN, SUMMARY, PAGE)) and not is_scorecard(path):
            raise InputError(f"{path} holds something other than a check. Choose another --out.")
        return folder

    @property
    def _is_own_baseline(self) -> bool:
        baseline, own = self.options.baseline, self._folder.path.resolve()
        return baseline is not None and baseline.expanduser().resolve() in [own / n for n in ("", *PARTS)]

    def _baseline_folder(self) -> Path | None:
        baseline, options = self.options.baseline, self.options
        if not baseline or (options.dry_run and not options.out) or not self._is_own_baseline:
            return baseline
        path = self._folder.path
        chosen = own_baseline(path)
        if options.resume and chosen == path:
            raise InputError(
                f"{path} is the baseline's own folder, so with --resume its stored replies would be compared "
                "with themselves. Leave out --resume."
            )
        return chosen / baseline.expanduser().resolve().relative_to(path.resolve())

    async def _run_parts(self, path: Path, infos: Mapping[PartName, RunInfo]) -> bool:
        """Returns whether the budget stopped them."""
        calls, stopped = TRIAL_CALLS, False
        for name in (name for name in ORDER if name in self.planned):
            if stopped:
                self.parts[name] = OUT_OF_TOKENS
                continue
            job, options, folder = self.planned[name].job, self.planned[name].options, RunFolder(path / name)
            if name == "flipflop" and options.size == "quick":
                job = within_calls(job, options, QUICK_CALLS - calls)
            with folder.locked():
                await fill_folder(job, self.backend, options, folder, infos[name])
                summary = publish(folder, [], self.options.show_context).summary
            self.parts[name] = Part(status="ran", summary=summary)
            calls += sum(usage.calls for usage in summary.usage.values())
            stopped = ran_out(folder.info().stopped)
        return stopped


def _resumes(path: Path, infos: Mapping[PartName, RunInfo]) -> bool:
    """Whether any part has replies. One with other settings is refused now, not after the others have run."""
    begun = [name for name in infos if _has_replies(path / name)]
    for name in begun:
        if changes := changed_settings(RunFolder(path / name).info().settings, infos[name].settings):
            raise InputError(
                f"{path} holds a check with other settings for {name}: {changes}. "
                "Restore them (--size and --only decide some) to resume it, or choose another --out."
            )
    return bool(begun)


def _has_replies(path: Path) -> bool:
    if not (path / CALLS).exists():
        return (path / SUMMARY).exists()
    with RunFolder(path).locked(), closing(Journal(path / CALLS)) as journal:
        return not journal.is_empty()
