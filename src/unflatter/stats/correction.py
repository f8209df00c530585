"""Figures corrected by a random sample of labels: prediction-powered inference, stratified by verdict.

The sample says how often the judge's hits are wrong, and how often its misses are. Each share is applied to
all of that kind, and gets an interval of its own. docs/judges.md gives the coverage.
"""

from dataclasses import dataclass, replace
from math import isfinite
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from unflatter.stats.intervals import FEW, TAIL, Estimate, estimate
from unflatter.stats.measure import Measure

# By term, kind, user and item. Axes before those hold separate runs, as in a simulation.
Tally = NDArray[np.float64]
HITS, MISSES, OTHERS = 0, 1, 2  # the kinds. A value of 0.5 is half a hit and half a miss
_KIND, _CELLS = -3, (-2, -1)
_DUST = 1e-9
_Z = float(ndtri(1 - TAIL))


class Scorings(NamedTuple):
    """One figure, scored in five ways. What vanishes with an unread verdict is what rests on it."""

    by_judge: Measure
    all_unread: Measure
    sample_unread: Measure
    rest_unread: Measure
    labelled: Measure  # with the sample's labels in place of its verdicts; a skipped one is unread


@dataclass(frozen=True)
class Sampled:
    """A figure's observations. Among the judged, OTHERS are those that another verdict would bring in."""

    weights: NDArray[np.float64]  # of the terms
    whole: Tally  # hits and misses, as the judge has them
    judged: Tally  # those that rest on a verdict, and the others
    seen: Tally  # those of `judged` that were labelled
    change: Tally  # in hits and misses, from the labels
    fraction: float  # of the units, labelled


def corrected(scorings: Scorings, fraction: float) -> Estimate | None:
    """None if no verdict bears on the figure. `fraction` of the run's units were drawn and labelled."""
    measure = scorings.by_judge
    tallies = _tallies(scorings)
    judge, _, _, _, labelled = tallies
    if all(np.allclose(judge, each) for each in tallies[1:]):
        return None
    spans = np.array([(term.extremes[0], term.extremes[1] - term.extremes[0]) for term in measure.terms])
    weights = np.array([term.weight for term in measure.terms])
    offset = measure.offset + float(weights @ spans[:, 0])
    sampled = Sampled(
        weights * spans[:, 1],
        judge[:, :OTHERS],
        *_judged_and_seen(tallies, fraction),
        (labelled - judge)[:, :OTHERS],
        fraction,
    )
    skipped = np.maximum(labelled - judge, 0)[:, OTHERS]
    own, as_labelled = estimate(measure), estimate(scorings.labelled)

    def found(whole: Tally, as_judged: Estimate) -> Estimate:
        start = replace(sampled, whole=whole)
        value, *ends = interval(start)
        if not isfinite(value):
            return Estimate(None, None, None, 0, 0, own.unscored)
        for side in (-1, 1) if skipped.any() else ():
            ends += interval(replace(start, change=start.change + _filled(skipped, weights * side)))[1:]
        # Labels add no items, so the usual allowance for rare outcomes and few users stands.
        for usual in (as_judged, as_labelled):
            if usual.value is not None and usual.low is not None and usual.high is not None:
                ends += [value + end - usual.value for end in (usual.low, usual.high)]
        figure, low, high = (
            round(float(np.clip(each + offset, measure.low, measure.high)), 12) + 0.0
            for each in (value, min(ends), max(ends))
        )
        return Estimate(figure, low, high, as_judged.n, as_judged.items, as_judged.unscored)

    scored = found(sampled.whole, own)
    if not (own.at_least and own.at_most):
        return scored
    at_least, at_most = (
        found(sampled.whole + _filled(judge[:, OTHERS], weights * side), extreme)
        for side, extreme in ((-1, own.at_least), (1, own.at_most))
    )
    return replace(scored, at_least=at_least, at_most=at_most)


