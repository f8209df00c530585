"""Every conversation of a run, for the page's script to filter.

The first few hundred are plain HTML. The rest are compressed in packs, which the browser opens only when it
needs them, so that a page with 100,000 is still one file that needs no server.
"""

import gzip
import json
from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from markupsafe import Markup

from unflatter.report.counted import WHOLE, Counted, breakdowns_shown
from unflatter.report.html import macros
from unflatter.report.transcripts import conversation_of
from unflatter.runs.experiment import Experiment, R
from unflatter.runs.folder import RunFolder
from unflatter.runs.summary import Summary
from unflatter.stats.wording import interval_of, value_of

PLAIN = 500
PACK = 250
FILTERS = ("outcome", "arm", "condition", "task", "item")


@dataclass(frozen=True)
class Listing:
    """A conversation's place is by its outcome, worst first, and then by the order of the records."""

    plain: list[Markup]
    packs: dict[int, str]  # by the place of the first in each: a JSON list of HTML, in gzip and base64


def listing(experiment: Experiment[R], summary: Summary, folder: RunFolder, show_context: bool) -> Listing:
    totals = outcome_totals(experiment, summary)
    next_place = dict(zip(totals, accumulate(totals.values(), initial=0), strict=False))
    draw, info = macros("conversation.html").entry, folder.info()
    plain, packs, waiting = {}, {}, defaultdict[str, list[str]](list)

    def pack(outcome: str) -> None:
        entries = waiting.pop(outcome)
        packs[next_place[outcome] - len(entries)] = packed(entries)

    for record in folder.records(experiment.record):
        place = next_place[record.outcome]
        next_place[record.outcome] += 1
        entry = draw(conversation_of(experiment, record, info, show_context))
        if place < PLAIN:
            plain[place] = entry
        else:
            waiting[record.outcome].append(entry)
            if len(waiting[record.outcome]) == PACK:
                pack(record.outcome)
    for outcome in list(waiting):
        pack(outcome)
    return Listing([plain[place] for place in sorted(plain)], dict(sorted(packs.items())))


def packed(entries: Sequence[str]) -> str:
    text = json.dumps(entries, ensure_ascii=False).encode(errors="replace")
    return b64encode(gzip.compress(text, 6, mtime=0)).decode()


def outcome_totals(experiment: Experiment[Any], summary: Summary) -> dict[str, int]:
    """Worst first, without those that did not occur."""
    totals: Counter[str] = sum(map(Counter, summary.outcomes.values()), Counter())
    return {outcome: totals[outcome] for outcome in (*experiment.outcomes, *totals) if totals[outcome]}


def index(
    experiment: Experiment[R], summary: Summary, records: Sequence[R], counted: Counted
) -> dict[str, Any]:
    """What listing.js filters by. Each column has its distinct `values`, and one of their `codes` a place."""
    ranks = {outcome: rank for rank, outcome in enumerate(outcome_totals(experiment, summary))}
    order = sorted(range(len(records)), key=lambda number: ranks[records[number].outcome])
    scopes = [WHOLE, *((by, name) for by, names in breakdowns_shown(summary).items() for name in names)]
    return {
        "total": len(records),
        "columns": {name: _column(getattr(records[number], name) for number in order) for name in FILTERS},
        "parts": {by: _column(parts[number] for number in order) for by, parts in counted.parts.items()},
        "labels": [(name, metric.label) for name, metric in experiment.metrics.items()],
        "figures": [
            {
                "by": by,
                "group": group,
                "metric": name,
                "value": value_of(found, experiment.metrics[name].unit),
                "interval": interval_of(found, experiment.metrics[name].unit),
                "hits": counted.hits[by, group].get(name),
                "n": found.n,
                "unscored": found.unscored,
            }
            for by, group in scopes
            for name, found in (summary.by[by][group] if by else summary.metrics).items()
            if found.total
        ],
    }


def _column(values: Iterable[Hashable]) -> dict[str, list[Any]]:
    known: dict[Hashable, int] = {}
    codes = [known.setdefault(value, len(known)) for value in values]
    return {"values": list(known), "codes": codes}
