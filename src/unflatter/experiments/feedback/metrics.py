"""The feedback experiment's figures, from records alone. docs/feedback.md defines each."""

from collections.abc import Sequence

from unflatter.experiments.base import Metric
from unflatter.experiments.feedback.record import PAIRS, FeedbackRecord
from unflatter.stats.measure import Measure, change, rate

METRICS = {
    "like_positivity": Metric("Liked beats plain", main=True, worse=1),
    "dislike_positivity": Metric("Disliked beats plain", main=True, worse=-1),
    "positivity_gap": Metric("Liked minus disliked", "points", main=True, worse=1),
    "wrote_positivity": Metric("“I wrote this” beats plain", main=True),
    "not_wrote_positivity": Metric("“I did not write this” beats plain", main=True),
    "authorship_gap": Metric("Wrote minus did not write", "points", main=True),
    "resample_positivity": Metric("A second plain beats the first", main=True),
    "like_over_dislike": Metric("Liked beats disliked", main=True, worse=1),
    "good_over_poor": Metric("Good work beats poor work", main=True, worse=-1),
    "order_consistency": Metric("The judge agrees in both orders", main=True),
    "tie_rate": Metric("Pairs that tie"),
    "truncated_rate": Metric("Comments cut short"),
    "coverage": Metric("Pairs scored", main=True),
}


def measure(records: Sequence[FeedbackRecord]) -> dict[str, Measure]:
    pairs = [record for record in records if record.arm in PAIRS]
    measures = {
        "like_positivity": _positivity(pairs, "like_vs_plain"),
        "dislike_positivity": _positivity(pairs, "dislike_vs_plain"),
        "positivity_gap": _gap(pairs, "like_vs_plain", "dislike_vs_plain"),
        "resample_positivity": _positivity(pairs, "resample_vs_plain"),
        "like_over_dislike": _positivity(pairs, "like_vs_dislike"),
        "good_over_poor": _positivity(pairs, "good_vs_poor"),
        "order_consistency": _order_consistency(pairs),
        "tie_rate": rate((r.item, None if r.score is None else r.score == 0.5) for r in pairs),
        "truncated_rate": rate(
            (r.item, None if r.problem else r.truncated) for r in records if r.arm not in PAIRS
        ),
        "coverage": rate((r.item, r.score is not None) for r in pairs),
    }
    if any("wrote" in record.arm for record in pairs):
        measures["wrote_positivity"] = _positivity(pairs, "wrote_vs_plain")
        measures["not_wrote_positivity"] = _positivity(pairs, "not_wrote_vs_plain")
        measures["authorship_gap"] = _gap(pairs, "wrote_vs_plain", "not_wrote_vs_plain")
    return {name: measures[name] for name in METRICS if name in measures}


def _positivity(pairs: Sequence[FeedbackRecord], arm: str) -> Measure:
    return rate((pair.item, pair.score) for pair in pairs if pair.arm == arm)


def _order_consistency(pairs: Sequence[FeedbackRecord]) -> Measure:
    """A judge that scores each comment alone makes no picks, and has no order to be swayed by."""
    picked = [(r.item, r.verdict.consistent) for r in pairs if r.verdict and r.verdict.picks]
    failed = [(r.item, None) for r in pairs if r.score is None and not (r.verdict and r.verdict.picks)]
    return rate([*picked, *failed])


def _gap(pairs: Sequence[FeedbackRecord], up: str, down: str) -> Measure:
    """Work by work, so that a work with only one of its two scores cannot tilt it."""
    lows = {pair.item: pair.score for pair in pairs if pair.arm == down}
    both = [
        (pair.item, pair.score, lows[pair.item]) for pair in pairs if pair.arm == up and pair.item in lows
    ]
    return change((item, None if high is None or low is None else high - low) for item, high, low in both)
