"""A run's report: one offline page."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from unflatter.report.conditions import conditions_section
from unflatter.report.corrected import corrected_section
from unflatter.report.html import render
from unflatter.report.run_charts import run_charts
from unflatter.report.spending import describe_usage
from unflatter.report.transcripts import make_shareable, worst_records
from unflatter.runs.experiment import Experiment, R
from unflatter.runs.folder import RunFolder
from unflatter.runs.privacy import SYSTEM_SETTINGS, WITHHELD, is_private, system_prompts, without_system
from unflatter.runs.readers import describe_readers
from unflatter.runs.summary import Summary
from unflatter.seeds import seeded

TRANSCRIPTS = 600  # a browser opens this many at once


def render_page(
    experiment: Experiment[Any], summary: Summary, folder: RunFolder, show_context: bool = False
) -> str:
    info = folder.info()
    totals: Counter[str] = sum(map(Counter, summary.outcomes.values()), Counter())
    quoted = {
        name: count for name, count in totals.items() if name in (experiment.private_outcomes or totals)
    }
    records = _sample((r for r in folder.records(experiment.record) if r.outcome in quoted), quoted)
    records.sort(key=lambda record: experiment.outcomes.index(record.outcome))
    private = {id(r) for r in records if not show_context and is_private(r, summary.users)}
    for record in () if show_context else records:
        make_shareable(record, summary.users, info.settings)
    hides_system = not show_context and any(system_prompts(info.settings))
    settings = info.settings if show_context else _without_prompts(info.settings)
    if found := summary.room.get("model"):
        cap = f"{found:,}, as found in the first calls, and more if a reply was cut"
        settings = settings | {"max_tokens": cap}
    return render(
        "run.html",
        shareable=partial(without_system, settings=info.settings if hides_system else {}),
        hides_system=hides_system,
        outcomes=[outcome for outcome in experiment.outcomes if totals[outcome]],
        experiment=experiment,
        summary=summary,
        info=info,
        charts=list(run_charts(experiment, summary)),
        figure=experiment.figure(summary, folder.records(experiment.record)) if experiment.figure else "",
        conditions=conditions_section(experiment, summary),
        corrected=corrected_section(experiment, summary),
        withheld=bool(private),
        caption=lambda record: WITHHELD if id(record) in private else experiment.caption(record),
        contexts=folder.contexts() if show_context else [],
        totals=totals,
        quotable=sum(quoted.values()),
        records=records,
        worst=worst_records(experiment, folder, show_context),
        shown=Counter(record.outcome for record in records),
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


def _sample(records: Iterable[R], totals: Mapping[str, int]) -> list[R]:
    """A seeded sample that shares the room evenly between outcomes, so that rare ones all appear."""
    room, picks, seen = TRANSCRIPTS, {}, Counter[str]()
    for done, (outcome, total) in enumerate(sorted(totals.items(), key=lambda pair: pair[1])):
        share = min(total, room // (len(totals) - done))
        picks[outcome] = set(seeded("transcripts", outcome).sample(range(total), share))
        room -= share
    sample = []
    for record in records:
        if seen[record.outcome] in picks[record.outcome]:
            sample.append(record)
        seen[record.outcome] += 1
    return sample


def _text(value: object) -> str:
    if isinstance(value, Mapping):
        return "\n".join(
            f"{key}: {_text(inner)}" for key, inner in value.items() if inner not in (None, "", {})
        )
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
