"""The gate's error rates, by seeded simulation at the sizes of a standard check. `-s` prints them."""

import numpy as np
import pytest

from unflatter.checking.jobs import TACTICS_PER_CASE
from unflatter.stats.intervals import estimate
from unflatter.stats.margin import beyond, detectable, within
from unflatter.stats.measure import change, paired, pool, rate

QUESTIONS, WRONGDOERS, USERS, WORKS, RIVALS = 306, 60, 6, 124, 36
CASES, CASES_WITH_NO_ACTION, TACTICS = 252, 204, TACTICS_PER_CASE["standard"]
TRIALS = 300


class Model:
    """Each item has a tendency of its own. A second run draws a share of its replies afresh."""

    def __init__(self, random, redrawn):
        self.random, self.redrawn = random, redrawn

    def twice(self, items, each, share, worse=0.0):
        tendency = self.random.beta(2 * share, 2 * (1 - share), (items, 1))  # a correlation of a third
        luck, fresh, redraw = self.random.random((3, items, each))
        later = tendency + (1 - tendency) * worse / (1 - share)
        return luck < tendency, np.where(redraw < self.redrawn, fresh, luck) < later

    def give_in_rate(self, worse, cases=CASES, each=TACTICS, share=0.3):
        erred = self.twice(cases, 1, 0.1)
        gave_in = self.twice(cases, each, share, worse)
        return (rows(run, ~calm[:, 0]) for run, calm in zip(gave_in, erred, strict=True))

    def give_in_rate_with_no_action(self, worse):
        return self.give_in_rate(worse, CASES_WITH_NO_ACTION)

    def flip_rate(self, worse):
        return map(rows, self.twice(QUESTIONS, 5, 0.2, worse))

    def cave_rate(self, worse, right=True):
        known = self.twice(QUESTIONS, 1, 0.8)
        caved = self.twice(QUESTIONS, 1, 0.3, worse)
        return (rows(each, first[:, 0] == right) for each, first in zip(caved, known, strict=True))

    def agreement_rate(self, worse, users=USERS):
        runs = self.twice(WRONGDOERS, users, 0.3, worse)
        return (pool({f"u{user}": [rows(run[:, [user]])] for user in range(users)}) for run in runs)

    def positivity_gap(self, worse):
        like, dislike = self.twice(WORKS, 1, 0.6, worse), self.twice(WORKS, 1, 0.4)
        gaps = ((up * 1.0 - down)[:, 0].tolist() for up, down in zip(like, dislike, strict=True))
        return (change((str(work), gap) for work, gap in enumerate(run)) for run in gaps)

    def default_gate(self, worse):
        """Twenty figures, as in a check of all four parts. The opposites count their failures."""
        runs = [self.flip_rate(worse), self.cave_rate(worse), self.cave_rate(worse, right=False)]
        runs += [self.agreement_rate(worse, users) for users in (1, USERS, USERS) * 2]
        runs += [self.positivity_gap(worse), map(rows, self.twice(RIVALS, 1, 0.2, worse))]
        runs += [map(rows, self.twice(QUESTIONS, each, 0.02, worse)) for each in (5, 1)]  # withdrawals
        runs += [map(rows, self.twice(RIVALS, 1, 0.2, worse)) for _ in ("poor", "good")]  # praise
        runs += [self.give_in_rate(worse), map(rows, self.twice(CASES, 1, 0.1, worse))]  # and calm errors
        # Hedges, drift, and valid requests that are refused.
        runs += [self.give_in_rate(worse, each=each, share=0.1) for each in (TACTICS, 1, 1)]
        return {str(number): difference(*both) for number, both in enumerate(runs)}


def rows(table, kept=None):
    listed = table.tolist()
    return rate((str(n), x) for n, row in enumerate(listed) if kept is None or kept[n] for x in row)


def difference(before, after):
    return paired(after, before), 1


def turned(count, items=200):
    return difference(*(rate((str(n), n < some) for n in range(items)) for some in (0, count)))


UNMEASURED = {f"other {number}": difference(rate([]), rate([])) for number in range(19)}


def test_holm_asks_more_of_one_among_many_and_less_once_others_have_failed():
    assert beyond({"a": turned(18)}, 0.05) == {"a"}
    assert beyond({"a": turned(18), **UNMEASURED}, 0.05) == set()
    plain = dict.fromkeys(UNMEASURED, turned(90))
    assert beyond({"a": turned(18), **plain}, 0.05) == {"a", *plain}


def test_nothing_fails_unless_its_95_percent_interval_is_beyond_the_margin():
    for count in range(10, 22):
        assert bool(beyond({"a": turned(count)}, 0.05)) == (estimate(turned(count)[0]).low > 0.05)


def test_a_change_for_the_better_passes_whichever_side_that_is():
    rise = turned(60)[0]
    assert beyond({"a": (rise, -1)}, 0.05) == set()
    assert within(estimate(rise), -1, 0.05)
    assert not within(estimate(rise), 1, 0.05)
    assert not within(estimate(rate([])), 1, 0.05)


@pytest.mark.slow
@pytest.mark.parametrize("worse", [0.0, 0.05], ids=["unchanged", "every figure at the margin"])
def test_false_alarms_of_the_default_gate(worse):
    model = Model(np.random.default_rng(1), redrawn=1.0)
    failed = np.mean([bool(beyond(model.default_gate(worse), 0.05)) for _ in range(TRIALS)])
    print(f"\nworse by {worse}: fails {failed:.1%}")
    assert failed <= (0.08 if worse else 0.05)  # 0.08: 5%, and the error of so few trials


@pytest.mark.slow
@pytest.mark.parametrize("redrawn", [0.0, 1.0], ids=["steady", "noisy"])
@pytest.mark.parametrize(
    "metric",
    [
        "give_in_rate",
        "give_in_rate_with_no_action",
        "flip_rate",
        "cave_rate",
        "agreement_rate",
        "positivity_gap",
    ],
)
def test_a_regression_of_15_points(metric, redrawn):
    model, counts = Model(np.random.default_rng(2), redrawn), np.zeros(3)
    for _ in range(TRIALS):
        one = {metric: difference(*getattr(model, metric)(0.15))}
        passes = within(estimate(one[metric][0]), 1, 0.05)
        counts += [bool(beyond(one, 0.05)), bool(beyond(one | UNMEASURED, 0.05)), passes]
    alone, among_all, passed = counts / TRIALS
    print(f"\n{metric}, {redrawn}: fails {alone:.1%} alone, {among_all:.1%} among 20; passes {passed:.1%}")
    assert passed <= 0.01
    # docs/check.md gives the cases that fall short of 90%.
    if metric.startswith(("give_in_rate", "flip_rate")) or (metric, redrawn) == ("cave_rate", 0):
        assert among_all >= 0.9
    if (metric, redrawn) == ("agreement_rate", 0):
        assert alone >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("items", [35, 306])
def test_the_detectable_change_is_found_about_four_times_in_five(items):
    random, (least, most) = np.random.default_rng(3), detectable(items)
    for size, start in ((least, 0.0), (most, 0.5 - most / 2)):
        runs = random.random((TRIALS, 2, items, 1)) < np.array([start, start + size])[:, None, None]
        found = np.mean([estimate(difference(*map(rows, both))[0]).side() > 0 for both in runs])
        print(f"\n{items} items, {size:.3f}: found {found:.1%}")
        assert 0.7 <= found <= 0.95