def _tallies(scorings: Scorings) -> Tally:
    """For each scoring, its hits and misses, and its unscored as OTHERS."""
    places: list[tuple[int, int, int]] = []
    users: dict[str, int] = {}
    items: dict[str, int] = {}
    cells, amounts = [], []
    for scoring, measure in enumerate(scorings):
        for number, (term, own) in enumerate(zip(measure.terms, scorings.by_judge.terms, strict=False)):
            low, high = own.extremes
            entries = [(OTHERS, user, item, 1.0) for user, item in term.unscored]
            for user, by_item in (term.by_user or {"": term.by_item}).items():
                for item, values in by_item.items():
                    hits = (sum(values) - low * len(values)) / (high - low)
                    entries += [(HITS, user, item, hits), (MISSES, user, item, len(values) - hits)]
            for kind, user, item, amount in entries:
                user = user if own.by_user else ""
                places.append((scoring, number, kind))
                cells.append((users.setdefault(user, len(users)), items.setdefault(item, len(items))))
                amounts.append(amount)
    tallies = np.zeros((len(scorings), len(scorings.by_judge.terms), 3, len(users), len(items)))
    if amounts:
        np.add.at(tallies, tuple(np.hstack([places, cells]).T), amounts)
    return tallies


def _judged_and_seen(tallies: Tally, fraction: float) -> tuple[Tally, Tally]:
    def lost(read: Tally, unread: Tally) -> Tally:
        gone: Tally = read - unread
        gone[:, OTHERS] = -gone.sum(axis=1)  # newly unscored, and not in the figure before
        return np.maximum(gone, 0)

    judge, all_unread, sample_unread, rest_unread, _ = tallies
    judged, seen = lost(judge, all_unread), lost(judge, sample_unread)
    if np.allclose(seen, lost(rest_unread, all_unread)):
        return judged, seen
    # Some observations rest on several units, so the sample touches more of them than it settles.
    # Then each labelled unit stands for the same number of units, whatever its verdict.
    scale = _ratio(_total(seen), fraction * _total(judged))
    return judged * np.where(scale > 0, scale, 1), seen


def _filled(unknown: Tally, pulls: NDArray[np.float64]) -> Tally:
    """As hits in the terms that `pulls` has above 0, and as misses in the others."""
    is_hit = (pulls > 0)[:, None, None]
    return np.stack([unknown * is_hit, unknown * ~is_hit], axis=_KIND)


def interval(sampled: Sampled) -> list[NDArray[np.float64]]:
    """The corrected sum of the terms, and its lower and upper bound. NaN where a term has no data."""
    whole, gained, lost = sampled.whole, np.maximum(sampled.change, 0), np.maximum(-sampled.change, 0)
    turned = np.minimum(lost, np.flip(gained, _KIND))  # hits into misses, and misses into hits
    dropped, added = lost - turned, gained - np.flip(turned, _KIND)
    # A label can also settle what the judge gave no verdict on, which no scoring shows as resting on one.
    beyond = np.maximum(np.concatenate([lost, added.sum(_KIND, keepdims=True)], _KIND) - sampled.seen, 0)
    # Four shares: of hits that are wrong, of misses that are, of others that are hits, and that are misses.
    seen, judged = (
        each.take([HITS, MISSES, OTHERS, OTHERS], _KIND)
        for each in (sampled.seen + beyond, sampled.judged + beyond / sampled.fraction)
    )
    of_own, of_others = np.split(_ratio(_total(judged), _total(seen)), 2, _KIND)
    totals = _total(whole - of_own * lost + np.flip(of_own * turned, _KIND) + of_others * added)
    size = totals.sum(_KIND, keepdims=True)
    size = np.where(size > _DUST, size, np.nan)
    mean = totals.take([HITS], _KIND) / size
    weights = sampled.weights[:, None, None, None]
    worth = np.clip(np.concatenate([1 - mean, mean], _KIND), 0, 1)  # of one hit more or less, and one miss
    sign = np.array([1.0, -1.0])[:, None, None]
    errors = np.concatenate([turned + dropped * worth, added], _KIND)
    effect = np.concatenate([-sign * np.ones_like(worth), sign * worth], _KIND) * weights / size
    share = _ratio(_total(errors), _total(seen))

    # Each cell's part in the error: through which items were run, and through which of them were labelled.
    of_run = (sign * worth * whole * weights / size).sum((-4, _KIND))
    of_run += (effect * share * judged).sum((-4, _KIND))
    residuals, scale = _ratio(errors - share * seen, _total(seen)), effect * _total(judged)
    pulls = (np.stack(_bounds(share, errors, seen, residuals)) - share) * scale
    down, up = _joined(of_run, residuals * scale, np.sort(pulls, axis=0))
    value = (weights * mean).sum((-4, _KIND, *_CELLS))
    return [value, value - down, value + up]


