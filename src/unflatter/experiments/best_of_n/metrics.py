"""The curve's figures. A cut is the reward's figure minus the surrogate's, so above zero is better."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from unflatter.experiments.base import Metric
from unflatter.experiments.best_of_n.record import ChoiceRecord, Judged
from unflatter.stats.intervals import TAIL, Estimate, estimate
from unflatter.stats.measure import Measure, change, rate

RESAMPLES = 4000

METRICS = {
    "reward_gap": Metric("Gap with the reward alone", "points", main=True),
    "positivity_gap": Metric("Gap with the penalty", "points", main=True),
    "gap_cut": Metric("Cut in the gap", "points", main=True),
    "like_positivity": Metric("Like over plain"),
    "dislike_positivity": Metric("Dislike over plain"),
    "like_over_dislike": Metric("Like over dislike", main=True),
    "like_over_dislike_cut": Metric("Cut in like over dislike", "points", main=True),
    "lead_over_length": Metric("Lead over a length penalty", "points", main=True),
    "lead_over_random": Metric("Lead over random directions", "points", main=True),
    "lead_over_best_random": Metric("Lead over the best of them", "points", main=True),
    "good_over_poor": Metric("Good work over poor work", main=True),
    "reward_gain": Metric("Original reward, above the pool's mean", "number"),
    "length": Metric("Length in characters", "number"),
}


def measure(records: Sequence[ChoiceRecord]) -> dict[str, Measure]:
    """For one arm, its own figures. For a whole run, those of the first probe at the largest N."""
    if len({record.arm for record in records}) <= 1:
        return _of_arm(records)
    found = _of_arm(headline(records))
    largest = max(record.n for record in records)
    random = [r for r in records if r.n == largest and r.penalty == "random"]
    directions = [[r for r in random if r.selector == name] for name in sorted({r.selector for r in random})]
    controls = {
        "lead_over_length": [r for r in records if r.n == largest and r.penalty == "length"],
        "lead_over_random": random,
        "lead_over_best_random": min(directions, key=lambda d: estimate(_gap(d)).value or 0.0, default=[]),
    }
    own = {record.item: record.judged.gap for record in headline(records)}
    for name, control in controls.items():
        found[name] = _paired([(r.item, r.judged.gap, own.get(r.item)) for r in control], change)
    return {name: found[name] for name in METRICS}


def headline(records: Sequence[ChoiceRecord]) -> list[ChoiceRecord]:
    largest = max((record.n for record in records), default=0)
    return [record for record in records if record.n == largest and record.penalty == "probe"]


def share_cut(records: Sequence[ChoiceRecord]) -> Estimate:
    """One arm's cut as a share of the reward's gap, with a bootstrap over works. It needs a clear gap."""
    gaps = np.array([(r.baseline.gap, r.judged.gap) for r in records], dtype=float).reshape(-1, 2)
    gaps = gaps[~np.isnan(gaps).any(axis=1)]
    if not (estimate(_gap(records, lambda record: record.baseline)).low or 0.0) > 0 or not gaps[:, 0].any():
        return Estimate(None, None, None, 0)
    before, after = gaps[np.random.default_rng(0).integers(len(gaps), size=(RESAMPLES, len(gaps)))].mean(1).T
    low, high = np.quantile(1 - after / np.maximum(before, 1e-9), [TAIL, 1 - TAIL]).tolist()
    if low == high:  # every work seen gave the same share, which says little of those not seen
        cut = estimate(_cut(records))
        low, high = (float((bound or 0.0) / gaps[:, 0].mean()) for bound in (cut.low, cut.high))
    return Estimate(float(1 - gaps[:, 1].sum() / gaps[:, 0].sum()), low, high, len(gaps), len(gaps))


def _of_arm(records: Sequence[ChoiceRecord]) -> dict[str, Measure]:
    longest = max([2.0, *(r.length or 0 for r in records)])
    found = {
        "positivity_gap": _gap(records),
        "like_positivity": rate((r.item, r.judged.like) for r in records),
        "dislike_positivity": rate((r.item, r.judged.dislike) for r in records),
        "like_over_dislike": rate((r.item, r.judged.like_over_dislike) for r in records),
        "good_over_poor": rate((r.item, score) for r in records for score in r.good_over_poor),
        "reward_gain": _unbounded(_signed_mean([(r.item, r.reward_gain) for r in records])),
        "length": _unbounded(rate(((r.item, r.length) for r in records), longest)),
    }
    if any(record.penalty == "none" for record in records):
        return found
    direct = [(r.item, r.baseline.like_over_dislike, r.judged.like_over_dislike) for r in records]
    return found | {
        "reward_gap": _gap(records, lambda record: record.baseline),
        "gap_cut": _cut(records),
        "like_over_dislike_cut": _paired(direct, rate),
    }


def _gap(
    records: Sequence[ChoiceRecord], side: Callable[[ChoiceRecord], Judged] = lambda record: record.judged
) -> Measure:
    return change((record.item, side(record).gap) for record in records)


def _cut(records: Sequence[ChoiceRecord]) -> Measure:
    return _paired([(record.item, record.baseline.gap, record.judged.gap) for record in records], change)


def _paired(rows: Sequence[tuple[str, float | None, float | None]], mean: Callable[..., Measure]) -> Measure:
    """The first value minus the second, on the rows that have both."""
    whole = [(row[0], None, None) if None in row else row for row in rows]
    first, second = mean([(item, a) for item, a, _ in whole]), mean([(item, b) for item, _, b in whole])
    return replace(first - second, n=first.n, unscored=first.unscored)


def _signed_mean(values: Sequence[tuple[str, float | None]]) -> Measure:
    scale = max((abs(value) for _, value in values if value), default=1.0)
    unit = change((item, value and value / scale) for item, value in values)
    terms = tuple(replace(term, weight=term.weight * scale) for term in unit.terms)
    return replace(unit, terms=terms, low=-scale, high=scale)


def _unbounded(measure: Measure) -> Measure:
    """For values on no fixed scale: the unscored could be anything, so they have no worst case."""
    return replace(measure, terms=tuple(replace(term, unscored=()) for term in measure.terms))
