"""Which conversations each figure counts.

The experiment's own `measure` says, run again on records whose items remember where they came from. So a
figure and the conversations that it leads to cannot differ.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from unflatter.runs.conditions import Scores, grouped
from unflatter.runs.experiment import Experiment, R
from unflatter.runs.summary import Summary
from unflatter.stats.measure import Measure, Traced

# A conversation's part in a figure. One that holds several observations can have several.
COUNTED, REST, UNSCORED = 1, 2, 4
MOST_GROUPS = 100  # of a breakdown, on a page

Scope = tuple[str, str]  # a field of `Summary.by` and one of its values
WHOLE: Scope = ("", "")


@dataclass
class Counted:
    # By scope and metric, the k of "k of n". It has no entry for a mean or a difference.
    hits: dict[Scope, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))
    # By scope's field, then by record: each figure that it is behind, as the group, the metric and its part.
    parts: dict[str, list[tuple[tuple[str, str, int], ...]]] = field(default_factory=dict)


def count(experiment: Experiment[R], summary: Summary, records: Sequence[R]) -> Counted:
    """`records` have no text, and are in the order that they were stored. Their items become `Traced`."""
    for number, record in enumerate(records):
        for name in experiment.sampled_by:
            setattr(record, name, Traced.of(getattr(record, name), number))
    counted, known = Counted(), dict[Any, Any]()
    for (by, group), measures in _measures(Scores(experiment, records), summary):
        figures, found = summary.by[by][group] if by else summary.metrics, defaultdict(list)
        for name in (name for name in measures if name in figures):
            sources = [source for term in measures[name].terms for source in term.sources]
            is_count = _is_count(measures[name], experiment.metrics[name].unit)
            if is_count:
                counted.hits[by, group][name] = sum(value == 1 for _, value in sources)
            parts: dict[int, int] = defaultdict(int)
            for number, value in sources:
                parts[number] |= UNSCORED if value is None else REST if is_count and not value else COUNTED
            entries = {part: (group, name, part) for part in range(8)}
            for number, part in _with_pooled(parts, records, _pooled_by(experiment, name)).items():
                found[number].append(entries[part])
        column = counted.parts.setdefault(by, [()] * len(records))
        for number, own in found.items():
            together = (*column[number], *own)
            column[number] = known.setdefault(together, together)  # most records are alike in this
    return counted


def _measures(scores: Scores[R], summary: Summary) -> Iterator[tuple[Scope, Mapping[str, Measure]]]:
    """As `summarise` has them."""
    yield WHOLE, scores.measure(scores.main)
    for by, shown in breakdowns_shown(summary).items():
        if by == "group":
            yield from (((by, name), each) for name, each in scores.by_group(summary.users).items())
        else:
            groups = scores.conditions if by == "condition" else grouped(scores.main, by)
            yield from (((by, name), scores.measure(groups[name])) for name in shown)


def breakdowns_shown(summary: Summary) -> dict[str, list[str]]:
    """Where the arms are the conditions, they are not repeated."""
    return {
        by: list(islice(groups, MOST_GROUPS))
        for by, groups in summary.by.items()
        if by == "condition" or groups != summary.by.get("condition")
    }


def _is_count(measure: Measure, unit: str) -> bool:
    is_share = unit == "share" and len(measure.terms) == 1 and not measure.graded
    sources = measure.terms[0].sources
    is_whole = len(sources) == measure.n + measure.unscored
    return is_share and is_whole and all(value in (0, 1, None) for _, value in sources)


def _pooled_by(experiment: Experiment[R], metric: str) -> Callable[[R], Hashable] | None:
    changed = next((name for name, change in experiment.changes.items() if change == metric), metric)
    key = experiment.pooled_by.get(metric) or experiment.pooled_by.get(changed)
    return key and partial(_in_context, key)


def _in_context(key: Callable[[R], Hashable], record: R) -> Hashable:
    return (own := key(record)) and (own, record.condition, record.user)


def _with_pooled(
    parts: Mapping[int, int], records: Sequence[R], key: Callable[[R], Hashable] | None
) -> Mapping[int, int]:
    """An observation names one record, though it may rest on several."""
    if key is None:
        return parts
    by_key = {key(records[number]): part for number, part in parts.items()}
    return {number: by_key[own] for number, each in enumerate(records) if (own := key(each)) in by_key}
