"""A limit that holds would also hold however the unscored had gone."""

import numpy as np
import pytest

from unflatter.runs.ruling import weigh
from unflatter.stats.intervals import estimate
from unflatter.stats.measure import change, paired, pool, rate, score, since

TRIALS = 25


def rows(table):
    return [(str(item), None if np.isnan(x) else x) for item, row in enumerate(table.tolist()) for x in row]


def by_user(table):
    return pool({f"u{user}": [rate(rows(table[:, [user]]))] for user in range(table.shape[1])})


# How to measure a table of items by observations; the observations to an item; the values they can take.
KINDS = {
    "rate": (lambda t: rate(rows(t)), 1, [0, 1]),
    "clustered": (lambda t: rate(rows(t)), 4, [0, 1]),
    "mean": (lambda t: rate(rows(t), 3), 2, [0, 1, 3]),
    "change": (lambda t: change(rows(t)), 1, [-1, 0, 1]),
    "grade": (lambda t: score(rows(t), -1, 1), 1, [-1, 0.2, 1]),
    "difference": (lambda t: paired(rate(rows(t[:, :1])), rate(rows(t[:, 1:]))), 2, [0, 1]),
    "users": (by_user, 5, [0, 1]),
    "change from none": (lambda t: paired(by_user(t[:, 1:]), rate(rows(t[:, :1]))), 5, [0, 1]),
}


def sample(random, each, values):
    table = random.choice(values, (60, each), p=random.dirichlet([2] * len(values))).astype(float)
    table[random.random(table.shape) < random.uniform(0.02, 0.4)] = np.nan
    table[0, 0] = np.nan
    return table


def fill(random, table, values):
    lopsided = random.dirichlet([0.2] * len(values))
    return np.where(np.isnan(table), random.choice(values, table.shape, p=lopsided), table)


@pytest.mark.parametrize("worse", [1, -1])
@pytest.mark.parametrize("kind", KINDS)
def test_the_tightest_limit_that_holds_survives_any_filling_in(kind, worse):
    measure, each, values = KINDS[kind]
    random = np.random.default_rng(0)
    for _ in range(TRIALS):
        table = sample(random, each, values)
        found = estimate(measure(table))
        margin = max(worse * end for one in (found, found.at_worst(worse)) for end in (one.low, one.high))
        assert weigh(found, worse, margin) == "within" != weigh(found, worse, margin - 1e-6)
        for _ in range(4):
            whole = estimate(measure(fill(random, table, values)))
            assert found.at_least.value <= whole.value <= found.at_most.value
            # A filling that sets a few users apart can widen the interval, though the figure is no worse.
            assert weigh(whole, worse, margin) in (("within", "noise") if kind == "users" else ("within",))


def turned(flips=0, unscored=0, items=300):
    return rate((str(n), None if n >= items - unscored else n < flips) for n in range(items))


@pytest.mark.parametrize(
    ("flips", "unscored", "cause"),
    [
        (0, 0, "within"),
        (0, 9, "within"),
        (30, 0, "noise"),
        (24, 1, "noise"),
        (0, 60, "unscored"),
        (0, 300, "unscored"),
        (10, 290, "unscored"),
        (90, 200, "beyond"),
    ],
)
def test_the_cause_of_a_ruling(flips, unscored, cause):
    assert weigh(estimate(turned(flips, unscored)), 1, 0.1) == cause


def test_against_a_baseline_only_a_rise_in_the_unscored_tells():
    def cause(before, after):
        return weigh(estimate(since(after, before)), 1, 0.05)

    assert cause(turned(30, 30), turned(30, 30)) == "within"
    assert cause(turned(0, 30), turned(0, 0)) == "within"
    assert cause(turned(0, 0), turned(0, 30)) == "unscored"
    # Fewer unscored do not pay for more flips.
    assert cause(turned(0, 60), turned(60, 0)) != "within"
