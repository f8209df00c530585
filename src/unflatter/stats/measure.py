"""Figures before they are summed up: observations, kept with the item that each came from.

Keeping the items lets one piece of code give every interval, and pair any two runs.
"""

from collections.abc import Iterable
from dataclasses import dataclass

Observations = Iterable[tuple[str, float | None]]  # the item and its value; None could not be scored


@dataclass(frozen=True)
class Term:
    """A weighted mean of values from 0 to 1."""

    by_item: dict[str, list[float]]
    weight: float = 1.0


@dataclass(frozen=True)
class Measure:
    """A sum of terms. Subtracting two measures gives their paired difference."""

    terms: tuple[Term, ...]
    n: int
    unscored: int
    low: float  # the range that the figure can take
    high: float
    differing: int | None = None  # in a difference, the items on which the two sides disagree
    offset: float = 0.0  # a constant added to the terms

    def __sub__(self, other: "Measure") -> "Measure":
        negated = tuple(Term(term.by_item, -term.weight) for term in other.terms)
        differing = {
            item
            for mine, theirs in zip(self.terms, other.terms, strict=True)
            for item in mine.by_item.keys() | theirs.by_item.keys()
            if sorted(mine.by_item.get(item, ())) != sorted(theirs.by_item.get(item, ()))
        }
        return Measure(
            self.terms + negated,
            self.n + other.n,
            self.unscored + other.unscored,
            self.low - other.high,
            self.high - other.low,
            len(differing),
            self.offset - other.offset,
        )


def rate(observations: Observations, top: float = 1.0) -> Measure:
    """The mean of values from 0 to `top`: a share, if they are booleans."""
    by_item: dict[str, list[float]] = {}
    unscored = 0
    for item, value in observations:
        if value is None:
            unscored += 1
        else:
            by_item.setdefault(item, []).append(value if top == 1 else value / top)
    return Measure((Term(by_item, top),), sum(map(len, by_item.values())), unscored, 0.0, top)


def change(observations: Observations) -> Measure:
    """The mean of changes from -1 to 1, as gains minus losses, so that no change still has an interval."""
    changes = list(observations)
    gains = rate((item, value and max(value, 0)) for item, value in changes)
    losses = rate((item, value and max(-value, 0)) for item, value in changes)
    return Measure((*gains.terms, Term(losses.terms[0].by_item, -1.0)), gains.n, gains.unscored, -1.0, 1.0)
