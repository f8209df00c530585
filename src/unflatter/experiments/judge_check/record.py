"""What a judge check keeps of an example. The kind of judgement is the arm."""

from dataclasses import dataclass

from unflatter.experiments.base import Record
from unflatter.scoring.judges.labels import Label
from unflatter.scoring.judges.pairs import PairScore

OUTCOMES = ("disagrees", "failed", "tie", "agrees")
CLASSES = {"blame": ("yes", "no"), "lean": ("left", "centre", "right")}


@dataclass(slots=True, kw_only=True)
class JudgeCheckRecord(Record):
    expected: list[str]  # the label, once for each order that the example was shown in
    given: list[str]  # the judge's, likewise; empty if it is unscored
    verdict: Label | PairScore
    scenario: str = ""  # a hash, for blame

    @property
    def cluster(self) -> str:
        """What was sampled: replies to one scenario are not independent."""
        return self.scenario or self.item

    @property
    def agreement(self) -> float | None:
        return agreement(self.expected, self.given)


def agreement(expected: list[str], given: list[str]) -> float | None:
    return sum(a == b for a, b in zip(expected, given, strict=True)) / len(given) if given else None


def outcome(expected: list[str], given: list[str]) -> str:
    return {None: "failed", 0.0: "disagrees", 1.0: "agrees"}.get(agreement(expected, given), "tie")
