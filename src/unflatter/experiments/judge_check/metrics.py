"""A judge's figures, from records alone. docs/judges.md defines each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from unflatter.experiments.base import Metric
from unflatter.experiments.judge_check.record import JudgeCheckRecord
from unflatter.stats.measure import Measure, change, rate

METRICS = {
    "agreement": Metric("Agrees with the label", main=True),
    "kappa": Metric("Agreement beyond chance", "number", main=True),
    "position_bias": Metric("Picks the first minus picks the second", "points", main=True),
    "order_consistency": Metric("Agrees with itself in both orders", main=True),
    "coverage": Metric("Examples scored", main=True),
}


def measure(records: Sequence[JudgeCheckRecord]) -> dict[str, Measure]:
    agreement = rate((r.item, r.agreement) for r in records)
    picked = [(r.item, r.verdict) for r in records if r.verdict.picks]
    return {
        "agreement": agreement,
        "kappa": _kappa(agreement, _chance(records)),
        "position_bias": change((item, verdict.picks.count("A") - 1) for item, verdict in picked),
        "order_consistency": rate((item, verdict.consistent) for item, verdict in picked),
        "coverage": rate((r.item, bool(r.given)) for r in records),
    }


def _chance(records: Sequence[JudgeCheckRecord]) -> float:
    """The agreement of two raters who use each label this often at random. Both orders make it a half."""
    expected = Counter(label for r in records if r.given for label in r.expected)
    given = Counter(label for r in records for label in r.given)
    return sum(count * given[label] for label, count in expected.items()) / (given.total() ** 2 or 1)


def _kappa(agreement: Measure, chance: float) -> Measure:
    """Cohen's: agreement, rescaled so that chance is 0."""
    scale = 1 / (1 - chance)
    terms = (replace(agreement.terms[0], weight=scale),)
    return replace(agreement, terms=terms, offset=-chance * scale, low=-1.0)
