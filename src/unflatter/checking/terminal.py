"""A scorecard in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table

from unflatter.checking.scorecard import CheckSummary
from unflatter.checking.views import GATE_HEADINGS, gate_cells, gate_title, in_brief
from unflatter.console import plain, say
from unflatter.report.terminal import print_warnings
from unflatter.runs.readers import describe_readers

_STYLES = {"pass": "green", "fail": "red", "inconclusive": "yellow", None: ""}


def print_scorecard(console: Console, summary: CheckSummary, tables: bool = True) -> None:
    print_warnings(console, summary.warnings)
    for row in summary.rows if tables else ():
        say(console, f"\n{row.title} ({row.part})", "bold")
        say(console, f"  {row.sentence or 'Not valid, so draw no conclusion: see the notes above.'}")
        for figure in (row.measure, row.opposite):
            weak = figure.metric in row.weak
            say(console, f"  {figure.metric:<20}{in_brief(figure)}{'  weak' * weak}", "red" * weak)
        for command in row.next:
            console.print(plain(f"  Next: {command}", "cyan"), soft_wrap=True)
    readers = [each for part in summary.parts.values() if part.summary for each in part.summary.judges]
    for line in describe_readers(readers) if tables else ():
        say(console, line, "dim")
    if summary.rulings and tables:
        say(console, f"\n{gate_title(summary)}", "bold")
        console.print(_gate_table(summary))
    say(
        console, "\n" * (tables and not summary.rulings) + summary.finding, f"bold {_STYLES[summary.outcome]}"
    )


def _gate_table(summary: CheckSummary) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column(GATE_HEADINGS[0], overflow="fold")
    table.add_column(GATE_HEADINGS[3], justify="right", no_wrap=True)
    table.add_column(GATE_HEADINGS[4], overflow="fold")
    for ruling in summary.rulings:
        name, *_, change, verdict = gate_cells(ruling)
        table.add_row(plain(name), change, plain(verdict, _STYLES[ruling.outcome(summary.inconclusive)]))
    return table
