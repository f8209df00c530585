"""Compared runs, laid out by part, metric and condition. Every view of a comparison reads this."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from unflatter.runs.experiment import experiment_named
from unflatter.runs.summary import Summary
from unflatter.stats.intervals import Estimate

OVERALL = "overall"  # stands for a condition where a figure is from the summary's top level
NO_DATA = Estimate(None, None, None, 0)


@dataclass(frozen=True)
class Run:
    """A run has one part, named after its experiment. A scorecard has up to three."""

    name: str
    folder: Path
    step: int | None
    parts: Mapping[str, Summary]  # on all of its own items
    paired: Mapping[str, Summary]  # minus the first run, on the items that they share


@dataclass(frozen=True)
class Cell:
    run: Run
    own: Estimate
    valid: bool
    difference: Estimate | None  # None for the first run
    difference_valid: bool


@dataclass(frozen=True)
class Panel:
    """One metric of one part, for every run."""

    part: str
    metric: str
    runs: Sequence[Run]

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
        return by_condition(summary).get(condition, {}).get(self.metric, NO_DATA) if summary else NO_DATA


def by_condition(summary: Summary) -> dict[str, dict[str, Estimate]]:
    return {OVERALL: summary.metrics, **summary.by.get("condition", {})}


def panel_rows(runs: Sequence[Run], metrics: Sequence[str]) -> list[list[Panel]]:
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


def sections(runs: Sequence[Run], metrics: Sequence[str]) -> Iterator[tuple[Panel, str, list[Cell]]]:
    """For tables: each panel under each condition, with words for the condition, if there is one."""
    for panel in (panel for row in panel_rows(runs, metrics) for panel in row):
        for condition, cells in (panel.lines() or {OVERALL: panel.cells(OVERALL)}).items():
            yield panel, "" if condition == OVERALL else f", under {condition}", cells


def count(found: Estimate) -> str:
    return f"{found.n:,} of {found.n + found.unscored:,}" if found.unscored else f"{found.n:,}"


def uneven_items(runs: Sequence[Run]) -> Iterator[str]:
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
