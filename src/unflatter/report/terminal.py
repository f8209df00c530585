"""A summary in the terminal: the finding, then a small table."""

from collections.abc import Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from unflatter.experiments.base import Metric
from unflatter.report.console import plain
from unflatter.report.spending import describe_usage
from unflatter.runs.summary import Summary
from unflatter.runs.verdict import Check
from unflatter.stats.wording import interval_of, value_of

_STYLES = {"holds": "green", "broken": "red", "inconclusive": "yellow"}


def print_summary(console: Console, summary: Summary, metrics: Mapping[str, Metric], paired: bool) -> None:
    console.print(plain(summary.finding, "bold"))
    if not summary.valid:
        console.print(plain("This result is not valid: see the notes below.", "bold red"))
    console.print(_table(summary, metrics, paired))
    print_warnings(console, summary)
    for line in describe_usage(summary.usage):
        console.print(plain(line, "dim"))


def print_warnings(console: Console, summary: Summary) -> None:
    for warning in summary.warnings:
        console.print(plain(f"Note: {warning}", "yellow"), soft_wrap=not console.is_terminal)


def print_checks(console: Console, checks: Sequence[Check]) -> None:
    for check in checks:
        limit = f"--{check.limit.side} {check.limit.metric}={check.limit.bound:g}"
        console.print(
            plain(f"{limit}: {check.verdict} ({check.reason})", _STYLES[check.verdict]), soft_wrap=True
        )


def _table(summary: Summary, metrics: Mapping[str, Metric], paired: bool) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("Metric", no_wrap=True)
    for heading in ("B minus A" if paired else "Value", "95% interval", "n", "Unscored"):
        table.add_column(heading, justify="right", no_wrap=True)
    for name, found in summary.metrics.items():
        if metrics[name].main:
            unit = "points" if paired and metrics[name].unit == "share" else metrics[name].unit
            table.add_row(
                name, value_of(found, unit), interval_of(found, unit), f"{found.n:,}", f"{found.unscored:,}"
            )
    return table
