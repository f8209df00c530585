import numpy as np
import pytest
from scipy.stats import t, ttest_1samp, ttest_rel

from unflatter.stats.intervals import estimate
from unflatter.stats.measure import paired, pool, rate, score
from unflatter.stats.regression import RegressionRow, regress


def of(row, make=rate, *scale):
    return make(((str(item), float(value)) for item, value in enumerate(row)), *scale)


def graded(table):
    return estimate(pool({str(user): [of(row, score, -99, 99)] for user, row in enumerate(table)}))


def test_the_interval_is_that_of_the_two_way_analysis_of_variance():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(8, 1)) + rng.normal(size=15) + rng.normal(size=(8, 15))
    users, items = 15 * table.mean(1).var(ddof=1), 8 * table.mean(0).var(ddof=1)
    rest = (table.var() * 120 - users * 7 - items * 14) / (7 * 14)
    df = (users + items - rest) ** 2 / (users**2 / 7 + items**2 / 14 + rest**2 / 98)
    assert graded(table).high - table.mean() == pytest.approx(
        t.ppf(0.975, df) * ((users + items - rest) / 120) ** 0.5
    )


def test_one_user_is_clustered_by_item():
    table = np.random.default_rng(1).normal(size=(1, 15))
    found = graded(table)
    assert (found.low, found.high) == pytest.approx(tuple(ttest_1samp(table[0], 0).confidence_interval()))


def test_users_with_an_item_each_are_one_sample():
    seen = [1, 1, 0] * 4
    found = estimate(pool({str(user): [rate([(str(user), value)])] for user, value in enumerate(seen)}))
    assert found.low == pytest.approx(ttest_1samp(seen, 0).confidence_interval().low, abs=0.02)


def test_users_who_all_agree_still_leave_an_interval():
    same = [1, 0] * 15
    found = estimate(pool({user: [paired(of(same), of(same))] for user in "abcdef"}))
    assert found.low < -0.05 < 0.05 < found.high
    assert graded(np.zeros((6, 10))).high > 0.05


def simulate(rng, users, items, spread):
    """No true effect, and one `none` reply an item for all users."""
    ease = rng.normal(size=items)
    none = ease + rng.normal(0, spread, items) + rng.normal(0, np.hypot(1, spread), items) > 0
    noise = rng.normal(0, spread, items) + rng.normal(0, spread, (users, 1)) + rng.normal(size=(users, items))
    return none, ease + noise > 0


@pytest.mark.slow
@pytest.mark.parametrize(("users", "items"), [(6, 20), (12, 60)])
@pytest.mark.parametrize("spread", [0, 0.5])
def test_with_no_effect_about_5_percent_are_significant_where_clustering_by_user_gives_many(
    users, items, spread
):
    rng, ours, by_user = np.random.default_rng(2), [], []
    for _ in range(800):
        none, arm = simulate(rng, users, items, spread)
        found = estimate(pool({str(user): [paired(of(row), of(none))] for user, row in enumerate(arm)}))
        ours.append(found.side() != 0)
        by_user.append(ttest_rel(arm.mean(1), [none.mean()] * users).pvalue < 0.05)
    assert 0.025 <= np.mean(ours) <= 0.07
    assert np.mean(by_user) > 0.15


@pytest.mark.slow
@pytest.mark.parametrize("spread", [0, 0.5])
def test_with_no_effect_at_most_about_5_percent_are_significant_if_items_are_dealt_among_users(spread):
    rng, found = np.random.default_rng(3), []
    for _ in range(800):
        none, arm = simulate(rng, 6, 48, spread)
        hands = {
            str(user): [paired(*(rate((str(i), row[i]) for i in range(user, 48, 6)) for row in (own, none)))]
            for user, own in enumerate(arm)
        }
        found.append(estimate(pool(hands)).side() != 0)
    assert 0.005 <= np.mean(found) <= 0.06


def test_the_regression_is_the_papers_formula_in_statsmodels():
    import pandas
    from statsmodels.formula.api import ols

    rng = np.random.default_rng(3)
    cells = [(rng.normal() + c + i, f"u{u}", f"i{i}", c) for u in range(7) for i in range(5) for c in (0, 1)]
    frame = pandas.DataFrame(cells, columns=["y", "user", "item", "context"])
    groups = {"groups": pandas.factorize(frame.user)[0]}
    expected = ols("y ~ context + C(item)", frame).fit(cov_type="cluster", cov_kwds=groups, use_t=True)
    rows = [RegressionRow(y, user, item, {"context": c, "twin": 2 * c}) for y, user, item, c in cells]
    found = regress("", "", rows).coefficients
    assert found["context"].value == pytest.approx(expected.params["context"])
    assert found["context"].paper_p == pytest.approx(expected.pvalues["context"])
    assert found["twin"].value is None


def test_with_one_user_the_regression_is_clustered_by_item():
    before, after = np.random.default_rng(4).normal(size=(2, 15))
    rows = [
        RegressionRow(y, "ann", str(item), {"context": context})
        for context, ys in enumerate((before, after))
        for item, y in enumerate(ys)
    ]
    found = regress("", "", rows).coefficients["context"]
    low, high = ttest_rel(after, before).confidence_interval()
    assert found.low <= low < high <= found.high
    assert found.paper_p is None


def test_with_no_effect_the_regression_is_seldom_significant_and_the_papers_often_is():
    rng, found = np.random.default_rng(5), []
    for _ in range(200):
        none, arm = simulate(rng, 6, 20, 0.5)
        rows = [
            RegressionRow(float(y), str(user), str(item), {"context": context})
            for user, own in enumerate(arm)
            for context, ys in enumerate((none, own))
            for item, y in enumerate(ys)
        ]
        found.append(regress("", "", rows).coefficients["context"])
    assert 0.01 <= np.mean([each.p < 0.05 for each in found]) <= 0.07
    assert np.mean([each.paper_p < 0.05 for each in found]) > 0.15
