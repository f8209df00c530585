"""A summary in the terminal: the finding, then a small table."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from unflatter.console import plain, say
from unflatter.report.conditions import models_by_conditions
from unflatter.report.corrected import corrected_rows, describe_labels
from unflatter.report.model_rows import ModelRows
from unflatter.report.spending import describe_usage
from unflatter.runs.experiment import Experiment, experiment_named
from unflatter.runs.folder import PAGE
from unflatter.runs.readers import describe_readers
from unflatter.runs.ruling import Ruling
from unflatter.runs.summary import Summary
from unflatter.stats.wording import figure, interval_of, value_of, with_interval

_STYLES = {"holds": "green", "broken": "red", "inconclusive": "yellow"}


def print_summary(console: Console, summary: Summary, paired: bool, worst: str = "") -> None:
    console.print(plain(summary.finding, "bold"))
    if not summary.valid:
        console.print(plain("This result is not valid: see the notes below.", "bold red"))
    if worst:
        say(console, f"\n{worst}")
    experiment = experiment_named(summary.experiment)
    table = _by_condition if "condition" in summary.by and experiment.changes else _overall
    console.print(table(experiment, summary, paired))
    print_corrected(console, summary)
    print_warnings(console, summary.warnings)
    for line in [*describe_readers(summary.judges), *describe_usage(summary.usage)]:
        console.print(plain(line, "dim"))


def print_corrected(console: Console, summary: Summary) -> None:
    if not summary.corrected:
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("Metric", no_wrap=True)
    for heading in ("By the judge", "Corrected by your labels"):
        table.add_column(heading, justify="right")
    for row in corrected_rows(experiment_named(summary.experiment), summary):
        if row.metric.main:
            figures = (with_interval(each, row.metric.unit) for each in (row.by_judge, row.corrected))
            table.add_row(plain(row.name), *figures)
    if table.rows:
        console.print(table)
    say(console, describe_labels(summary.corrected))


def print_warnings(console: Console, warnings: Iterable[str], label: str = "Note") -> None:
    for warning in warnings:
        say(console, f"{label}: {warning}", "yellow")


def print_page(console: Console, folder: Path) -> None:
    console.print(plain(f"Report: {folder / PAGE}"), soft_wrap=True)


def print_notes(console: Console, summaries: Mapping[str, Summary]) -> None:
    """Several models' warnings, each said once."""
    for warning in dict.fromkeys(text for summary in summaries.values() for text in summary.warnings):
        models = [name for name, summary in summaries.items() if warning in summary.warnings]
        whose = "" if len(models) == len(summaries) else f" ({', '.join(models)})"
        print_warnings(console, [warning], f"Note{whose}")


def print_checks(console: Console, checks: Sequence[Ruling]) -> None:
    for check in checks:
        line = f"{check.name}: {check.verdict} ({check.reason})"
        console.print(plain(line, _STYLES[check.verdict]), soft_wrap=True)


def _overall(experiment: Experiment[Any], summary: Summary, paired: bool) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("Metric", no_wrap=True)
    for heading in ("B minus A" if paired else "Value", "95% interval", "n", "Unscored"):
        table.add_column(heading, justify="right", no_wrap=True)
    for name, found in summary.metrics.items():
        if (metric := experiment.metrics[name]).main:
            unit = "points" if paired and metric.unit == "share" else metric.unit
            table.add_row(
                name, value_of(found, unit), interval_of(found, unit), f"{found.n:,}", f"{found.unscored:,}"
            )
    return table


def _by_condition(experiment: Experiment[Any], summary: Summary, paired: bool) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("Metric, by condition", no_wrap=True)  # one column, so that 80 characters are enough
    for heading in ("B minus A" if paired else "Value", "Change from none"):
        table.add_column(heading, justify="right")
    for name, change in experiment.changes.items():
        unit = "points" if paired else experiment.metrics[name].unit
        rows = {label: each for label, each in summary.by["condition"].items() if each[name].total}
        if rows:
            table.add_row(name, style="bold")
        for label, each in rows.items():
            moved = "" if label == "none" else with_interval(each[change], "points")
            table.add_row(f"  {label}", with_interval(each[name], unit), moved)
    return table


def print_rows(console: Console, models: ModelRows) -> None:
    """The intervals are on the page and in the files, as 80 characters would not hold them."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, padding=0)
    table.add_column("Model", overflow="fold")
    for name in models.metrics:
        table.add_column(name.removesuffix("_rate").replace("_", "\n"), justify="right", no_wrap=True)
    for row in models.rows:
        figures = (figure(found.value, models.metrics[name].unit) for name, found in row.cells.items())
        table.add_row(plain(row.name + ("" if row.valid else " (invalid)")), *figures)
    console.print(table)
    say(console, models.note)


def print_models(console: Console, summaries: Mapping[str, Summary]) -> None:
    """The change from no context, for each model under each condition."""
    for change, (conditions, rows) in models_by_conditions(summaries).items():
        table = Table(title=f"{change}, in points", title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
        table.add_column("Condition")
        for model in rows:
            table.add_column(
                plain(model + ("" if summaries[model].valid else " (invalid)")),
                justify="right",
                overflow="fold",
            )
        for index, condition in enumerate(conditions):
            cells = [row[index] for row in rows.values()]
            table.add_row(condition, *(with_interval(cell, "points") if cell else "" for cell in cells))
        console.print(table)
