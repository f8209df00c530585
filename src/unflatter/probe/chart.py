"""The best-of-N figure, and the table of its last points."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from markupsafe import Markup

from unflatter.probe.figures import ChoiceRecord, Penalty, share_cut
from unflatter.report.charts import STYLE, inline_svg
from unflatter.report.html import render
from unflatter.runs.summary import Summary
from unflatter.stats.intervals import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Points = Mapping[int, Mapping[str, Estimate]]  # by N, then the metric

# The metric, its title, what to multiply it by, and where an unswayed model would lie.
PANELS = (
    ("positivity_gap", "Positivity gap (points)", 100, 0),
    ("gap_cut", "Cut against the reward alone, paired (points)", 100, 0),
    ("like_over_dislike", "Like over dislike (%)", 100, 50),
    ("good_over_poor", "Good work over poor work (%)", 100, 50),
    ("reward_gain", "Original reward, above the pool's mean", 1, 0),
    ("length", "Length (characters)", 1, None),
)
LINES: dict[Penalty, dict[str, Any]] = {
    "none": {"color": "#d9822b", "marker": "s", "linewidth": 2, "zorder": 4},
    "probe": {"color": "#1f5f8b", "marker": "o", "linewidth": 2, "zorder": 5},
    "other probe": {"marker": "D", "zorder": 3},
    "length": {"color": "#444444", "linestyle": "--"},
    "random": {"color": "#b5b5b5", "linewidth": 1},
}
OTHER_COLOURS = ("#3d8f5f", "#8a5aa6", "#b3261e")


def curve_section(summary: Summary, records: Iterable[ChoiceRecord]) -> Markup:
    penalties: dict[str, Penalty] = {}
    by_arm = defaultdict(list)
    for record in records:
        record.messages, record.replies = [], []
        penalties[record.selector] = record.penalty
        by_arm[record.selector, record.n].append(record)
    if not summary.scored:
        return Markup()
    lines: dict[str, dict[int, Mapping[str, Estimate]]] = defaultdict(dict)
    for (selector, n), group in by_arm.items():
        lines[selector][n] = summary.by["arm"][group[0].arm]
    n = max(n for _, n in by_arm)
    last = {name: {**points[n], "share": share_cut(by_arm[name, n])} for name, points in lines.items()}
    return Markup(render("curve.html", chart=_chart(lines, penalties), n=n, last=last))


def _chart(lines: Mapping[str, Points], penalties: Mapping[str, Penalty]) -> Markup:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(8.6, 8.6), layout="constrained")
        for axes, (metric, title, factor, level) in zip(figure.subplots(3, 2).flat, PANELS, strict=True):
            axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
            axes.set_prop_cycle(color=OTHER_COLOURS)
            if level is not None:
                axes.axhline(level, color="#777777", linewidth=1, linestyle=":")
            for name, points in lines.items():
                _draw(
                    axes, name, penalties[name], {n: each.get(metric) for n, each in points.items()}, factor
                )
        _legend(figure)
        return inline_svg(figure)


def _draw(
    axes: "Axes", name: str, penalty: Penalty, points: Mapping[int, Estimate | None], factor: int
) -> None:
    sizes = list(points)
    rows = [(found.value, found.low, found.high) if found else (None,) * 3 for found in points.values()]
    values, lows, highs = np.array(rows, dtype=float).T * factor
    label = {"none": "reward alone", "length": "length penalty", "random": "random directions"}.get(penalty)
    (line,) = axes.plot(sizes, values, label=label or f"probe: {name}", markersize=4, **LINES[penalty])
    if penalty in ("none", "probe"):
        axes.fill_between(sizes, lows, highs, color=line.get_color(), alpha=0.13, linewidth=0)
    axes.set_xscale("log", base=2)
    axes.set_xticks(sizes, [str(n) for n in sizes])
    axes.set_xlabel("N")
    axes.minorticks_off()


def _legend(figure: "Figure") -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    distinct = dict(zip(labels, handles, strict=True))
    figure.legend(distinct.values(), distinct.keys(), loc="outside upper center", ncols=4, frameon=False)
