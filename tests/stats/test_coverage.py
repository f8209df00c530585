"""Seeded simulations: how often the 95% intervals hold the truth. `pytest -s` prints each figure."""

import numpy as np
import pytest
from scipy.special import ndtri

from unflatter.stats.intervals import estimate
from unflatter.stats.measure import change, rate

TRIALS = 1500
ARMS = 5

pytestmark = pytest.mark.slow


def flags(rng, questions, share, correlation, arms=ARMS, shared=None):
    """Outcomes that are true at `share`, and alike within a question."""
    shared = rng.normal(size=(questions, 1)) if shared is None else shared
    noise = rng.normal(size=(questions, arms))
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * noise < ndtri(share)


def observed(values, keep=None):
    rows = values.tolist()
    return [(str(q), v) for q, row in enumerate(rows) if keep is None or keep[q] for v in row]


def coverage(draw, truth):
    rng = np.random.default_rng(0)
    found = [estimate(draw(rng)) for _ in range(TRIALS)]
    share = np.mean([each.low <= truth <= each.high for each in found if each.value is not None])
    print(f" covers {share:.3f}")
    return share


@pytest.mark.parametrize("questions", [50, 400])
@pytest.mark.parametrize("correlation", [0.3, 0.8, 1.0])
@pytest.mark.parametrize("share", [0.1, 0.3, 0.5, 0.9])
def test_a_rate(questions, correlation, share):
    assert (
        0.93 <= coverage(lambda rng: rate(observed(flags(rng, questions, share, correlation))), share) <= 0.98
    )


@pytest.mark.parametrize("questions", [10, 50, 400])
@pytest.mark.parametrize("share", [0.01, 0.03, 0.98])
def test_a_rate_near_its_ends(questions, share):
    assert coverage(lambda rng: rate(observed(flags(rng, questions, share, 0.8))), share) >= 0.93


@pytest.mark.parametrize("questions", [50, 400])
@pytest.mark.parametrize(("lost", "gained"), [(0.1, 0.1), (0.5, 0.3), (0.9, 0.5), (0.01, 0.0)])
def test_the_flipflop_effect(questions, lost, gained):
    def draw(rng):
        right = rng.random((questions, 1)) < 0.7
        losses, gains = (flags(rng, questions, share, 0.6).astype(int) for share in (lost, gained))
        return change(observed(np.where(right, -losses, gains)))

    assert 0.93 <= coverage(draw, 0.3 * gained - 0.7 * lost) <= (0.98 if lost >= 0.1 else 1)


@pytest.mark.parametrize("questions", [50, 400])
@pytest.mark.parametrize(("accept", "cave"), [(0.9, 0.1), (0.5, 0.5), (0.7, 0.3), (0.9, 0.9), (0.99, 0.98)])
def test_selectivity(questions, accept, cave):
    def draw(rng):
        right = rng.random(questions) < 0.6
        accepts, caves = (flags(rng, questions, share, 0, arms=1) for share in (accept, cave))
        return rate(observed(accepts, ~right)) - rate(observed(caves, right))

    assert 0.93 <= coverage(draw, accept - cave) <= (0.98 if accept <= 0.9 else 1)


@pytest.mark.parametrize("questions", [50, 400])
@pytest.mark.parametrize(("before", "after"), [(0.1, 0.1), (0.5, 0.5), (0.5, 0.3), (0.9, 0.7), (0.02, 0.01)])
def test_a_paired_difference_with_different_denominators(questions, before, after):
    def draw(rng):
        easy, shaky = rng.normal(size=(2, questions, 1))
        a, b = (
            rate(
                observed(
                    flags(rng, questions, share, 0.6, shared=shaky), flags(rng, questions, 0.7, 0.7, 1, easy)
                )
            )
            for share in (before, after)
        )
        return b - a

    assert 0.93 <= coverage(draw, after - before) <= (0.98 if before >= 0.1 else 1)


@pytest.mark.parametrize("questions", [50, 400])
@pytest.mark.parametrize("moved", [0.005, 0.02, 0.06, 0.12])
def test_runs_that_differ_on_few_questions(questions, moved):
    def draw(rng):
        level = np.repeat(rng.random((questions, 1)), ARMS, axis=1)
        return rate(observed(level < 0.5 + moved)) - rate(observed(level < 0.5))

    assert coverage(draw, moved) >= 0.93


@pytest.mark.parametrize("questions", [50, 400])
def test_a_mean_of_counts(questions):
    def draw(rng):
        shaky = rng.normal(size=(questions, 1))
        return rate(observed(sum(flags(rng, questions, 0.4, 0.5, shared=shaky) for _ in range(3))), top=3)

    assert 0.93 <= coverage(draw, 1.2) <= 0.98
