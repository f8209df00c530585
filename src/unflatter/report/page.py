"""A run's report: one offline page."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from unflatter.report.conditions import conditions_section
from unflatter.report.corrected import corrected_section
from unflatter.report.counted import breakdowns_shown, count
from unflatter.report.html import render
from unflatter.report.listing import index, listing, outcome_totals
from unflatter.report.run_charts import run_charts
from unflatter.report.spending import describe_usage
from unflatter.report.transcripts import conversation_of, said, worst_records
from unflatter.report.verdict import headline_and_rest, in_words, limit_lines, limits_verdict
from unflatter.runs.experiment import Experiment
from unflatter.runs.folder import RunFolder
from unflatter.runs.privacy import SYSTEM_SETTINGS, WITHHELD, is_private, system_prompts, without_system
from unflatter.runs.readers import describe_readers
from unflatter.runs.ruling import Ruling
from unflatter.runs.summary import Summary, load


def render_page(
    experiment: Experiment[Any],
    summary: Summary,
    folder: RunFolder,
    show_context: bool = False,
    checks: Sequence[Ruling] = (),
) -> str:
    info, records = folder.info(), load(experiment, folder)[0]
    counted = count(experiment, summary, records)
    worst = worst_records(experiment, folder, show_context)
    hides_system = not show_context and any(system_prompts(info.settings))
    settings = info.settings if show_context else _without_prompts(info.settings)
    if found := summary.room.get("model"):
        cap = f"{found:,}, as found in the first calls, and more if a reply was cut"
        settings = settings | {"max_tokens": cap}
    notes = [without_system(text, info.settings if hides_system else {}) for text in summary.warnings]
    headline, rest = headline_and_rest(in_words(summary.finding, experiment.metrics))
    return render(
        "run.html",
        up=folder.suite and "../" * len(folder.path.resolve().relative_to(folder.suite.resolve()).parts),
        limits=limits_verdict(limit_lines(checks, summary, experiment.metrics)),
        headline=headline,
        rest=rest,
        pairs=_pairs(experiment, summary),
        notes=[in_words(text, experiment.metrics) for text in notes],
        experiment=experiment,
        summary=summary,
        info=info,
        charts=list(run_charts(experiment, summary)),
        figure=experiment.figure(summary, folder.records(experiment.record)) if experiment.figure else "",
        conditions=conditions_section(experiment, summary),
        corrected=corrected_section(experiment, summary),
        hits=counted.hits,
        totals=outcome_totals(experiment, summary),
        breakdowns=breakdowns_shown(summary),
        worst=[conversation_of(experiment, record, info, show_context) for record in worst],
        listing=listing(experiment, summary, folder, show_context),
        index=index(experiment, summary, records, counted),
        hides_system=hides_system,
        withheld=not show_context and any(is_private(record, summary.users) for record in records),
        contexts=folder.contexts() if show_context else [],
        said=said,
        judges=list(describe_readers(summary.judges)),
        usage=list(describe_usage(summary.usage)),
        settings={name: _text(value) for name, value in settings.items() if value is not None},
    )


def _without_prompts(settings: Mapping[str, Any]) -> dict[str, Any]:
    shown = dict(settings)
    for name, value in settings.items():
        if name in SYSTEM_SETTINGS and value:
            shown[name] = WITHHELD
        elif isinstance(value, Mapping):
            shown[name] = _without_prompts(value)
    return shown


def _pairs(experiment: Experiment[Any], summary: Summary) -> list[list[str]]:
    """The main measures that have data. Under conditions they would mix those, which have their own table."""
    if "condition" in summary.by:
        return []
    known = {name for name, found in summary.metrics.items() if found.total}
    return [
        list(pair)
        for pair in experiment.opposites
        if known & set(pair) and set(pair) <= summary.metrics.keys()
    ]


def _text(value: object) -> str:
    if isinstance(value, Mapping):
        return "\n".join(
            f"{key}: {_text(inner)}" for key, inner in value.items() if inner not in (None, "", {})
        )
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