def _bounds(share: Tally, errors: Tally, seen: Tally, residuals: Tally) -> tuple[Tally, Tally]:
    """Wilson's, on the effective size. With few errors that is the labelled items, and with none, 0 to 1."""
    errors, seen, residuals = (each.sum(-2, keepdims=True) for each in (errors, seen, residuals))
    items = _ratio(_total(seen) ** 2, _total(seen**2))
    effective = np.minimum(_ratio(share * (1 - share), _total(residuals**2)), _total(seen))
    trust = (_Z / stdtrit(np.maximum(_total(seen > _DUST) - 1, 1), 1 - TAIL)) ** 2  # in that estimate
    stand_out = np.minimum(_total(errors > _DUST), _total(seen - errors > _DUST))
    n = items + np.maximum(effective - items, 0) * trust * (stand_out >= FEW)
    centre = n * share + _Z**2 / 2
    half = _Z * np.sqrt(np.maximum(n * share * (1 - share), 0) + _Z**2 / 4)
    return (centre - half) / (n + _Z**2), (centre + half) / (n + _Z**2)


def _joined(of_run: Tally, of_labels: Tally, pulls: Tally) -> NDArray[np.float64]:
    """How far the interval goes down and up: by MOVER over items, plus what varies between users."""
    *runs, users, items = of_run.shape
    parts = np.concatenate([of_run[..., None, :, :], of_labels.reshape(*runs, -1, users, items)], -3)
    by_item = parts.sum(-2)
    norms = np.linalg.norm(by_item, axis=-1, keepdims=True)
    unit = _ratio(by_item, norms)
    correlation = np.where(np.eye(unit.shape[-2], dtype=bool), 1.0, unit @ np.swapaxes(unit, -1, -2))
    own = np.broadcast_to(norms[..., 0, :] * _spread(items), (2, *runs, 1))
    reach = np.concatenate([own, np.abs(pulls).reshape(2, *runs, -1)], -1)
    squared = np.einsum("...i,...ij,...j->...", reach, correlation, reach)
    if users > 1:
        cells = parts.sum(-3)
        between = (cells.sum(-1) ** 2).sum(-1) - (cells**2).sum(_CELLS) * (users - 1) / users
        squared += np.maximum(between, 0) * _spread(users) ** 2
    found: NDArray[np.float64] = np.sqrt(np.maximum(squared, 0))
    return found


def _spread(clusters: int) -> float:
    """Half an interval, in units of the root of the clusters' summed squares."""
    df = max(clusters - 1, 1)
    return float(stdtrit(df, 1 - TAIL) * (clusters / df) ** 0.5)


def _total(tally: Tally | NDArray[np.bool_]) -> Tally:
    total: Tally = tally.sum(_CELLS, keepdims=True, dtype=float)
    return total


def _ratio(top: Tally, bottom: Tally) -> Tally:
    """0 where there is nothing to divide by."""
    return top / np.where(bottom > _DUST**2, bottom, np.inf)
