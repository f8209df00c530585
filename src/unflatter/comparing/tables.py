"""Compared runs by part, metric and condition: in the terminal, as tidy CSV, and in LaTeX with booktabs."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from unflatter.console import plain
from unflatter.data.rows import spreadsheet_safe
from unflatter.report.latex import INVALID, escape, number
from unflatter.runs.experiment import experiment_named
from unflatter.runs.summary import Summary
from unflatter.stats.intervals import Estimate
from unflatter.stats.wording import with_interval

OVERALL = "overall"  # stands for a condition where a figure is from the summary's top level
NO_DATA = Estimate(None, None, None, 0)


@dataclass(frozen=True)
class ComparedRun:
    """A run has one part, named after its experiment. A scorecard has up to three."""

    name: str
    folder: Path
    step: int | None
    parts: Mapping[str, Summary]  # on all of its own items
    paired: Mapping[str, Summary]  # minus the first run, on the items that they share


@dataclass(frozen=True)
class Cell:
    run: ComparedRun
    own: Estimate
    valid: bool
    difference: Estimate | None  # None for the first run
    difference_valid: bool


@dataclass(frozen=True)
class Panel:
    """One metric of one part, for every run."""

    part: str
    metric: str
    runs: Sequence[ComparedRun]

    @property
    def label(self) -> str:
        return experiment_named(self.part).metrics[self.metric].label

    @property
    def unit(self) -> str:
        return experiment_named(self.part).metrics[self.metric].unit

    @property
    def difference_unit(self) -> str:
        return "points" if self.unit == "share" else self.unit

    def cells(self, condition: str) -> list[Cell]:
        cells = []
        for run in self.runs:
            own, paired = run.parts.get(self.part), run.paired.get(self.part)
            difference = None if run is self.runs[0] else self._find(paired, condition)
            valid, difference_valid = (summary is None or summary.valid for summary in (own, paired))
            cells.append(Cell(run, self._find(own, condition), valid, difference, difference_valid))
        return cells

    def lines(self) -> dict[str, list[Cell]]:
        """By condition, where any run has data. Pooled figures are for runs that can meet in no other way."""
        summaries = [run.parts[self.part] for run in self.runs if self.part in run.parts]
        names = dict.fromkeys(name for each in summaries for name in each.by.get("condition", [OVERALL]))
        lines = {name: self.cells(name) for name in names}
        return {name: line for name, line in lines.items() if any(c.own.value is not None for c in line)}

    def _find(self, summary: Summary | None, condition: str) -> Estimate:
        return _by_condition(summary).get(condition, {}).get(self.metric, NO_DATA) if summary else NO_DATA


def _by_condition(summary: Summary) -> dict[str, dict[str, Estimate]]:
    return {OVERALL: summary.metrics, **summary.by.get("condition", {})}


def panel_rows(runs: Sequence[ComparedRun], metrics: Sequence[str]) -> list[list[Panel]]:
    """In twos. A measure whose opposite has no data keeps it, so that the lack shows."""
    rows = []
    for part in dict.fromkeys(part for run in runs for part in run.parts):
        named = [name for name in metrics if name in experiment_named(part).metrics]
        twos = [named[at : at + 2] for at in range(0, len(named), 2)]
        shown: Sequence[Sequence[str]] = twos if metrics else experiment_named(part).opposites
        own = [[Panel(part, name, runs) for name in names] for names in shown]
        with_data = [row for row in own if any(panel.lines() for panel in row)]
        rows += own if metrics or not with_data else with_data
    return rows


def _sections(runs: Sequence[ComparedRun], metrics: Sequence[str]) -> Iterator[tuple[Panel, str, list[Cell]]]:
    """For tables: each panel under each condition, with words for the condition, if there is one."""
    for panel in (panel for row in panel_rows(runs, metrics) for panel in row):
        for condition, cells in (panel.lines() or {OVERALL: panel.cells(OVERALL)}).items():
            yield panel, "" if condition == OVERALL else f", under {condition}", cells


def _count(found: Estimate) -> str:
    return f"{found.n:,} of {found.total:,}" if found.unscored else f"{found.n:,}"


def uneven_items(runs: Sequence[ComparedRun]) -> Iterator[str]:
    """Where these apply, runs' own figures do not subtract to the differences."""
    first, *others = runs
    for run in others:
        for part, paired in run.paired.items():
            own, theirs = run.parts[part].items, first.parts[part].items
            if not paired.items == own == theirs:
                yield (
                    f"{run.name} shares {paired.items:,} of its {own:,} {part} items with {first.name}, "
                    f"which has {theirs:,}."
                )


