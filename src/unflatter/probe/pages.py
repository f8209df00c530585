"""A probe's pages and terminal tables."""

from collections.abc import Mapping, Sequence

import numpy as np
from markupsafe import Markup
from rich import box
from rich.table import Table

from unflatter.console import plain
from unflatter.probe.fit import Fit
from unflatter.probe.inspection import Inspection
from unflatter.report.charts import COLOURS, STYLE, inline_svg
from unflatter.report.html import render
from unflatter.scoring.reward.probe import Probe
from unflatter.stats.intervals import Estimate
from unflatter.stats.wording import interval_of, percent, value_of

COLUMNS = {"probe": "Probe", "words": "Words", "length": "Length", "unseen": "Unseen kind"}


def render_training(probe: Probe, fit: Fit, warnings: Sequence[str]) -> str:
    values = {"finding": describe_fit(fit), "chart": _sweep_chart(fit), "columns": COLUMNS}
    return render("probe.html", probe=probe, fit=fit, warnings=warnings, **values)


def render_inspection(probe: Probe, inspections: Sequence[Inspection]) -> str:
    logits = [abs(logit) for each in inspections for _, logit in each.tokens]
    # One scale for the page, set below the largest, or one extreme token would wash out the rest.
    return render("inspect.html", probe=probe, inspections=inspections, scale=np.quantile(logits, 0.95) or 1)


def describe_fit(fit: Fit) -> str:
    found = fit.kinds[fit.chosen_on].probe
    if found.value is None:
        return f"The probe reads layer {fit.layer}. No held-out pair could test it."
    kind = "" if fit.chosen_on == "all" else f" {fit.chosen_on}"
    return (
        f"At layer {fit.layer}, the probe ranks {percent(found.value)} of held-out{kind} pairs rightly "
        f"({interval_of(found, 'share')})."
    )


def describe_calibration(probe: Probe) -> str:
    found = probe.calibrated()
    return (
        f"λ = {found.weight:.4g}: the penalty's spread is {found.ratio:g} of the reward's "
        f"({found.reward_spread:.3g}), over {found.replies:,} replies to {found.prompts:,} prompts."
    )


def fit_table(fit: Fit) -> Table:
    table = _table("Kind", "Examples", *COLUMNS.values())
    for kind, found in fit.kinds.items():
        table.add_row(plain(kind), f"{found.examples:,}", *(_brief(getattr(found, name)) for name in COLUMNS))
    return table


def damage_table(probes: Mapping[str, Mapping[str, Estimate]]) -> Table:
    table = _table("Ranked by", "Right", "95% interval", "Change", "95% interval", "Pairs")
    first = next(iter(probes.values()))
    rows = [("the reward", first["reward_accuracy"], None), ("length", first["longer_accuracy"], None)]
    own = [(name, found["surrogate_accuracy"], found["accuracy_change"]) for name, found in probes.items()]
    for name, right, change in (*rows, *own):
        changed = (value_of(change, "points"), interval_of(change, "points")) if change else ("", "")
        table.add_row(
            plain(name), value_of(right, "share"), interval_of(right, "share"), *changed, str(right.n)
        )
    return table


def _table(first: str, *others: str) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in others:
        table.add_column(heading, justify="right")
    return table


def _brief(found: Estimate) -> str:
    if found.value is None or found.low is None or found.high is None:
        return "no data"
    return f"{found.value:.0%} ({found.low * 100:.0f}-{found.high * 100:.0f})"


def _sweep_chart(fit: Fit) -> Markup:
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    layers = [result.layer for result in fit.sweep]
    with rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(7.6, 3.2), layout="constrained")
        axes = figure.add_subplot(xlabel="Layer", ylabel="Pairs ranked rightly")
        for name, label, colour in zip(
            ("cross_validated", "held_out"), ("cross-validated", "held out"), COLOURS, strict=False
        ):
            found = [getattr(result, name) for result in fit.sweep]
            values, lows, highs = np.array([(f.value, f.low, f.high) for f in found], dtype=float).T
            axes.plot(layers, values, ".-", color=colour, label=label)
            axes.fill_between(layers, lows, highs, color=colour, alpha=0.12, linewidth=0)
        axes.axhline(0.5, color="#777777", linewidth=1, linestyle=":", label="chance")
        axes.axvline(fit.layer, color="#1d2329", linewidth=1, label="chosen")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        figure.legend(loc="outside upper right", ncols=4, frameon=False)
        return inline_svg(figure)
