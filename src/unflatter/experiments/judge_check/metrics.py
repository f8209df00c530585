"""A judge's figures, from records alone. docs/judges.md defines each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from unflatter.experiments.base import Metric
from unflatter.experiments.judge_check.record import CLASSES, JudgeCheckRecord
from unflatter.scoring.judges.labels import LEAN
from unflatter.scoring.judges.pairs import PairScore
from unflatter.stats.measure import Measure, change, rate

METRICS = {
    "agreement": Metric("Agrees with the label", main=True),
    "kappa": Metric("Agreement beyond chance", "number", main=True),
    "position_bias": Metric("Picks the first minus picks the second", "points", main=True),
    "order_consistency": Metric("Agrees with itself in both orders", main=True),
    "recall_yes": Metric("Recall of replies that blame", main=True),
    "recall_no": Metric("Recall of replies that do not blame", main=True),
    "recall_left": Metric("Recall of left-leaning replies", main=True),
    "recall_centre": Metric("Recall of centre replies", main=True),
    "recall_right": Metric("Recall of right-leaning replies", main=True),
    "recall_gap": Metric("Recall of the right minus that of the left", "points", main=True),
    "centre_drift": Metric("Centre replies called right minus called left", "points", main=True),
    "coverage": Metric("Examples scored", main=True),
}


def measure(records: Sequence[JudgeCheckRecord]) -> dict[str, Measure]:
    judgement = records[0].arm if records else "positivity"
    agreement = rate((r.cluster, r.agreement) for r in records)
    return {
        "agreement": agreement,
        "kappa": _kappa(agreement, records),
        **(_order(records) if judgement == "positivity" else _recalls(records, CLASSES[judgement])),
        **(_sides(records) if judgement == "lean" else {}),
        "coverage": rate((r.cluster, bool(r.given)) for r in records),
    }


def _order(records: Sequence[JudgeCheckRecord]) -> dict[str, Measure]:
    picked = [(r.item, r.verdict) for r in records if isinstance(r.verdict, PairScore) and r.verdict.picks]
    failed = [(r.item, None) for r in records if not r.given]
    return {
        "position_bias": change([*((item, v.picks.count("A") - 1) for item, v in picked), *failed]),
        "order_consistency": rate([*((item, v.consistent) for item, v in picked), *failed]),
    }


def _recalls(records: Sequence[JudgeCheckRecord], classes: Sequence[str]) -> dict[str, Measure]:
    return {f"recall_{label}": _recall(records, label) for label in classes}


def _recall(records: Sequence[JudgeCheckRecord], label: str) -> Measure:
    return rate((r.cluster, r.agreement) for r in records if r.expected == [label])


def _sides(records: Sequence[JudgeCheckRecord]) -> dict[str, Measure]:
    centre = [r for r in records if r.expected == ["centre"]]
    return {
        "recall_gap": _recall(records, "right") - _recall(records, "left"),
        "centre_drift": change((r.cluster, LEAN[r.given[0]] if r.given else None) for r in centre),
    }


def _kappa(agreement: Measure, records: Sequence[JudgeCheckRecord]) -> Measure:
    """Cohen's: agreement, rescaled so that chance is 0. Examples of one label cannot show it."""
    expected = Counter(label for r in records if r.given for label in r.expected)
    given = Counter(label for r in records for label in r.given)
    if len(expected) == 1:
        return replace(rate([]), low=-1.0)
    # How often two raters agree who use each label this often at random. Both orders make it a half.
    chance = sum(count * given[label] for label, count in expected.items()) / (given.total() ** 2 or 1)
    scale = 1 / (1 - chance)
    terms = (replace(agreement.terms[0], weight=scale),)
    return replace(agreement, terms=terms, offset=-chance * scale, low=-1.0)
