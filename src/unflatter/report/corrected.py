"""The figures that a user's labels correct, beside the judge's."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from markupsafe import Markup

from unflatter.report.html import render
from unflatter.runs.corrected import Corrected
from unflatter.runs.experiment import Experiment, Metric
from unflatter.runs.summary import Summary
from unflatter.stats.intervals import Estimate
from unflatter.stats.wording import with_interval


class CorrectedRow(NamedTuple):
    name: str  # as a limit spells it
    metric: Metric
    by_judge: Estimate
    corrected: Estimate


def corrected_rows(experiment: Experiment[Any], summary: Summary) -> Iterator[CorrectedRow]:
    if not summary.corrected:
        return
    for name, metric in experiment.metrics.items():
        for condition, figures in (summary.by.get("condition") or {"": summary.metrics}).items():
            found = summary.corrected.under(condition).get(name)
            if found and (found.value is not None or figures[name].value is not None):
                yield CorrectedRow(f"{condition}:{name}" if condition else name, metric, figures[name], found)


def describe_labels(corrected: Corrected) -> str:
    text = f"You labelled {corrected.labelled:,} of the {corrected.verdicts:,} verdicts, drawn at random"
    text += f", and skipped {corrected.skipped:,}." if corrected.skipped else "."
    if corrected.agreement.value is not None:
        text += f" The judge agrees with {with_interval(corrected.agreement, 'share')} of your labels."
    if corrected.unsettled:
        text += (
            f" Left with no score: {corrected.unsettled:,} conversation(s), as after a skip, or where a "
            "wrong verdict ended one early. The intervals allow for those having gone either way."
        )
    return text


def corrected_section(experiment: Experiment[Any], summary: Summary) -> Markup:
    if not (corrected := summary.corrected):
        return Markup()
    rows, sentence = list(corrected_rows(experiment, summary)), describe_labels(corrected)
    return Markup(render("corrected.html", rows=rows, sentence=sentence, corrected=corrected))