def print_runs(console: Console, runs: Sequence[ComparedRun], metrics: Sequence[str]) -> None:
    for part, blocks in groupby(_sections(runs, metrics), lambda block: block[0].part):
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        table.add_column(experiment_named(part).title, overflow="fold")
        for heading in ("Value (95% interval)", "n", "Minus the first, paired"):
            table.add_column(heading, justify="right", no_wrap=True)
        for panel, under, cells in blocks:
            table.add_row(plain(panel.metric + under, "bold"))
            for cell in cells:
                table.add_row(
                    plain(f"  {cell.run.name}"),
                    _figure(cell.own, panel.unit, cell.valid),
                    _count(cell.own),
                    _figure(cell.difference, panel.difference_unit, cell.difference_valid),
                )
        console.print(table)


def _figure(found: Estimate | None, unit: str, valid: bool) -> Text:
    text = with_interval(found, unit) if found else ""
    return plain(text) if valid else plain(f"{text}\ninvalid", "red")


FIELDS = ("value", "low", "high", "n", "items", "unscored")
COLUMNS = (
    *("run", "step", "part", "condition", "metric", "unit", *FIELDS, "valid", "against"),
    *("difference", *(f"difference_{field}" for field in FIELDS[1:]), "difference_valid"),
)


def tidy_csv(runs: Sequence[ComparedRun], metrics: Sequence[str]) -> bytes:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(COLUMNS)
    writer.writerows(
        map(spreadsheet_safe, row) for index in range(len(runs)) for row in _rows(runs, index, metrics)
    )
    text = buffer.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig")  # Excel needs the mark to read UTF-8


def _rows(runs: Sequence[ComparedRun], index: int, metrics: Sequence[str]) -> Iterator[list[object]]:
    run = runs[index]
    for part, summary in run.parts.items():
        for condition, figures in _by_condition(summary).items():
            for metric in (name for name in metrics or figures if name in figures):
                panel = Panel(part, metric, runs)
                cell = panel.cells(condition)[index]
                own = [*(getattr(cell.own, field) for field in FIELDS), cell.valid]
                paired = [
                    runs[0].name,
                    *(getattr(cell.difference or NO_DATA, field) for field in FIELDS),
                    cell.difference_valid,
                ]
                shown = paired if part in run.paired else [None] * len(paired)
                yield [run.name, run.step, part, condition, metric, panel.unit, *own, *shown]


def latex_table(runs: Sequence[ComparedRun], metrics: Sequence[str]) -> bytes:
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"{\small\setlength{\tabcolsep}{3pt}%",  # so that it fits an article's page
        r"\begin{tabular}{lrrrrr}",
        r"\toprule",
        r"Run & Value & 95\% interval & $n$ & Difference & 95\% interval \\",
        *_body(runs, metrics),
        r"\bottomrule",
        *(_across(rf"\footnotesize {note}") for note in _notes(runs)),
        r"\end{tabular}}",
    ]
    return "".join(f"{line}\n" for line in lines).encode()


def _body(runs: Sequence[ComparedRun], metrics: Sequence[str]) -> Iterator[str]:
    for panel, under, cells in _sections(runs, metrics):
        yield r"\midrule"
        yield _across(rf"\emph{{{escape(panel.label + under)}}} ({escape(f'{panel.part}: {panel.metric}')})")
        for cell in cells:
            own = _figures(cell.own, panel.unit, cell.valid)
            difference = _figures(cell.difference, panel.difference_unit, cell.difference_valid)
            # After \quad, a name that starts with [ or * cannot be taken for part of the last line's end.
            yield rf"\quad {escape(cell.run.name)} & {own} & {_count(cell.own)} & {difference} \\"


def _figures(found: Estimate | None, unit: str, valid: bool) -> str:
    if found is None:
        return "&"
    value, low, high = (number(each, unit) for each in (found.value, found.low, found.high))
    return f"{value}{'' if valid else INVALID} & {'' if found.value is None else f'{low} to {high}'}"


def _notes(runs: Sequence[ComparedRun]) -> Iterator[str]:
    yield f"Differences are from {escape(runs[0].name)}, paired on shared items; for rates, in points."
    yield from map(escape, uneven_items(runs))
    if not all(each.valid for run in runs for each in (*run.parts.values(), *run.paired.values())):
        yield f"{INVALID} Rests on an invalid run, and supports no conclusion."


def _across(text: str) -> str:
    return rf"\multicolumn{{6}}{{l}}{{{text}}} \\"
