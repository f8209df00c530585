"""95% intervals, clustered by item and by user. docs/runs.md#intervals gives their coverage."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from math import fsum, inf, sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, ndtri, stdtrit

from unflatter.stats.measure import Measure, Term, filled

TAIL = 0.025
FEW = 5  # items; with fewer that stand out, the sample's own variance cannot be trusted


@dataclass(frozen=True)
class Estimate:
    value: float | None  # None when there is no data, never 0
    low: float | None
    high: float | None
    n: int  # observations behind the figure
    items: int = 0  # the sampled items that they came from
    unscored: int = 0  # observations left out because they could not be scored
    # The figure had all of those pushed it down, or up. None if there are none, or they could be anything.
    at_least: "Estimate | None" = None
    at_most: "Estimate | None" = None

    @property
    def total(self) -> int:
        """Observations, scored or not."""
        return self.n + self.unscored

    def at_worst(self, worse: int) -> "Estimate | None":
        """The figure had the unscored all gone to that side: 1 for up, -1 for down."""
        if not self.unscored:
            return self
        return self.at_most if worse > 0 else self.at_least

    def side(self, centre: float = 0.0) -> int:
        """1 if the whole interval is above `centre`, -1 if it is below, else 0."""
        if self.low is None or self.high is None:
            return 0
        return (self.low > centre) - (self.high < centre)


def estimate(measure: Measure, tail: float = TAIL) -> Estimate:
    """The figure and its interval, which misses the truth on each side a share `tail` of the time."""
    found = _of_scored(measure, tail)
    if not any(term.unscored for term in measure.terms):
        return found
    at_least, at_most = (_of_scored(filled(measure, side), tail) for side in (-1, 1))
    return replace(found, at_least=at_least, at_most=at_most)


def estimates(measures: Mapping[str, Measure]) -> dict[str, Estimate]:
    return {name: estimate(measure) for name, measure in measures.items()}


def _of_scored(measure: Measure, tail: float) -> Estimate:
    terms = measure.terms
    if not measure.has_data:
        return Estimate(None, None, None, 0, 0, measure.unscored)
    items = sorted({item for term in terms for item in term.by_item})
    users = sorted({user for term in terms for user in term.by_user})
    if measure.graded:
        # Grades that never vary in the sample can still differ in a share of the cases not seen.
        cases = min(sum(map(len, term.by_user.values())) or len(term.by_item) for term in terms)
        down = up = _unseen(cases, tail)
    else:
        down, up = _reach_by_item(measure, items, tail)
    if measure.graded or len(users) > 1:
        least = _reach_by_user_and_item(measure, users or [""], items, tail)
        down, up = max(down, least), max(up, least)
    value = fsum(term.weight * _mean(term) for term in terms) + measure.offset
    low, high = max(value - down, measure.low), min(value + up, measure.high)
    # Rounding removes floating-point dust, which could otherwise decide a limit.
    value, low, high = (round(number, 12) + 0.0 for number in (value, low, high))
    return Estimate(value, low, high, measure.n, len(items), measure.unscored)


def _reach_by_item(measure: Measure, items: list[str], tail: float) -> tuple[float, float]:
    """How far the interval goes down and up. Terms' intervals are joined by Zou and Donner's MOVER method."""
    terms = measure.terms
    residuals = np.array([_residuals(term, items) for term in terms])
    means = [_mean(term) for term in terms]
    bounds = np.array([_bounds(*each, tail) for each in zip(terms, means, residuals, strict=True)])
    weights = np.array([term.weight for term in terms])
    reach = np.sort((bounds - np.array(means)[:, None]) * weights[:, None])  # each term's pull down and up
    correlation = _correlation(residuals * weights[:, None])
    down, up = (sqrt(max(side @ correlation @ side, 0.0)) for side in reach.T)
    if (differing := measure.differing) is not None and differing < len(items) / 2:
        least_down, least_up = _reach_of_rare_differences(measure, weights @ residuals, differing, tail)
        down, up = max(down, least_down), max(up, least_up)
    return down, up


def _unseen(cases: int, tail: float) -> float:
    """The largest share of a population that so many cases could all miss."""
    return float(1 - tail ** (1 / cases))


def _reach_of_rare_differences(
    measure: Measure, residuals: NDArray[np.float64], differing: int, tail: float
) -> tuple[float, float]:
    """Where two sides mostly agree, the error is that of counting rare events, and is skewed."""
    z, variance = float(ndtri(1 - tail)), float(residuals @ residuals)
    shift = z**2 / 2 * float(np.sum(residuals**3)) / variance if variance > 1e-24 else 0.0
    half = sqrt(z**2 * variance + shift**2)
    unseen = 0.0
    if differing < FEW:
        # Sides that agree on every item seen can still differ on a share of those not seen.
        unseen = max(abs(term.weight) * _unseen(len(term.by_item), tail) for term in measure.terms)
    return max(half - shift, unseen), max(half + shift, unseen)


def _mean(term: Term) -> float:
    return fsum(chain.from_iterable(term.by_item.values())) / sum(map(len, term.by_item.values()))


def _residuals(term: Term, items: list[str]) -> NDArray[np.float64]:
    """Each item's share of the mean's sampling error."""
    groups = [term.by_item.get(item, ()) for item in items]
    totals = np.array([sum(group) for group in groups], dtype=float)
    sizes = np.array([len(group) for group in groups], dtype=float)
    residuals: NDArray[np.float64] = (totals - sizes * totals.sum() / sizes.sum()) / sizes.sum()
    return residuals


def _correlation(residuals: NDArray[np.float64]) -> NDArray[np.float64]:
    norms = np.linalg.norm(residuals, axis=1, keepdims=True)
    unit = np.divide(residuals, norms, out=np.zeros_like(residuals), where=norms > 1e-12)
    correlation: NDArray[np.float64] = unit @ unit.T
    np.fill_diagonal(correlation, 1.0)
    return correlation


def _bounds(term: Term, mean: float, residuals: NDArray[np.float64], tail: float) -> tuple[float, float]:
    """Wilson on the effective sample size, or Clopper-Pearson on the items when few of them stand out."""
    items = len(term.by_item)
    values = list(chain.from_iterable(term.by_item.values()))
    counts = Counter(values)
    usual = max(counts, key=lambda value: (counts[value], value))
    if sum(group.count(usual) < len(group) for group in term.by_item.values()) < FEW:
        return _clopper_pearson(mean, items, tail)
    clustered = float(residuals @ residuals) * items / (items - 1)
    independent = float(np.var(values)) / len(values)
    effective = max(mean * (1 - mean) / max(clustered, independent), items)
    z = float(ndtri(1 - tail))
    return _wilson(mean, effective * (z / float(stdtrit(items - 1, 1 - tail))) ** 2, z)


# scipy.stats.binomtest has both intervals below, but only for whole counts, which effective sizes are not.
def _wilson(share: float, n: float, z: float) -> tuple[float, float]:
    centre = share + z**2 / (2 * n)
    half = z * sqrt(share * (1 - share) / n + z**2 / (4 * n**2))
    return (centre - half) / (1 + z**2 / n), (centre + half) / (1 + z**2 / n)


def _clopper_pearson(share: float, n: int, tail: float) -> tuple[float, float]:
    hits = share * n
    low = betaincinv(hits, n - hits + 1, tail) if share > 0 else 0.0
    high = betaincinv(hits + 1, n - hits, 1 - tail) if share < 1 else 1.0
    return float(low), float(high)


def _reach_by_user_and_item(
    measure: Measure, users: Sequence[str], items: Sequence[str], tail: float
) -> float:
    """Half an interval: user + item - residual variance, with Satterthwaite's degrees of freedom."""
    terms = measure.terms
    fewest = min((len(term.by_user) for term in terms if term.by_user), default=1)
    user_df, item_df = max(fewest - 1 - measure.fitted, min(fewest - 1, 1)), len(items) - 1
    if not user_df and (len(users) > 1 or not item_df):
        return inf  # a group of one says nothing of how its kind varies
    cells = np.sum([_cell_residuals(term, users, items) for term in terms], axis=0)
    by_user = float(np.sum(cells.sum(axis=1) ** 2)) * fewest / max(user_df, 1)
    by_item = float(np.sum(cells.sum(axis=0) ** 2)) * len(items) / max(item_df, 1)
    # The sum can come out too low, even negative, so the larger one-way variance is its floor.
    candidates: list[tuple[float, float]] = [
        each for each in ((by_user, user_df), (by_item, item_df)) if each[1]
    ]
    own_items = sum(len(own) for own in terms[0].by_user.values()) == len(items)  # then nothing is crossed
    if user_df and item_df and not own_items:
        centred = cells - cells.mean(axis=0) - cells.mean(axis=1, keepdims=True)
        rest = float(np.sum(centred**2)) * fewest / user_df * len(items) / item_df
        both = by_user + by_item - rest
        spread = by_user**2 / user_df + by_item**2 / item_df + rest**2 / (user_df * item_df)
        candidates.append((both, max(both**2 / spread, 1.0) if spread else 1.0))
    variance, df = max(candidates)
    return float(stdtrit(df, 1 - tail)) * sqrt(variance)


def _cell_residuals(term: Term, users: Sequence[str], items: Sequence[str]) -> NDArray[np.float64]:
    """Each cell's share of the term's error. What users share counts as if each had a copy."""
    cells = [
        [(term.by_user.get(u, {}) if term.by_user else term.by_item).get(i, ()) for i in items] for u in users
    ]
    totals = np.array([[sum(cell) for cell in row] for row in cells], dtype=float)
    sizes = np.array([[len(cell) for cell in row] for row in cells], dtype=float)
    residuals: NDArray[np.float64] = (totals - sizes * totals.sum() / sizes.sum()) / sizes.sum()
    return term.weight * residuals
