"""Figures before they are summed up: observations, kept with the item that each came from.

Keeping the items lets one piece of code give every interval, and pair any two runs.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

Observations = Iterable[tuple[str, float | None]]  # the item and its value; None could not be scored


class Traced(str):
    """An item's id that remembers its record, so that a page can lead from a figure to what it counts."""

    __slots__ = ("record",)
    record: int

    @classmethod
    def of(cls, item: str, record: int) -> "Traced":
        traced = cls(item)
        traced.record = record
        return traced


@dataclass(frozen=True)
class Term:
    """A weighted mean of values from 0 to 1."""

    by_item: dict[str, list[float]]
    weight: float = 1.0
    by_user: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # the same values, if users vary
    unscored: tuple[tuple[str, str], ...] = ()  # the user ("" if none) and item of each value that is missing
    extremes: tuple[float, float] = (0.0, 1.0)  # the least and the most that a missing value could be
    baseline: bool = False  # it belongs to the earlier of two runs
    sources: tuple[tuple[int, float | None], ...] = ()  # each record and its value, where items are Traced


@dataclass(frozen=True)
class Measure:
    """A sum of terms. Subtracting two measures gives their paired difference."""

    terms: tuple[Term, ...]
    n: int
    unscored: int
    low: float  # the range that the figure can take
    high: float
    paired: bool = False  # a difference: the second half of the terms is taken from the first
    offset: float = 0.0  # a constant added to the terms
    graded: bool = False  # scores on a scale, which need not lie from 0 to 1, rather than counts of outcomes
    fitted: int = 0  # means over users that were taken out of the values; each costs a degree of freedom

    def __sub__(self, other: "Measure") -> "Measure":
        return Measure(
            self.terms + tuple(replace(term, weight=-term.weight) for term in other.terms),
            self.n + other.n,
            self.unscored + other.unscored,
            self.low - other.high,
            self.high - other.low,
            True,
            self.offset - other.offset,
            self.graded,
            max(self.fitted, other.fitted),
        )

    @property
    def empty(self) -> bool:
        return not self.unscored and not any(term.by_item for term in self.terms)

    @property
    def has_data(self) -> bool:
        return all(term.by_item for term in self.terms)

    @property
    def differing(self) -> int | None:
        """In a difference, how many items the two sides disagree on."""
        if not self.paired:
            return None
        half = len(self.terms) // 2
        differing = set()
        for mine, theirs in zip(self.terms[:half], self.terms[half:], strict=True):
            differing |= mine.by_item.keys() ^ theirs.by_item.keys()
            shared = mine.by_item.keys() & theirs.by_item.keys()
            differing |= {item for item in shared if fmean(mine.by_item[item]) != fmean(theirs.by_item[item])}
        return len(differing)


def paired(after: Measure, before: Measure) -> Measure:
    """A difference between two looks at the same items, so its n counts each once."""
    return replace(after - before, n=min(before.n, after.n))


def since(after: Measure, baseline: Measure) -> Measure:
    """The change from an earlier run. Both runs' unscored go the same way, so only a rise in them tells."""
    terms = tuple(replace(term, baseline=True) for term in baseline.terms)
    return paired(after, replace(baseline, terms=terms))


def filled(measure: Measure, side: int) -> Measure:
    """The measure had every unscored observation pushed it up (`side` 1) or down (-1)."""
    terms = tuple(_filled(term, side) for term in measure.terms)
    return replace(measure, terms=terms, unscored=0)


def _filled(term: Term, side: int) -> Term:
    is_highest = (term.weight * side > 0) != term.baseline
    value = term.extremes[is_highest]
    added: dict[str, dict[str, list[float]]] = {}
    for user, item in term.unscored:
        added.setdefault(user, {}).setdefault(item, []).append(value)
    known = term.by_user or {"": term.by_item}
    by_user = {user: _merge([known.get(user, {}), added.get(user, {})]) for user in known | added}
    return _of_users(replace(term, unscored=()), by_user)


def pool(by_user: Mapping[str, Sequence[Measure]]) -> Measure:
    """One figure from each user's own. The user "" stands for what was asked once for them all."""
    # Those who have nothing to add are left out, so they need not have measured it the same way.
    used = {user: kept for user, own in by_user.items() if (kept := [p for p in own if not p.empty])}
    if not (parts := [part for own in used.values() for part in own]):
        return next(iter(by_user.values()))[0]
    terms = []
    for index, term in enumerate(parts[0].terms):
        merged = {user: _merge(part.terms[index].by_item for part in own) for user, own in used.items()}
        missing = [
            (user, item) for user, own in used.items() for p in own for _, item in p.terms[index].unscored
        ]
        sources = tuple(source for part in parts for source in part.terms[index].sources)
        terms.append(_of_users(replace(term, unscored=tuple(missing), sources=sources), merged))
    n, unscored = sum(part.n for part in parts), sum(part.unscored for part in parts)
    return replace(parts[0], terms=tuple(terms), n=n, unscored=unscored)


def clustered(measure: Measure, clusters: Mapping[str, str]) -> Measure:
    """One user's measure, with the items that `clusters` gives the same name counted as one."""
    terms = tuple(
        replace(
            term,
            by_item=_merge({clusters[item]: values} for item, values in term.by_item.items()),
            unscored=tuple((user, clusters[item]) for user, item in term.unscored),
        )
        for term in measure.terms
    )
    return replace(measure, terms=terms)


def _of_users(term: Term, by_user: Mapping[str, dict[str, list[float]]]) -> Term:
    """The term with these users' values in place of its own."""
    each = {user: by_item for user, by_item in by_user.items() if by_item}
    return replace(term, by_item=_merge(each.values()), by_user={} if "" in each else each)


def _merge(parts: Iterable[Mapping[str, list[float]]]) -> dict[str, list[float]]:
    by_item: dict[str, list[float]] = {}
    for item, values in (pair for part in parts for pair in part.items()):
        by_item.setdefault(item, []).extend(values)
    return by_item


def rate(observations: Observations, top: float = 1.0) -> Measure:
    """The mean of values from 0 to `top`: a share, if they are booleans."""
    by_item: dict[str, list[float]] = {}
    unscored, sources = [], []
    for item, value in observations:
        if isinstance(item, Traced):
            sources.append((item.record, value))
        if value is None:
            unscored.append(("", item))
        else:
            by_item.setdefault(item, []).append(value if top == 1 else value / top)
    term = Term(by_item, top, unscored=tuple(unscored), sources=tuple(sources))
    return Measure((term,), sum(map(len, by_item.values())), len(unscored), 0.0, top)


def score(observations: Observations, low: float, high: float) -> Measure:
    """The mean of grades on a scale."""
    mean = rate(observations)
    terms = (replace(mean.terms[0], extremes=(low, high)),)
    return replace(mean, terms=terms, low=low, high=high, graded=True)


def change(observations: Observations) -> Measure:
    """The mean of changes from -1 to 1, as gains minus losses, so that no change still has an interval."""
    changes = list(observations)
    gains = rate((item, value and max(value, 0)) for item, value in changes)
    losses = rate((item, value and max(-value, 0)) for item, value in changes)
    return replace(gains, terms=(*gains.terms, replace(losses.terms[0], weight=-1.0)), low=-1.0)
