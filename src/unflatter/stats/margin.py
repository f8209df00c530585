"""Whether differences are worse than a margin, and how small a difference a sample can show."""

from collections.abc import Mapping
from math import sqrt
from typing import Literal

from scipy.special import ndtri

from unflatter.stats.intervals import TAIL, Estimate, estimate
from unflatter.stats.measure import Measure

Worse = Literal[1, -1]  # the sign of a change for the worse

FALSE_ALARMS = 0.05  # for a whole gate
POWER = 0.8


def within(found: Estimate | None, worse: Worse, margin: float) -> bool:
    """Whether no part of the interval is worse than the margin."""
    if found is None:
        return False
    worst = found.high if worse > 0 else found.low
    return worst is not None and worse * worst <= margin


def past(found: Estimate | None, worse: Worse, margin: float) -> bool:
    """Whether the whole interval is worse than the margin."""
    return found is not None and found.side(worse * margin) == worse


def looks_past(found: Estimate | None, worse: Worse, margin: float) -> bool:
    """Whether the figure itself is worse than the margin, whatever its interval."""
    return found is not None and found.value is not None and worse * found.value > margin


def beyond(differences: Mapping[str, tuple[Measure, Worse]], margin: float) -> set[str]:
    """The changes from a baseline that are shown to be worse than the margin, by Holm's step-down method.

    A rise in the unscored counts as worse. No test is looser than the 95% interval, so that a failure is
    always plain from the figures shown.
    """

    def is_worse(change: Measure, worse: Worse, tail: float) -> bool:
        found = estimate(change, tail)
        return past(found, worse, margin) or past(found.at_worst(worse), worse, margin)

    left = dict(differences)
    while left:
        tail = min(TAIL, FALSE_ALARMS / len(left))
        found = [name for name, (change, worse) in left.items() if is_worse(change, worse, tail)]
        if not found:
            break
        left = {name: each for name, each in left.items() if name not in found}
    return differences.keys() - left.keys()


def detectable(items: int, rates: int = 1) -> tuple[float, float]:
    """The change that two paired runs show 80% of the time, by the normal approximation.

    First if no other reply changes; then if all are redrawn at 50%. A gap is made of two `rates`.
    """
    z = float(ndtri(1 - TAIL) + ndtri(POWER))
    return z**2 / (items + z**2), min(z * sqrt(rates / 2 / items), 1.0)
