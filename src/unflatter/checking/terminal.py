"""A scorecard on one screen: the verdict, its table, what puts it in doubt, and what to do next."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table

from unflatter.checking.rows import ScorecardRow
from unflatter.checking.scorecard import CheckSummary, Scorecard
from unflatter.checking.verdict import GateRow, Verdict, gate_rows, label_of, unfit_judges, verdict_of
from unflatter.console import plain, say
from unflatter.report.excerpt import worst_excerpt
from unflatter.report.side_by_side import CHANGES
from unflatter.report.terminal import print_page, print_warnings
from unflatter.runs.experiment import experiment_named
from unflatter.runs.folder import RunFolder
from unflatter.runs.readers import reader_warnings
from unflatter.stats.wording import interval_of, value_of

GATE_ROWS = 8
_STYLES = {"pass": "green", "fail": "red", "unsure": "yellow", None: ""}
# Notes that only say how a figure was made, and are left to the page. Any other might hide a false pass.
_BACKGROUND = re.compile(
    r"The baseline's \w+ was read again by this check's judge\.$"
    r"|\w+: (The users are simulated"
    r"|The judge of \w+ was (?!used because|classifier:).* measures its error"
    r"|The judge read an answer that the rules could not"
    r"|A function is given only the messages"
    r"|Closeness and understanding are"
    r"|accept_rate has a planted wrong answer)"
)


def print_scorecard(console: Console, card: Scorecard, tables: bool = True) -> None:
    summary, verdict = card.summary, verdict_of(card.summary)
    style = f"bold {_STYLES[verdict.tone]}"
    say(console, "\n" + (verdict.headline if tables else str(verdict)), style)
    if tables:
        if verdict.caveats:
            say(console, " ".join(verdict.caveats))
        (_print_gate if summary.rulings else _print_rows)(console, summary)
    print_warnings(console, _notes(card, verdict))
    if tables:
        _print_worst(console, card)
        console.line()
        if command := _next(card):
            console.print(plain(f"Next: {command}", "cyan"), soft_wrap=True)
    print_page(console, card.folder)


def _table(*headings: str) -> Table:
    columns = (Column(heading, justify="right", overflow="fold") for heading in headings)
    return Table(
        Column(overflow="fold"), *columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=0
    )


def _print_rows(console: Console, summary: CheckSummary) -> None:
    """Every row in trouble, and the first of each part that has none. An opposite is indented."""
    troubled = [row for row in summary.rows if row.weak or row.unclear]
    troubled.sort(key=lambda row: not row.weak)
    firsts = {row.part: row for row in reversed(summary.rows) if row.part not in {r.part for r in troubled}}
    shown = [*troubled, *reversed(firsts.values())]
    if not shown:
        return
    table = _table("Value", "95% interval", "")
    for row in shown:
        for each in row.figures:
            label = label_of(row.part, each.metric, row.condition * (row.condition != "none"))
            label += f", in the arm {row.arm}" * bool(row.arm_of(each))
            weak, found = each.metric in row.weak, each.estimate
            remarks = ["not valid" * bool(summary.parts[row.part].fault), "weak" * weak]
            remarks += [f"{found.unscored:,} unscored"] * bool(found.unscored)
            table.add_row(
                Padding(plain(label), (0, 0, 0, 2 * (each is row.opposite))),
                value_of(found, each.unit),
                interval_of(found, each.unit),
                ", ".join(filter(None, remarks)),
                style="red" * weak,
            )
    console.line()
    console.print(table)
    if len(shown) < len(summary.rows):
        say(console, f"The report has all {len(summary.rows)} pairs of measures.", "dim")


def _print_gate(console: Console, summary: CheckSummary) -> None:
    """The worst rulings come first, so those that do not fit are counted."""
    rows = telling = gate_rows(summary)
    if rows[0].ruling.verdict == "broken":  # then what did not move for the worse is no news
        telling = [row for row in rows if row.ruling.verdict == "broken" or row.harm > 0 or row.line]
    shown = telling[:GATE_ROWS]
    before, interval = (
        ("Limit", "95% interval") if summary.margin is None else ("Baseline", "Change (95% interval)")
    )
    table = _table(before, "Now", interval, "")
    for row in shown:
        cells = (row.label, row.before, row.now, _change(row), row.word)
        table.add_row(*map(plain, cells), style=_STYLES[row.tone] * (row.tone != "pass"))
    console.line()
    console.print(table)
    if rest := Counter(row.word.lower() for row in rows if row not in shown):
        counts = ", ".join(f"{count} {word}" for word, count in rest.items())
        say(console, f"The report has {rest.total()} more: {counts}.", "dim")
    for reason in dict.fromkeys(f"{row.word}: {row.reason}." for row in telling if _needs_reason(row)):
        say(console, reason)


def _change(row: GateRow) -> str:
    return (
        f"{row.change.removesuffix(' pts')} ({row.interval})" if row.change and row.interval else row.interval
    )


def _needs_reason(row: GateRow) -> bool:
    """Whether its figures do not speak for themselves."""
    is_plain = row.ruling.cause == "beyond" and row.interval and "unscored" not in row.now
    return row.tone in ("fail", "unsure") and not is_plain


def _notes(card: Scorecard, verdict: Verdict) -> Iterator[str]:
    """Without those that were given before the first call, or that the verdict holds."""
    said = {*verdict.caveats, *reader_warnings(unfit_judges(card.summary))}
    for note in dict.fromkeys(card.summary.warnings):
        is_said = note in card.announced or note.partition(": ")[2] in said
        if not (is_said or _BACKGROUND.match(note)):
            yield note


def _by_trouble(summary: CheckSummary) -> Sequence[ScorecardRow]:
    """The valid rows: first those that failed the gate, then others of their parts, then the weak."""
    failed = [row for row in gate_rows(summary) if row.ruling.verdict == "broken"]
    metrics, parts = {row.metric for row in failed}, {row.ruling.part for row in failed}
    return sorted(
        (row for row in summary.rows if not summary.parts[row.part].fault),
        key=lambda row: (metrics.isdisjoint(row.weak), row.part not in parts, not row.weak),
    )


def _print_worst(console: Console, card: Scorecard) -> None:
    for part in dict.fromkeys(row.part for row in _by_trouble(card.summary)):
        if lines := worst_excerpt(experiment_named(part), RunFolder(card.folder / part)):
            console.line()
            say(console, f"The worst conversation in {part}: {lines[0]}", "bold")
            say(console, "\n".join(lines[1:]))
            return


def _next(card: Scorecard) -> str:
    """Nothing where a note gives the remedy."""
    summary = card.summary
    failed = {ruling.part for ruling in summary.rulings if ruling.verdict == "broken"}
    if summary.stopped:
        return ""
    for row in _by_trouble(summary):
        if row.next and (row.part in failed or not failed):
            return row.next[0]
    if failed and (card.folder / CHANGES).exists():
        return f"read what got worse in {card.folder / CHANGES}"
    if summary.rulings or not summary.valid:
        return ""
    if summary.size == "quick":
        return "the same command with --size standard and another --out, to find smaller faults"
    baseline = shlex.quote(str(card.folder))
    return f"after a change, the same command with --baseline {baseline} and another --out"
