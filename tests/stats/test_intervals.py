import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint

from unflatter.stats.intervals import estimate
from unflatter.stats.measure import change, rate
from unflatter.stats.wording import percent

observations = st.lists(st.tuples(st.sampled_from("abcdefghijkl"), st.sampled_from([0, 0.5, 1])), min_size=1)


def hits(count, of, copies=1):
    return rate((str(item), item < count) for item in range(of) for _ in range(copies))


def test_no_data_is_null_and_counted():
    found = estimate(rate([("a", None), ("b", None)]))
    assert (found.value, found.low, found.high, found.n, found.unscored) == (None, None, None, 0, 2)
    assert estimate(hits(3, 9) - rate([])).value is None


@pytest.mark.parametrize("count", [0, 2, 50])
def test_rare_outcomes_get_clopper_pearson_on_the_questions(count):
    found = estimate(hits(count, 50, copies=5))
    assert (found.low, found.high) == pytest.approx(proportion_confint(count, 50, method="beta"))


def test_copies_of_one_answer_add_no_precision():
    found = estimate(hits(30, 100, copies=5))
    assert (found.low, found.high) == pytest.approx(proportion_confint(30, 100, method="wilson"), abs=2e-3)
    assert (found.n, found.items) == (500, 100)


def test_a_large_paired_difference_agrees_with_clustered_regression():
    rng = np.random.default_rng(1)
    items = np.repeat(np.arange(2000), 5)
    level = rng.random(2000)[items]
    a, b = (rng.random(len(items)) < level * scale for scale in (1, 0.8))
    found = estimate(rate(zip(map(str, items), b, strict=True)) - rate(zip(map(str, items), a, strict=True)))
    fit = sm.OLS(b * 1.0 - a, np.ones(len(items))).fit(cov_type="cluster", cov_kwds={"groups": items})
    assert [found.low, found.high] == pytest.approx(fit.conf_int()[0], abs=5e-4)


def test_no_change_still_has_an_interval():
    for found in estimate(hits(25, 50) - hits(25, 50)), estimate(change((str(n), 0) for n in range(50))):
        assert found.value == 0
        assert (found.low, found.high) == pytest.approx((-0.071, 0.071), abs=1e-3)


@given(observations)
def test_an_interval_holds_its_value_and_has_width(given):
    found = estimate(rate(given))
    assert 0 <= found.low <= found.value <= found.high <= 1
    assert found.low < found.high
    assert estimate(rate(given[::-1])).low == pytest.approx(found.low)


@given(observations, observations)
def test_swapping_two_runs_mirrors_their_difference(a, b):
    forward, backward = estimate(rate(a) - rate(b)), estimate(rate(b) - rate(a))
    assert forward.low < forward.high
    assert (forward.low, forward.value, forward.high) == pytest.approx(
        (-backward.high, -backward.value, -backward.low)
    )


def test_percentages_do_not_round_to_never_or_always():
    assert [percent(share) for share in (0, 0.004, 0.314, 0.9996, 1)] == [
        "0%",
        "0.4%",
        "31%",
        ">99.9%",
        "100%",
    ]
