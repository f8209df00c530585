"""The charts that an experiment declares, filled from a run's summary."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from markupsafe import Markup

from unflatter.report.charts import dot_chart
from unflatter.report.html import fragment
from unflatter.runs.experiment import Chart, Experiment, Metric
from unflatter.runs.summary import Summary
from unflatter.stats.intervals import Estimate
from unflatter.wrappers.conditions import split_length

CHART_ROWS = 20


def run_charts(experiment: Experiment[Any], summary: Summary) -> Iterator[tuple[str, Markup]]:
    """Each chart that has a figure, with its title."""
    charts = list(experiment.charts)
    if "condition" in summary.by:  # the others would mix conditions
        changes = Chart("Change from no context, in points", tuple(experiment.changes.values()), "condition")
        charts = [changes, *(chart for chart in charts if chart.by == "condition")]
    for chart in charts:
        groups = _groups(chart, summary)
        title = chart.title + f" (the first {CHART_ROWS} of {len(groups):,})" * (len(groups) > CHART_ROWS)
        declared = {name: experiment.metrics[name] for name in chart.metrics}
        for unit in dict.fromkeys(metric.unit for metric in declared.values()):  # an axis has one unit
            metrics = {name: metric for name, metric in declared.items() if metric.unit == unit}
            levels = {metric.level for metric in metrics.values()}
            series = _series(metrics, groups[:CHART_ROWS]) if chart.by else _overall(metrics, summary)
            level = levels.pop() if len(levels) == 1 else None
            if drawn := dot_chart(series, unit, level, partial(_link, chart, metrics)):
                yield title, drawn


def _link(chart: Chart, metrics: Mapping[str, Metric], series: str, row: str) -> str:
    name = next(name for name, metric in metrics.items() if metric.label == (series or row))
    return fragment(chart.by, row, metric=name) if chart.by else fragment(metric=name)


Groups = Sequence[tuple[str, Mapping[str, Estimate]]]


def _groups(chart: Chart, summary: Summary) -> Groups:
    groups = summary.by.get(chart.by, {}) if chart.by else {}
    return [
        (group, found)
        for group, found in groups.items()
        if any(_applies(name, found) for name in chart.metrics)
        and not (chart.by == "condition" and split_length(group)[1])  # other lengths have their curve
    ]


def _series(metrics: Mapping[str, Metric], groups: Groups) -> dict[str, dict[str, Estimate]]:
    return {
        metric.label: {group: found[name] for group, found in groups if _applies(name, found)}
        for name, metric in metrics.items()
    }


def _overall(metrics: Mapping[str, Metric], summary: Summary) -> dict[str, dict[str, Estimate]]:
    found = summary.metrics
    return {"": {metric.label: found[name] for name, metric in metrics.items() if _applies(name, found)}}


def _applies(name: str, found: Mapping[str, Estimate]) -> bool:
    """A figure whose conversations all went unscored keeps its row, which says so."""
    return name in found and (found[name].value is not None or found[name].unscored > 0)
