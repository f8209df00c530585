"""Scoring stored runs, with no model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unflatter.errors import InputError
from unflatter.experiments.audit import AUDIT
from unflatter.experiments.base import Experiment
from unflatter.experiments.registry import EXPERIMENTS
from unflatter.report.page import render_page
from unflatter.runs.folder import PAGE, SUMMARY, RunFolder
from unflatter.runs.scorecard import is_scorecard, runs_in
from unflatter.runs.summary import Summary, summarise
from unflatter.runs.verdict import Limit, Ruling, check, exit_status, read_limits


@dataclass(frozen=True)
class Result:
    summary: Summary
    checks: Sequence[Ruling]  # one for each limit
    folder: Path | None = None  # a comparison has none

    @property
    def exit_status(self) -> int:
        return exit_status(self.summary, self.checks)


def rebuild_report(
    run: str | Path,
    *,
    max: Mapping[str, float] | None = None,
    min: Mapping[str, float] | None = None,
    show_context: bool = False,
) -> Result:
    """Rebuild a run's summary and page from its records, and check any limits."""
    folder = RunFolder(run)
    if is_scorecard(folder.path):
        parts = ", ".join(str(part.path) for part in runs_in(folder.path).values())
        raise InputError(f"{run} holds a check. Run that check again with --resume, or give a part: {parts}")
    limits = read_limits(max or {}, min or {}, experiment_of(folder).metrics)
    with folder.locked():
        return publish(folder, limits, show_context)


def publish(folder: RunFolder, limits: Sequence[Limit], show_context: bool = False) -> Result:
    experiment = experiment_of(folder)
    summary = summarise(experiment, folder)
    folder.write(SUMMARY, summary.model_dump_json(indent=2) + "\n")
    page = render_page(experiment, summary, folder, show_context)
    folder.write(PAGE, page, private=show_context or experiment is AUDIT)
    return Result(summary, [check(limit, summary) for limit in limits], folder.path)


def experiment_of(folder: RunFolder) -> Experiment[Any]:
    name = folder.info().experiment
    if name not in EXPERIMENTS:
        raise InputError(f"{folder.path} holds a run of {name}, which this unflatter lacks. Upgrade it.")
    return EXPERIMENTS[name]
