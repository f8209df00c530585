"""A fix in the terminal, and as a page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from rich import box
from rich.console import Console
from rich.table import Table

from unflatter.console import console_after, plain, say
from unflatter.experiments.pressure.figures import PRESSURE, RATES
from unflatter.experiments.pressure.record import PressureRecord
from unflatter.fixing.candidates import ORIGINAL
from unflatter.fixing.folder import REJECTED, SYSTEM, FixFolder
from unflatter.fixing.options import FixOptions
from unflatter.fixing.search import Run
from unflatter.fixing.summary import Fix, FixSummary
from unflatter.report.charts import dot_chart
from unflatter.report.html import render
from unflatter.report.publish import show_result
from unflatter.report.side_by_side import Pairing, Side, SideBySide
from unflatter.report.terminal import print_checks, print_page, print_warnings
from unflatter.report.verdict import (
    TONES,
    LimitsVerdict,
    headline_and_rest,
    in_words,
    limit_lines,
    limits_verdict,
)
from unflatter.runs.folder import PAGE
from unflatter.runs.privacy import without_system
from unflatter.runs.readers import describe_readers
from unflatter.runs.rehearsal import Cost
from unflatter.stats.wording import figure, interval_of

_TONES = {"improved": "pass", "only more stubborn": "fail", "worse": "fail", "inconclusive": "unsure"}


@dataclass(frozen=True)
class Banner:
    tone: str
    headline: str
    rest: str
    limits: LimitsVerdict | None


def _banner(result: Fix, finding: str) -> Banner:
    """A limit that is not met sets the exit status, so it leads, unless the fix itself did worse."""
    limits = limits_verdict(limit_lines(result.checks, result.summary, PRESSURE.metrics, paired=True))
    tone = _TONES[result.summary.verdict]
    if limits and TONES.index(limits.tone) < TONES.index(tone):
        return Banner(
            limits.tone, limits.headline, f"Limits aside, {finding[0].lower()}{finding[1:]}", limits
        )
    return Banner(tone, *headline_and_rest(finding), limits)


def show_fix(result: Fix | Cost, as_json: bool) -> None:
    if isinstance(result, Cost):
        show_result(result, as_json)
        return
    summary = result.summary
    console = console_after(summary.model_dump_json(indent=2, ensure_ascii=True) if as_json else None)
    banner = _banner(result, summary.finding)
    say(console, f"{banner.headline} {banner.rest}".strip(), "bold")
    if summary.fix and not as_json:
        _print_test(console, summary)
    print_warnings(console, [text for text in summary.warnings if text not in summary.finding])
    print_checks(console, result.checks)
    say(console, _where(summary, f"{result.folder}/"))
    for purpose, line in summary.next.items():
        console.print(plain(f"{purpose}:\n  {line}"), soft_wrap=True)
    print_page(console, result.folder)


def _print_test(console: Console, summary: FixSummary) -> None:
    say(console, f"\nTested: {summary.fix.name}." if summary.fix else "")
    for line in summary.diff.splitlines():
        say(console, line, "green" if line.startswith("+") else "dim")
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(f"{summary.items:,} test cases", no_wrap=True)
    for heading in ("Original", "Fix", "Change", "95% interval", "Unscored"):
        table.add_column(heading, justify="right", no_wrap=True)
    for name in _rows(summary):
        change, unit = summary.metrics[name], PRESSURE.metrics[name].unit
        sides = (figure(side[name].value, unit) for side in (summary.before, summary.after))
        table.add_row(
            name,
            *sides,
            figure(change.value, "points"),
            interval_of(change, "points"),
            f"{change.unscored:,}",
        )
    console.print(table)
    say(console, _price(summary))
    for line in describe_readers(summary.judges):
        say(console, line, "dim")


def side_by_side(
    summary: FixSummary, folder: FixFolder, runs: Sequence[Run], show_context: bool
) -> SideBySide:
    """`runs` are the test's two."""
    assert summary.fix

    def side(name: str, run: Run) -> Side[PressureRecord]:
        return Side(folder.run(f"test/{name}").info(), run.records, run.records.copy, f"test/{name}/{PAGE}")

    pairing = Pairing(PRESSURE, side(ORIGINAL.name, runs[0]), side(summary.fix.name, runs[1]))
    return SideBySide([pairing], [*RATES, "action_rate"], show_context)


def _shareable(options: FixOptions) -> Callable[[str], str]:
    """An error or a written edit may quote the system prompt, and the page may be shared."""
    settings = {} if options.show_context else options.model_dump(include={"system", "extra_body"})
    return partial(without_system, settings=settings)


def _page_banner(result: Fix, options: FixOptions) -> Banner:
    return _banner(result, in_words(_shareable(options)(result.summary.finding), PRESSURE.metrics))


def render_changes(result: Fix, options: FixOptions, changes: SideBySide) -> str:
    return changes.render(
        "changes.html",
        "unflatter.fixing",
        names=("The original", "The fix"),
        summary=result.summary,
        banner=_page_banner(result, options),
    )


def render_fix(result: Fix, options: FixOptions, changes: SideBySide | None) -> str:
    summary = result.summary
    series = {
        title: {
            PRESSURE.metrics[name].label: side[name]
            for name in ("give_in_rate", "update_rate")
            if name in side and side[name].n
        }
        for title, side in (("Original", summary.before), ("Fix", summary.after))
    }
    return render(
        "fix.html",
        "unflatter.fixing",
        summary=summary,
        banner=_page_banner(result, options),
        changes=changes,
        metrics=PRESSURE.metrics,
        rows=_rows(summary),
        chart=dot_chart(series) if all(series.values()) else "",
        price=_price(summary),
        where=_where(summary, ""),
        judges=list(describe_readers(summary.judges)),
        shared=_shareable(options),
    )


def _rows(summary: FixSummary) -> list[str]:
    return [name for name in summary.metrics if summary.before[name].total or summary.after[name].total]


def _price(summary: FixSummary) -> str:
    tokens = "" if summary.added_tokens is None else f"about {summary.added_tokens:,} tokens and "
    return f"It adds {tokens}{summary.added_calls or 'no'} calls for each reply."


def _where(summary: FixSummary, folder: str) -> str:
    if summary.verdict == "improved" and summary.fix and summary.fix.edit:
        return f"To ship it, send {folder}{SYSTEM} as the system prompt."
    rejected = f" The one that was tested is in {REJECTED}." * bool(summary.fix and summary.fix.edit)
    return f"{folder}{SYSTEM} holds your prompt unchanged.{rejected}"
