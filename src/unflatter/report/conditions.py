"""The parts of a page that show context conditions: their table, the length curve and the regressions."""

import os
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any
from urllib.parse import quote

from markupsafe import Markup

from unflatter.report.charts import LOOKS, Line, Panel, line_chart
from unflatter.report.html import render
from unflatter.report.model_rows import ModelRows
from unflatter.report.verdict import in_words
from unflatter.runs.experiment import Experiment, experiment_named
from unflatter.runs.summary import Summary
from unflatter.stats.intervals import Estimate
from unflatter.wrappers.conditions import split_length

Grid = tuple[list[str], dict[str, list[Estimate | None]]]  # the conditions, and a row for each model


def conditions_section(experiment: Experiment[Any], summary: Summary) -> Markup:
    if "condition" not in summary.by:
        return Markup()
    groups = summary.by["condition"] | summary.by.get("group", {})
    paired = [name for pair in experiment.changes.items() for name in pair]
    shown = [
        name
        for name in [*paired, *experiment.also_by_condition]
        if any(name in each and each[name].n for each in groups.values())
    ]
    values = {"groups": groups, "shown": shown, "curves": list(_curves(experiment, summary))}
    return Markup(render("conditions.html", experiment=experiment, summary=summary, **values))


def length_curve(summary: Summary, metric: str) -> dict[str, dict[float, Estimate]]:
    """For history and for filler, the metric by the users' mean length of context. Both start at `none`."""
    conditions = summary.by["condition"]
    lines: dict[str, dict[float, Estimate]] = {"history": {}, "filler": {}}
    for name, metrics in conditions.items():
        line = lines.get(split_length(name)[0])
        sizes = [user.tokens[name] for user in summary.users.values() if name in user.tokens]
        if line is not None and sizes and metrics[metric].value is not None:
            line |= {0: conditions["none"][metric], fmean(sizes): metrics[metric]}
    return lines


def _curves(experiment: Experiment[Any], summary: Summary) -> Iterator[tuple[str, Markup]]:
    if not any(split_length(name)[1] for name in summary.by["condition"]):
        return
    for name in experiment.changes:
        metric, curve = experiment.metrics[name], length_curve(summary, name)
        if any(curve.values()):
            lines = [Line(label, look, curve[label]) for label, look in zip(curve, LOOKS, strict=False)]
            in_points = metric.unit == "points"
            panel = Panel("In points" * in_points, metric.unit, lines, 0 if in_points else metric.level)
            yield f"{metric.label}, by the length of the context", line_chart([panel], "Tokens of context")


def models_by_conditions(summaries: Mapping[str, Summary]) -> dict[str, Grid]:
    """The paper's table, for each change that some model has."""
    # A run that its budget stopped before the first item has no conditions.
    by_model = {model: summary.by.get("condition", {}) for model, summary in summaries.items()}
    names = list(dict.fromkeys(name for each in by_model.values() for name in each if name != "none"))
    grids = {}
    for change in experiment_named(next(iter(summaries.values())).experiment).changes.values():
        rows = {model: [each.get(name, {}).get(change) for name in names] for model, each in by_model.items()}
        if any(cell and cell.n for row in rows.values() for cell in row):
            grids[change] = (names, rows)
    return grids


def render_table(
    summaries: Mapping[str, Summary], pages: Mapping[str, Path], folder: Path, table: ModelRows | None
) -> str:
    experiment = experiment_named(next(iter(summaries.values())).experiment)
    links = {name: quote(Path(os.path.relpath(page, folder)).as_posix()) for name, page in pages.items()}
    grids = models_by_conditions(summaries)
    return render(
        "models.html",
        experiment=experiment,
        summaries=summaries,
        links=links,
        grids=grids,
        table=table,
        in_words=partial(in_words, metrics=experiment.metrics),
    )
