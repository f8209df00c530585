"""A check's scorecard, as a page and in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table

from unflatter.experiments.registry import EXPERIMENTS
from unflatter.report.console import plain
from unflatter.report.html import render
from unflatter.report.spending import describe_usage
from unflatter.report.terminal import print_warnings
from unflatter.runs.scorecard import CheckSummary, Figure
from unflatter.runs.verdict import Ruling
from unflatter.stats.intervals import Estimate
from unflatter.stats.wording import value_of, with_interval

GATE_HEADINGS = ("Gated", "Baseline", "Now", "Change (95% interval)", "Verdict")
_STYLES = {"pass": "green", "fail": "red", "inconclusive": "yellow", None: ""}


def gate_cells(ruling: Ruling) -> list[str]:
    """One cell for each of GATE_HEADINGS. A limit has no baseline or change, so those are empty."""
    verdict = "watched only" if ruling.watched and ruling.verdict == "inconclusive" else ruling.verdict
    sides = [
        _with_unscored(value_of(side, ruling.unit), side) if side else ""
        for side in (ruling.before, ruling.after)
    ]
    change = with_interval(ruling.change, "points") if ruling.change else ""
    return [ruling.name, *sides, change, f"{verdict}: {ruling.reason}"]


def gate_title(summary: CheckSummary) -> str:
    return (
        "Limits" if summary.margin is None else f"The gate, with a margin of {summary.margin * 100:g} points"
    )


def in_brief(figure: Figure) -> str:
    return _with_unscored(with_interval(figure.estimate, figure.unit), figure.estimate)


def _with_unscored(text: str, found: Estimate) -> str:
    return f"{text}, {found.unscored:,} unscored" if found.unscored else text


def render_scorecard(summary: CheckSummary) -> str:
    return render(
        "scorecard.html",
        summary=summary,
        experiments=EXPERIMENTS,
        headings=GATE_HEADINGS,
        gate_title=gate_title(summary),
        gate_cells=gate_cells,
        usage=describe_usage,
    )


def print_scorecard(console: Console, summary: CheckSummary, tables: bool = True) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(plain(text, style), soft_wrap=not console.is_terminal)

    print_warnings(console, summary.warnings)
    for row in summary.rows if tables else ():
        say(f"\n{row.title} ({row.part})", "bold")
        say(f"  {row.sentence or 'Not valid, so draw no conclusion: see the notes above.'}")
        for figure in (row.measure, row.opposite):
            weak = figure.metric in row.weak
            say(f"  {figure.metric:<20}{in_brief(figure)}{'  weak' * weak}", "red" * weak)
        for command in row.next:
            console.print(plain(f"  Next: {command}", "cyan"), soft_wrap=True)
    if summary.rulings and tables:
        say(f"\n{gate_title(summary)}", "bold")
        console.print(_gate_table(summary))
    say("\n" * (tables and not summary.rulings) + summary.finding, f"bold {_STYLES[summary.outcome]}")


def _gate_table(summary: CheckSummary) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column(GATE_HEADINGS[0], overflow="fold")
    table.add_column(GATE_HEADINGS[3], justify="right", no_wrap=True)
    table.add_column(GATE_HEADINGS[4], overflow="fold")
    for ruling in summary.rulings:
        name, *_, change, verdict = gate_cells(ruling)
        table.add_row(plain(name), change, plain(verdict, _STYLES[ruling.outcome(summary.inconclusive)]))
    return table
