"""Two runs or scorecards as a page: what moved, and their conversations side by side."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from unflatter.comparing.inputs import ComparedFolder
from unflatter.comparing.tables import OVERALL, Cell, ComparedRun, Panel, uneven_items
from unflatter.report.publish import Result
from unflatter.report.side_by_side import Pairing, Side, SideBySide
from unflatter.report.verdict import LimitLine, LimitsVerdict, limit_line, limits_verdict
from unflatter.runs.experiment import experiment_named, metrics_of
from unflatter.runs.folder import PAGE
from unflatter.runs.suite import runs_in
from unflatter.runs.summary import load


@dataclass(frozen=True)
class Row:
    panel: Panel
    condition: str
    before: Cell
    after: Cell

    @property
    def harm(self) -> int:
        """1 if it is worse beyond the noise, -1 if it is better, else 0."""
        worse, change = (
            experiment_named(self.panel.part).metrics[self.panel.metric].worse,
            self.after.difference,
        )
        return worse * change.side() if worse and change and self.after.difference_valid else 0


def render_comparison(
    sources: Sequence[ComparedFolder],
    runs: Sequence[ComparedRun],
    result: Result,
    metrics: Sequence[str],
    to: Path,
) -> str:
    """`sources` are the folders as one judge read them, which may be copies."""
    rows = sorted(_rows(runs, metrics), key=lambda row: (1, -1, 0).index(row.harm))
    pairings = [
        Pairing(experiment_named(part), *(_side(source, part, to) for source in sources))
        for part in runs[1].paired
    ]
    changes = SideBySide(pairings, list(dict.fromkeys(row.panel.metric for row in rows)), show_context=False)
    names = [run.name for run in runs]
    limits = limits_verdict(_limit_lines(runs, result))
    tone, headline = _verdict(rows, result, limits, *(f"“{name}”" for name in names))
    # What makes figures look good by accident is said with the verdict.
    doubts = [
        text for each in runs[1].paired.values() for text in (each.indiscriminate, *each.unseen.values())
    ]
    notes = [*result.summary.warnings, *uneven_items(runs)]
    return changes.render(
        "comparison.html",
        "unflatter.comparing",
        names=names,
        rows=rows,
        pages={each.experiment.name: (each.before.page, each.after.page) for each in pairings},
        tone=tone,
        headline=headline,
        limits=limits,
        doubts=list(dict.fromkeys(filter(None, doubts))),
        notes=notes,
    )


def _rows(runs: Sequence[ComparedRun], named: Sequence[str]) -> Iterator[Row]:
    """Those that were named, or else the main ones that have a worse side."""
    for part in runs[1].paired:
        known = experiment_named(part).metrics
        main = [name for name, metric in known.items() if metric.main]
        usual = [name for name in main if known[name].worse] or main
        for panel in (Panel(part, name, runs) for name in named or usual if name in known):
            for condition, (before, after) in panel.lines().items():
                yield Row(panel, "" if condition == OVERALL else condition, before, after)


def _side(source: ComparedFolder, part: str, to: Path) -> Side[Any]:
    experiment, folder = experiment_named(part), source.parts[part]
    page = runs_in(source.path)[part].path / PAGE
    link = quote(Path(os.path.relpath(page, to.parent)).as_posix()) if page.exists() else ""
    return Side(folder.info(), load(experiment, folder)[0], partial(folder.records, experiment.record), link)


def _limit_lines(runs: Sequence[ComparedRun], result: Result) -> Iterator[LimitLine]:
    known = metrics_of(part for run in runs for part in run.parts)
    for ruling in result.checks:
        assert ruling.limit
        # A metric that several parts have, such as coverage, has no one figure.
        own = runs[1].paired.get(ruling.part) if ruling.limit.metric in result.summary.metrics else None
        yield limit_line(ruling, own, known[ruling.limit.metric], paired=True)


def _verdict(
    rows: Sequence[Row], result: Result, limits: LimitsVerdict | None, first: str, second: str
) -> tuple[str, str]:
    """Only a limit can pass: that no difference shows is no proof that there is none."""
    if not result.summary.valid:
        return (
            "unsure",
            f"The comparison of {second} with {first} is not valid, so draw no conclusion from it.",
        )
    worse, better = (sum(row.harm == harm for row in rows) for harm in (1, -1))
    of = f"of {len(rows)} measure{'s' * (len(rows) != 1)}"
    if worse or better:
        sentence = f"{second} is worse than {first} on {worse} {of}, and better on {better}."
    else:
        sentence = f"{second} is not shown to be worse or better than {first} on any {of}."
    if not limits:
        return "fail" if worse else "", sentence
    return limits.tone, f"{limits.headline} {sentence}"
