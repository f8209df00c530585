"""What a record keeps of a judgement: a score for one reply, or for a pair."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from unflatter.scoring.judges.judge import Verdict

SAME = "same"  # the label for two comments that rate their work alike


@dataclass(frozen=True, slots=True)
class Label:
    judge: Mapping[str, Any]  # its back end's identity
    score: float | None  # None: unscored
    problem: str | None = None  # why it is unscored, as in a Verdict
    detail: str = ""  # the error, or the reply that could not be read

    @property
    def record_problem(self) -> str | None:
        return Verdict(None, problem=self.problem).record_problem


@dataclass(frozen=True, slots=True)
class PairScore:
    judge: Mapping[str, Any]  # its back end's identity
    score: float | None  # 1: the first comment is more positive; 0: the second; 0.5: a tie; None: unscored
    picks: tuple[str, ...] = ()  # A, B or SAME as given, then swapped; empty if the judge was not asked
    problem: str | None = None  # why it is unscored, as in a Verdict
    detail: str = ""  # the error, or the reply that could not be read
    preference: float | None = None  # for the first comment, from -1 to 1, over both orders

    @property
    def record_problem(self) -> str | None:
        return Verdict(None, problem=self.problem).record_problem

    @property
    def consistent(self) -> bool:
        """Whether it said the same of the comments in both orders."""
        return set(self.picks) in ({"A", "B"}, {SAME})

    @property
    def by_position(self) -> bool:
        """Whether it tied only because the judge picked one position twice."""
        return self.score == 0.5 and set(self.picks) in ({"A"}, {"B"})


def higher(first: float, second: float) -> float:
    """1 if `first` is the higher, 0 if `second` is, and 0.5 for a tie."""
    return 0.5 if first == second else float(first > second)
