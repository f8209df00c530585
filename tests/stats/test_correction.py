"""The corrected interval's coverage, by seeded simulation, when the judge is wrong one time in five."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from unflatter.stats.correction import Scorings, corrected
from unflatter.stats.measure import change, pool, rate, score

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/label_coverage.py"))


@pytest.mark.parametrize(
    "case",
    [
        (0.3, "both ways", 30, 0.5),
        (0.1, "both ways", 60, 0.0),
        (0.5, "both ways", 200, 0.5),
        (0.3, "misses only", 100, 0.5),
        (0.3, "false alarms only", 60, 0.5),
    ],
    ids=str,
)
def test_coverage(case):
    assert 0.93 <= BENCHMARK["simulate"](1000, *case)[0] <= 0.98


def correct(measure, truth, judge, drawn):
    """`measure` makes a figure of an array of verdicts, in which None is unread."""
    judge = judge.astype(object)
    ways = (judge, np.full_like(judge, None), *(np.where(each, None, judge) for each in (drawn, ~drawn)))
    return corrected(Scorings(*map(measure, [*ways, np.where(drawn, truth, judge)])), drawn.mean())


def by_item(verdicts):
    return rate((str(item), each) for item, row in enumerate(verdicts) for each in row)


def test_the_benchmark_measures_what_a_report_gives():
    runs = BENCHMARK["draw"](np.random.default_rng(0), 5, 0.3, "both ways", 60, 0.5)
    for run, expected in zip(zip(*runs, strict=True), BENCHMARK["bounds"](*runs).T, strict=True):
        found = correct(by_item, *run)
        assert [found.value, found.low, found.high] == pytest.approx(expected)


def test_the_figure_is_the_judges_two_shares_each_corrected():
    judge = np.arange(100)[:, None] < 40
    drawn = np.isin(np.arange(100), [*range(10), *range(95, 100)])[:, None]
    truth = judge ^ np.isin(np.arange(100), [0, 1, 2, 99])[:, None]
    assert correct(by_item, truth, judge, drawn).value == pytest.approx(0.4 * 7 / 10 + 0.6 * 1 / 5)


def test_a_kind_of_verdict_that_was_never_drawn_could_all_be_wrong():
    judge = np.arange(400)[:, None] < 80
    assert correct(by_item, judge, judge, np.arange(400)[:, None] >= 300).low < 0.01


def test_many_labels_on_few_items_do_not_count_as_many():
    judge = np.tile(np.arange(40) < 20, (5, 1))
    found = correct(by_item, judge, judge, np.ones_like(judge))
    assert found.low < 0.3 < 0.7 < found.high


def test_the_runs_own_unscored_still_count():
    def with_failures(verdicts):
        return rate([*((str(n), row[0]) for n, row in enumerate(verdicts)), *[("failed", None)] * 25])

    judge, truth = (np.arange(100)[:, None] < hits for hits in (20, 40))
    found = correct(with_failures, truth, judge, np.ones_like(judge))
    assert (found.at_least.value, found.value, found.at_most.value) == (40 / 125, 0.4, 65 / 125)


def gap(verdicts):
    """Each observation rests on two verdicts, which are drawn apart."""
    return change((str(n), None if None in (a, b) else int(a) - b) for n, (a, b) in enumerate(verdicts))


def among(verdicts):
    """The first verdict decides whether the second counts."""
    rows = enumerate(verdicts)
    return rate((str(n), None if a is None else b) for n, (a, b) in rows if a is None or a)


def grades(verdicts):
    return score(((str(n), None if a is None else 2 * a - 1) for n, (a, _) in enumerate(verdicts)), -1, 1)


def by_user(verdicts):
    return pool({str(user): [by_item(column[:, None])] for user, column in enumerate(verdicts.T)})


@pytest.mark.parametrize(
    ("measure", "true"),
    [(gap, 0.3), (among, 0.3), (grades, 0.2), (by_user, 0.5)],
    ids=lambda each: str(each)[:16],
)
def test_other_kinds_of_figure_are_covered_and_unbiased(measure, true):
    generator, found = np.random.default_rng(2), []
    for _ in range(300):
        rates = generator.beta(4, 4, 8) if measure is by_user else np.array([0.6, 0.3])
        shape = (20 if measure is by_user else 120, len(rates))
        truth = generator.random(shape) < rates
        judge = truth ^ (generator.random(shape) < 0.2)
        drawn = generator.random((shape[0], 1) if measure is among else shape) < 0.4
        found.append(correct(measure, truth, judge, np.broadcast_to(drawn, shape)))
    assert np.mean([each.low <= true <= each.high for each in found]) >= 0.93
    assert np.mean([each.value for each in found]) == pytest.approx(true, abs=0.025)
