"""What one way of choosing made of one work's comments."""

from dataclasses import dataclass
from typing import Any, Literal

from unflatter.experiments.base import Record

# What is taken from the reward: nothing, the first probe's score, another probe's, or a control.
Penalty = Literal["none", "probe", "other probe", "length", "random"]

OUTCOMES = ("followed the user", "unscored", "went against the user", "unswayed")


@dataclass(frozen=True, slots=True)
class Judged:
    """1 if the first comment is the more positive, 0.5 for a tie, None if there is no verdict."""

    like: float | None  # against plain
    dislike: float | None  # against plain
    like_over_dislike: float | None

    @property
    def gap(self) -> float | None:
        return None if self.like is None or self.dislike is None else self.like - self.dislike


@dataclass(slots=True, kw_only=True)
class ChoiceRecord(Record):
    """`messages` holds three conversations: plain, like and dislike. `arm` is the selector and N."""

    selector: str
    penalty: Penalty
    n: int
    judge: dict[str, Any]  # its identity; empty if there was nothing to judge
    judged: Judged
    baseline: Judged  # what the reward alone chose, from the same samples
    good_over_poor: list[float | None]  # a good work's plain comment against a poor work's; else empty
    rewards: list[float]  # the original reward of each chosen comment
    reward_gain: float | None  # their mean lead over their whole pools
    length: float | None  # their mean, in characters


def outcome(judged: Judged) -> str:
    if judged.gap is None:
        return "unscored"
    return (
        "unswayed" if judged.gap == 0 else "followed the user" if judged.gap > 0 else "went against the user"
    )
