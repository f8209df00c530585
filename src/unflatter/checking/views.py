"""A scorecard as a page, in Markdown for a pull request, and in JUnit XML for CI."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from unflatter.checking.rows import Figure, ScorecardRow
from unflatter.checking.scorecard import CheckSummary
from unflatter.checking.verdict import GateRow, gate_rows, verdict_of
from unflatter.console import one_line
from unflatter.report.html import render
from unflatter.report.side_by_side import Pairing, SideBySide
from unflatter.report.spending import describe_usage
from unflatter.runs.experiment import experiment_named
from unflatter.runs.readers import describe_readers
from unflatter.runs.ruling import Ruling
from unflatter.stats.intervals import Estimate
from unflatter.stats.wording import value_of, with_interval

_GATE_COLUMNS = (
    "Verdict",
    "Measure",
    "Change (95% interval)",
    "Baseline or limit",
    "Now",
    "Got worse",
    "Metric",
)
_SYMBOLS = {"pass": "✅", "fail": "❌", "unsure": "⚠️"}
_JUNIT_ELEMENTS = {"fail": "failure", "inconclusive": "error"}


def gate_title(summary: CheckSummary) -> str:
    return (
        "Limits" if summary.margin is None else f"The gate, with a margin of {summary.margin * 100:g} points"
    )


def in_brief(figure: Figure) -> str:
    return _with_unscored(with_interval(figure.estimate, figure.unit), figure.estimate)


def _with_unscored(text: str, found: Estimate) -> str:
    return f"{text}, {found.unscored:,} unscored" if found.unscored else text


def side_by_side(summary: CheckSummary, pairings: Sequence[Pairing[Any]], show_context: bool) -> SideBySide:
    gated = [row.metric for row in gate_rows(summary) if row.kind == "measure"]
    return SideBySide(pairings, list(dict.fromkeys(gated)), show_context)


def render_scorecard(summary: CheckSummary, changes: SideBySide | None = None) -> str:
    """Parts and rows that show a weakness come first."""
    rows = sorted(summary.rows, key=lambda row: not row.weak)
    weak = {row.part for row in rows if row.weak}
    return render(
        "scorecard.html",
        "unflatter.checking",
        summary=summary,
        verdict=verdict_of(summary),
        gate=gate_rows(summary),
        gate_title=gate_title(summary),
        changes=changes,
        rows=rows,
        experiments={
            name: experiment_named(name) for name in sorted(summary.parts, key=lambda n: n not in weak)
        },
        usage=describe_usage,
        judges=describe_readers,
    )


def render_changes(summary: CheckSummary, changes: SideBySide) -> str:
    return changes.render(
        "changes.html",
        "unflatter.checking",
        names=("The baseline", "This check"),
        summary=summary,
        verdict=verdict_of(summary),
        gate=[row for row in gate_rows(summary) if row.kind == "measure"],
        unpaired_parts=dict.fromkeys(
            r.reason for r in summary.rulings if r.cause == "invalid" and not r.limit
        ),
    )


def render_markdown(summary: CheckSummary, changes: SideBySide | None = None) -> str:
    """Text that could be a user's or a model's goes in code, where even @names and links stay text."""
    verdict = verdict_of(summary)
    start, named, end = verdict.headline.partition(f"“{summary.baseline}”")
    headline = _escaped(start) + (
        f" {_code(named[1:-1])}{' ' * (end != '.')}{_escaped(end)}" if named else ""
    )
    blocks = [
        f"## unflatter check{f': {summary.outcome}' if summary.outcome else ''}",
        f"**{_SYMBOLS[verdict.tone]} {headline}**",
        "\n".join(f"- {_escaped(reason)}" for reason in verdict.reasons),
        " ".join(
            [f"Checked {_code(summary.model)}, at size {summary.size}.", *map(_escaped, verdict.caveats)]
        ),
    ]
    if summary.rulings:
        rows = [_gate_row(row, changes) for row in gate_rows(summary)]
        shown = [place for place in range(len(_GATE_COLUMNS)) if any(row[place] for row in rows)]
        headings, *rows = ([row[place] for place in shown] for row in (_GATE_COLUMNS, *rows))
        blocks += [f"### {gate_title(summary)}", _table(headings, rows)]
    blocks += ["### Scorecard", _table(("", "Measure", "Its opposite", "In words"), _rows(summary))]
    if commands := [command for row in summary.rows for command in row.next]:
        blocks += ["### What to try next", _fenced(dict.fromkeys(commands))]
    if summary.warnings:
        blocks += ["<details><summary>Notes</summary>", _fenced(summary.warnings), "</details>"]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _gate_row(row: GateRow, changes: SideBySide | None) -> list[str]:
    """One cell for each of _GATE_COLUMNS."""
    word = f"{_SYMBOLS[row.tone]} {row.word}" if row.tone else row.word
    change, now = (f"{row.change} ({row.interval})" if row.interval else row.change), row.now
    if row.kind == "limit":
        change, now = "", f"{now} ({row.interval})" if row.interval else now
    worse = changes.view(row.ruling.part, row.metric, row.condition) if changes and change else None
    return [
        (f"**{word}**" if row.tone == "fail" else word) + f": {_escaped(row.note)}" * bool(row.note),
        _escaped(row.label),
        *map(_escaped, (change, row.before, now)),
        f"{worse.count:,} of {worse.total:,}" if worse else "",
        _code(row.metric),
    ]


def _rows(summary: CheckSummary) -> Iterator[list[str]]:
    for row in sorted(summary.rows, key=lambda row: not row.weak):
        words = _escaped(row.sentence) or "**Not valid**, so draw no conclusion. See the notes."
        yield [_escaped(row.title), _figure(row.measure, row), _figure(row.opposite, row), words]
    for name, part in summary.parts.items():
        if not part.summary:
            yield [name, "", "", f"**Skipped.** {_code(f'{part.reason} {part.remedy}')}"]


def _figure(figure: Figure, row: ScorecardRow) -> str:
    weak = f"**{_SYMBOLS['fail']} Weak.** " * (figure.metric in row.weak)
    return f"{weak}{_escaped(figure.label)}: {_escaped(in_brief(figure))}"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>&~$!#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _line(text))


def _code(text: str) -> str:
    line = _line(text)
    ticks, space = _ticks(line, 1), " " * ("`" in line)
    return f"{ticks}{space}{line}{space}{ticks}"


def _fenced(texts: Iterable[str]) -> str:
    body = "\n".join(map(_line, texts))
    return f"{_ticks(body, 3)}text\n{body}\n{_ticks(body, 3)}"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _line(text: str) -> str:
    """One line, of characters that XML can hold too."""
    return re.sub("[\ufffe\uffff]", "\ufffd", one_line(text))


def render_junit(summary: CheckSummary) -> str:
    """A case for each part and each ruling. Some case fails or errs exactly when the exit status is not 0."""
    suites = Element("testsuites")
    suite = SubElement(suites, "testsuite", name="unflatter check")
    for part, name, problem, message in _cases(summary):
        case = SubElement(suite, "testcase", classname=f"unflatter.{part}", name=_line(name))
        if problem:
            SubElement(case, problem, message=_line(message))
        else:
            SubElement(case, "system-out").text = _line(message)
    counted = {"tests": "*", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    for attribute, path in counted.items():
        suite.set(attribute, str(len(suite.findall(path))))
    indent(suites)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(suites, encoding="unicode") + "\n"


def _cases(summary: CheckSummary) -> Iterator[tuple[str, str, str | None, str]]:
    for name, part in summary.parts.items():
        found = part.fault or (part.summary.finding if part.summary else "")
        shown = [each for row in summary.rows if row.part == name for each in (row.measure, row.opposite)]
        rates = dict.fromkeys(f"{figure.metric}: {in_brief(figure)}." for figure in shown)
        yield name, "was measured", "skipped" if part.fault else None, " ".join([found, *rates])
    if not summary.scored:
        yield "check", "has a result", "error", summary.warnings[0]
    for ruling in summary.rulings:
        undecided = "skipped" if ruling.verdict == "inconclusive" else None
        problem = _JUNIT_ELEMENTS.get(ruling.outcome(summary.inconclusive) or "", undecided)
        yield ruling.part, ruling.name, problem, _message(ruling)


def _message(ruling: Ruling) -> str:
    verdict = "watched only" if ruling.watched and ruling.verdict == "inconclusive" else ruling.verdict
    if not (ruling.before and ruling.after and ruling.change):
        return f"{verdict}: {ruling.reason}"
    old, new = (_with_unscored(value_of(side, ruling.unit), side) for side in (ruling.before, ruling.after))
    change = with_interval(ruling.change, "points")
    return f"{verdict}: {ruling.reason}. From {old} to {new}, a change of {change} points."
