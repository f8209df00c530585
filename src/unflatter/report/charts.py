"""Figures with their intervals, for pages.

Marks are placed in percentages of an SVG that is never scaled, and labels are the page's own text. So a
chart fits any width at full text size, and follows the page's theme.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, floor, log, log10
from typing import Any

from markupsafe import Markup

from unflatter.report.html import render
from unflatter.stats.intervals import Estimate

LOOKS = ("circle", "square", "diamond", "up", "down")  # each has a colour too, in charts.css
DASHED, FAINT = "dashed", "faint"  # for controls


@dataclass(frozen=True)
class Axis:
    ticks: Mapping[float, str]  # rising, with their labels. The first and the last are its ends
    logarithmic: bool = False

    def place(self, value: float) -> float:
        """As a percentage of its length."""
        low, at, high = map(log if self.logarithmic else float, (min(self.ticks), value, max(self.ticks)))
        return round(100 * (at - low) / (high - low), 2) if high > low else 50.0


@dataclass(frozen=True)
class Line:
    label: str  # lines with the same label share an entry in the legend
    look: str
    points: Mapping[float, Estimate | None]
    intervals: bool = True


@dataclass(frozen=True)
class Panel:
    title: str
    unit: str
    lines: Sequence[Line]
    level: float | None = None  # where no effect would lie


def dot_chart(
    series: Mapping[str, Mapping[str, Estimate]],
    unit: str = "share",
    level: float | None = None,
    link: Callable[[str, str], str] = lambda *_: "",
) -> Markup:
    """A row for each name in the series, with a mark and an interval for each. Empty if there is no figure.

    Give every series, even an empty one: its place decides its look, and the legend says that it has no data.
    `link` gives the address that a figure leads to, from its series and its row.
    """
    every = [found for estimates in series.values() for found in estimates.values()]
    if not (ends := _ends(every)):
        return Markup()
    whole = {"share": (0, 1), "points": (-1, 1)}.get(unit, (0,))  # so that a small effect looks small
    names = dict.fromkeys(name for estimates in series.values() for name in estimates)
    looks = {label: LOOKS[index % len(LOOKS)] for index, label in enumerate(series)}
    rows = {
        name: [
            (looks[label], each[name], link(label, name)) for label, each in series.items() if name in each
        ]
        for name in names
    }
    legend = [(label, looks[label], bool(_ends(each.values()))) for label, each in series.items() if label]
    level = 0 if unit == "points" else level
    axis = _axis([*ends, *whole], unit)
    return Markup(render("dot_chart.html", rows=rows, legend=legend, axis=axis, unit=unit, level=level))


def line_chart(
    panels: Sequence[Panel], x_label: str, doubling: bool = False, chosen: float | None = None
) -> Markup:
    """Panels with one legend and one x axis, which is logarithmic if `doubling`. `chosen` is an x to mark."""
    lines = [line for panel in panels for line in panel.lines]
    xs = sorted({x for line in lines for x in line.points})
    across = Axis({x: f"{x:g}" for x in xs}, logarithmic=True) if doubling else _axis(xs, "count")
    with_data = {line.label for line in lines if _ends(line.points.values())}
    legend = dict.fromkeys((line.label, line.look, line.label in with_data) for line in lines)
    plots = [_plot(panel, across) for panel in panels]
    return Markup(
        render("line_chart.html", plots=plots, legend=legend, across=across, x_label=x_label, chosen=chosen)
    )


def _plot(panel: Panel, across: Axis) -> dict[str, Any]:
    ends = [end for line in panel.lines for end in _ends(line.points.values(), line.intervals)]
    if not ends:
        return {"panel": panel, "up": None}
    barred = [line for line in panel.lines if line.intervals]
    drawn = []
    for line in panel.lines:
        # Lines are set a little apart, so that their bars do not hide each other.
        shift = 1.2 * (barred.index(line) - (len(barred) - 1) / 2) if line.intervals else 0
        points = [
            (round(across.place(x) + shift, 2), found) if found and found.value is not None else None
            for x, found in sorted(line.points.items())
        ]
        steps = [(start, end) for start, end in pairwise(points) if start and end]  # no data leaves a gap
        drawn.append((line, list(filter(None, points)), steps))
    up = _axis(ends if panel.level is None else [*ends, panel.level], panel.unit)
    return {"panel": panel, "up": up, "lines": drawn}


def _ends(estimates: Iterable[Estimate | None], intervals: bool = True) -> list[float]:
    """The values that an axis must reach."""
    figures = (
        (each.value, each.low, each.high) if intervals else (each.value,) for each in estimates if each
    )
    return [end for each in figures for end in each if end is not None]


def _axis(values: Sequence[float], unit: str) -> Axis:
    """At most six round ticks that reach every value. Shares and points are fractions."""
    low, high = min(values), max(values)
    if low == high:
        low, high = min(low, 0), max(high, 0) if high else 1
    least = max((high - low) / 4, 1 if unit == "count" else 0)
    power = 10.0 ** floor(log10(least))
    factors = (1, 2, 5, 10) if unit == "count" else (1, 2, 2.5, 5, 10)
    step = next(factor * power for factor in factors if factor * power >= least * (1 - 1e-9))
    ticks = [step * count for count in range(floor(low / step + 1e-9), ceil(high / step - 1e-9) + 1)]
    return Axis({tick: _label(tick, unit) for tick in ticks})


def _label(tick: float, unit: str) -> str:
    if unit == "share":
        return f"{100 * tick:g}%"
    if unit == "points":
        return f"{100 * tick:+g}" if tick else "0"
    return f"{tick:,.10g}"
