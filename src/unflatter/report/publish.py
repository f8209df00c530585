"""From a stored run to its summary, page and rulings, with no model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import click

from unflatter.command import Option, command
from unflatter.console import console_after
from unflatter.errors import InputError
from unflatter.options import LimitOptions, ShowContext
from unflatter.report.page import render_page
from unflatter.report.spending import describe_cost
from unflatter.report.terminal import print_checks, print_page, print_summary, print_warnings
from unflatter.report.transcripts import as_text, worst_records
from unflatter.runs.experiment import Experiment, experiment_named
from unflatter.runs.folder import PAGE, SUMMARY, RunFolder
from unflatter.runs.rehearsal import Cost
from unflatter.runs.ruling import Limit, Ruling, check, exit_status, read_limits
from unflatter.runs.suite import has_parts, runs_in, stored_summary, suite_of
from unflatter.runs.summary import Summary, summarise
from unflatter.values import File


@dataclass(frozen=True)
class Result:
    summary: Summary
    checks: Sequence[Ruling]  # one for each limit
    folder: Path | None = None  # a comparison has none
    worst: str = ""  # the worst conversations, as the terminal shows them
    complete: bool = True  # False if something else that was asked for could not be done

    @property
    def exit_status(self) -> int:
        return exit_status(self.summary, self.checks) or (0 if self.complete else 3)


def publish(
    experiment: Experiment[Any], folder: RunFolder, limits: Sequence[Limit], show_context: bool = False
) -> Result:
    summary = summarise(experiment, folder)
    folder.write(SUMMARY, summary.model_dump_json(indent=2) + "\n")
    checks = [check(limit, summary) for limit in limits]
    page = render_page(experiment, summary, folder, show_context, checks)
    folder.write(PAGE, page, private=show_context or bool(experiment.private_outcomes))
    worst = as_text(worst_records(experiment, folder, show_context))
    return Result(summary, checks, folder.path, worst)


def show_result(result: Result | Cost, as_json: bool) -> None:
    """How an experiment's command ends."""
    if isinstance(result, Cost):
        click.echo(result.model_dump_json(indent=2) if as_json else "\n".join(describe_cost(result)))
        return
    summary = result.summary
    console = console_after(summary.model_dump_json(indent=2, ensure_ascii=True) if as_json else None)
    if as_json:
        print_warnings(console, summary.warnings)
    else:
        print_summary(console, summary, paired=result.folder is None, worst=result.worst)
    print_checks(console, result.checks)
    if result.folder:
        print_page(console, result.folder)


class ReportOptions(LimitOptions):
    run: Annotated[File, Option("RUN", "A run folder.", argument=True)]
    show_context: ShowContext = False


@command(ReportOptions, show_result, positional=["run"])
def rebuild_report(options: ReportOptions) -> Result:
    """Rebuild a run's summary and page from its records, and check any limits."""
    folder = RunFolder(options.run)
    if has_parts(folder.path):
        parts = ", ".join(str(part.path) for part in runs_in(folder.path).values())
        kind = stored_summary(folder.path).get("experiment")
        raise InputError(
            f"{options.run} holds a {kind}. Run that {kind} again with --resume, or give a part: {parts}"
        )
    experiment, folder.suite = experiment_named(folder.info().experiment), suite_of(folder.path)
    limits = read_limits(options.max, options.min, experiment.metrics)
    with folder.locked():
        return publish(experiment, folder, limits, options.show_context)
