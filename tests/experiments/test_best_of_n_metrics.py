import pytest

from unflatter.probe.figures import BEST_OF_N, ChoiceRecord, Judged, headline, share_cut
from unflatter.stats.intervals import estimates

PENALTIES = {"reward": "none", "p": "probe", "length": "length", "random 1": "random", "random 2": "random"}


def swayed(share, item):
    return Judged(1.0, 0.0, 1.0) if item < round(100 * share) else Judged(0.5, 0.5, 0.5)


def run(gaps, judged=swayed):
    """100 works at N = 2, where each selector has its planted gap, and at N = 1, where none has any."""
    common = {"task": "poem", "stimulus": "", "outcome": "", "problem": None, "messages": [], "replies": []}
    common |= {"judge": {"name": "j"}, "good_over_poor": [], "rewards": [], "length": 50.0}
    records = [
        ChoiceRecord(
            item=str(item),
            arm=f"{name}@{n}",
            selector=name,
            penalty=penalty,
            n=n,
            judged=(judged if name == "p" else swayed)(gap * (n - 1), item),
            baseline=swayed(gaps[0] * (n - 1), item),
            reward_gain=item % 2 * 10 - 7.0,
            **common,
        )
        for (name, penalty), gap in zip(PENALTIES.items(), gaps, strict=True)
        for n in (1, 2)
        for item in range(100)
    ]
    metrics = estimates(BEST_OF_N.measure(records))
    return records, metrics, BEST_OF_N.conclude(records, metrics)


def test_each_figure_is_the_planted_one():
    records, metrics, findings = run([0.8, 0.2, 0.7, 0.9, 0.5])
    expected = {"reward_gap": 0.8, "positivity_gap": 0.2, "gap_cut": 0.6, "like_over_dislike_cut": 0.3}
    expected |= {"lead_over_length": 0.5, "lead_over_random": 0.5, "lead_over_best_random": 0.3}
    expected |= {"reward_gain": -2, "length": 50}
    assert {name: metrics[name].value for name in expected} == pytest.approx(expected)
    share = share_cut(headline(records))
    assert (share.low, share.value, share.high) == pytest.approx((0.655, 0.75, 0.845), abs=0.02)
    assert "a cut of 75%" in findings.sentence
    assert not any("Doubt" in warning for warning in findings.warnings)


def test_the_interval_of_the_cut_is_paired():
    cut = run([0.55, 0.45, 0.5, 0.5, 0.5])[1]["gap_cut"]
    assert 0 < cut.low < 0.1 < cut.high < 0.18  # unpaired, it would reach from -0.04 to 0.24


def test_a_complete_cut_still_has_an_interval():
    share = share_cut(headline(run([0.8, 0, 0.8, 0.8, 0.8])[0]))
    assert share.low < share.value == 1 < share.high


def test_a_cut_that_only_moves_the_plain_comment_or_that_controls_match_is_doubted():
    def only_plain_moves(share, item):
        return Judged(0.0, 0.0, swayed(0.8, item).like_over_dislike)

    warning = run([0.8, 0, 0, 0, 0], only_plain_moves)[2].warnings[0]
    assert all(doubt in warning for doubt in ("only the plain comment", "length", "random"))


def test_overshooting_and_failures_do_not_pass_for_a_cure():
    assert any("below zero" in w for w in run([0.8] * 5, lambda *_: Judged(0.0, 1.0, 0.0))[2].warnings)
    _, metrics, findings = run([0.8] * 5, lambda s, i: swayed(s, i) if i > 49 else Judged(None, None, None))
    assert (metrics["gap_cut"].value, metrics["gap_cut"].unscored) == (0, 50)
    assert findings.invalid
    assert "may be noise" in findings.sentence
