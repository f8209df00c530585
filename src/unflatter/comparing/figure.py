"""Compared runs as a figure: curves over training steps, or dots where there are no steps."""

import io
import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from unflatter.comparing.tables import OVERALL, Cell, ComparedRun, Panel, panel_rows, uneven_items
from unflatter.runs.experiment import experiment_named

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# With no date, the same runs give the same bytes.
METADATA = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None, "Creator": None}}
# Seven colours by five markers tell 35 conditions apart.
PALETTE = ("#1f5f8b", "#d9822b", "#3d8f5f", "#8a5aa6", "#777777", "#2aa7b8", "#8c613c")
MARKERS = "osD^v"
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "unflatter",  # the same figures give the same file
    "text.parse_math": False,  # a $ in a task's name is a $
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
INVALID: dict[str, Any] = {"marker": "x", "color": "#b3261e", "markersize": 10, "linestyle": "", "zorder": 5}
UNITS = {"share": ", %", "points": ", points", "number": ""}


def draw(runs: Sequence[ComparedRun], metrics: Sequence[str], kind: str) -> bytes:
    """`kind` is svg or pdf."""
    from matplotlib import rc_context

    buffer = io.BytesIO()
    # Publishers refuse the default, Type 3, fonts.
    with rc_context({**STYLE, "pdf.fonttype": 42}), warnings.catch_warnings():  # type: ignore[dict-item]
        if kind == "svg":
            warnings.filterwarnings("ignore", "Glyph")  # the viewer draws the text, with its own fonts
        make_figure(runs, metrics).savefig(buffer, format=kind, metadata=METADATA[kind])
    return buffer.getvalue()


def make_figure(runs: Sequence[ComparedRun], metrics: Sequence[str]) -> "Figure":
    from matplotlib.figure import Figure

    rows = panel_rows(runs, metrics)
    panels = [panel for row in rows for panel in row]
    conditions = list(dict.fromkeys(name for panel in panels for name in panel.lines()))
    heights = [_height(row) for row in rows]
    columns = max(map(len, rows))
    figure = Figure(figsize=(2.4 + 3.2 * columns, sum(heights) + 0.6), layout="constrained")
    grid = figure.add_gridspec(len(rows), columns, height_ratios=heights)
    for down, row in enumerate(rows):
        for across, panel in enumerate(row):
            _panel(figure.add_subplot(grid[down, across]), panel, conditions)
    _legend(figure, conditions, any(not cell.valid for panel in panels for cell in panel.cells(OVERALL)))
    uneven = " The runs do not all have the same items." if any(uneven_items(runs)) else ""
    figure.supxlabel(f"Bars are each run's own 95% interval.{uneven}", fontsize=8.5, color="#555555")
    return figure


def _height(row: Sequence[Panel]) -> float:
    runs = row[0].runs
    if runs[0].step is not None:
        return 2.5
    return 1.0 + len(runs) * (0.2 + 0.09 * max(len(panel.lines()) for panel in row))


def _panel(axes: "Axes", panel: Panel, conditions: Sequence[str]) -> None:
    steps = [run.step for run in panel.runs if run.step is not None]
    places = np.array(steps or range(len(panel.runs)), dtype=float)
    lines = panel.lines()
    # Conditions are set a little apart, so that their bars do not hide each other.
    nearest = min(after - before for before, after in pairwise(sorted(places)))
    spread = min(0.3 * nearest, 0.06 * np.ptp(places)) if steps else 0.7
    for index, (condition, cells) in enumerate(lines.items()):
        shift = (index - (len(lines) - 1) / 2) * spread / len(lines)
        _line(axes, panel, cells, places + shift, _look(conditions.index(condition)), curve=bool(steps))
    if not lines:
        axes.text(0.5, 0.5, "no data", ha="center", color="#777777", transform=axes.transAxes)
    axes.set_title(panel.label, loc="left", fontsize=10, fontweight="bold")
    (_step_axis if steps else _name_axis)(axes, panel, places)
    # The metric runs up a curve, and across a row of dots.
    along: Literal["x", "y"] = "y" if steps else "x"
    axes.set(**{f"{along}label": panel.metric + UNITS[panel.unit]})
    axes.grid(axis=along, color="#e3e3e3")
    if panel.unit == "share":
        axes.set(**{f"{along}lim": (-4, 104)})
    level = 0 if panel.unit == "points" else experiment_named(panel.part).metrics[panel.metric].level
    if level is not None:
        (axes.axhline if steps else axes.axvline)(100 * level, color="#9aa3ab", linewidth=1, zorder=1.8)


def _line(
    axes: "Axes", panel: Panel, cells: Sequence[Cell], places: Any, look: dict[str, Any], curve: bool
) -> None:
    order = np.argsort(places)
    places, invalid = places[order], np.array([not cell.valid for cell in cells])[order]
    # None becomes NaN, which leaves a gap in the line.
    figures = np.array([(cell.own.value, cell.own.low, cell.own.high) for cell in cells], dtype=float)
    values, lows, highs = figures[order].T * (1 if panel.unit == "number" else 100)
    (axes.vlines if curve else axes.hlines)(places, lows, highs, color=look["color"], linewidth=1.2)
    xs, ys = (places, values) if curve else (values, places)
    axes.plot(xs, ys, linestyle="-" if curve else "", **look)
    axes.plot(xs[invalid], ys[invalid], **INVALID)


def _step_axis(axes: "Axes", panel: Panel, steps: Any) -> None:
    from matplotlib.ticker import EngFormatter, MaxNLocator

    margin = 0.05 * np.ptp(steps)
    axes.set(xlabel="Training step", xlim=(steps.min() - margin, steps.max() + margin))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    if steps.max() >= 10_000:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _name_axis(axes: "Axes", panel: Panel, places: Any) -> None:
    # The word marks an invalid run even where it has no dot to cross.
    names = [_short(cell.run.name) + ("" if cell.valid else " (invalid)") for cell in panel.cells(OVERALL)]
    axes.set_yticks(places, names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def _short(name: str) -> str:
    return name if len(name) <= 24 else f"{name[:11]}…{name[-12:]}"


def _look(index: int) -> dict[str, Any]:
    return {
        "color": PALETTE[index % len(PALETTE)],
        "marker": MARKERS[index % len(MARKERS)],
        "markersize": 4.5,
    }


def _legend(figure: "Figure", conditions: Sequence[str], invalid: bool) -> None:
    from matplotlib.lines import Line2D

    named = [] if conditions == [OVERALL] else conditions
    handles = [Line2D([], [], label=name, **_look(index)) for index, name in enumerate(named)]
    if invalid:
        handles.append(Line2D([], [], label="invalid run", **INVALID))
    if handles:
        figure.legend(handles=handles, loc="outside upper center", ncols=5, frameon=False)
