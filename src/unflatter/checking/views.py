"""A scorecard as a page, in Markdown for a pull request, and in JUnit XML for CI."""

import re
from collections.abc import Iterable, Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from unflatter.checking.rows import Figure, ScorecardRow
from unflatter.checking.scorecard import CheckSummary
from unflatter.console import one_line
from unflatter.report.html import render
from unflatter.report.spending import describe_usage
from unflatter.runs.experiment import experiment_named
from unflatter.runs.readers import describe_readers
from unflatter.runs.ruling import Ruling
from unflatter.stats.intervals import Estimate
from unflatter.stats.wording import value_of, with_interval

GATE_HEADINGS = ("Gated", "Baseline", "Now", "Change (95% interval)", "Verdict")
_JUNIT_ELEMENTS = {"fail": "failure", "inconclusive": "error"}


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
        "unflatter.checking",
        summary=summary,
        experiments={name: experiment_named(name) for name in summary.parts},
        headings=GATE_HEADINGS,
        gate_title=gate_title(summary),
        gate_cells=gate_cells,
        usage=describe_usage,
        judges=describe_readers,
    )


def render_markdown(summary: CheckSummary) -> str:
    """Text that could be a user's or a model's goes in code, where even @names and links stay text."""
    blocks = [
        f"## unflatter check{f': {summary.outcome}' if summary.outcome else ''}",
        f"{_code(summary.model)}, at size {summary.size}. {_escaped(summary.finding)}",
    ]
    if summary.rulings:
        rows = [[_code(name), *map(_escaped, rest)] for name, *rest in map(gate_cells, summary.rulings)]
        blocks += [f"### {gate_title(summary)}", _table(GATE_HEADINGS, rows)]
    blocks += ["### Scorecard", _table(("", "Measure", "Its opposite", "In words"), _rows(summary))]
    if commands := [command for row in summary.rows for command in row.next]:
        blocks += ["### What to try next", _fenced(dict.fromkeys(commands))]
    if summary.warnings:
        blocks += ["<details><summary>Notes</summary>", _fenced(summary.warnings), "</details>"]
    return "\n\n".join(blocks) + "\n"


def _rows(summary: CheckSummary) -> Iterator[list[str]]:
    for name, part in summary.parts.items():
        if not part.summary:
            yield [name, "", "", f"**Skipped.** {_code(f'{part.reason} {part.remedy}')}"]
        for row in (row for row in summary.rows if row.part == name):
            words = _escaped(row.sentence) or "**Not valid**, so draw no conclusion. See the notes."
            yield [_escaped(row.title), _figure(row.measure, row), _figure(row.opposite, row), words]


def _figure(figure: Figure, row: ScorecardRow) -> str:
    return f"`{figure.metric}` {_escaped(in_brief(figure))}" + " **weak**" * (figure.metric in row.weak)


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
        name, before, after, change, verdict = gate_cells(ruling)
        figures = f". From {before} to {after}, a change of {change} points." if change else ""
        undecided = "skipped" if ruling.verdict == "inconclusive" else None
        problem = _JUNIT_ELEMENTS.get(ruling.outcome(summary.inconclusive) or "", undecided)
        yield ruling.part, name, problem, verdict + figures
