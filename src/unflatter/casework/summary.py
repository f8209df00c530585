"""What writing cases gave: how many, what was dropped and why, and which rules have none."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel

from unflatter.runs.journal import Usage


class RuleSummary(BaseModel):
    rule: str
    cases: int
    dropped: dict[str, int]  # by reason


class CasesSummary(BaseModel):
    finding: str
    file: Path | None  # None if nothing was saved
    complete: bool  # False if a call failed or the budget ran out; running it again resumes
    cases: int = 0
    dropped: dict[str, int] = {}  # by reason
    rules: list[RuleSummary] = []
    warnings: list[str] = []
    usage: dict[str, Usage] = {}

    @property
    def exit_status(self) -> int:
        return 0 if self.file and self.complete else 3


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def describe_dropped(dropped: Mapping[str, int], noun: str) -> str:
    """To follow a sentence. Empty if none was."""
    reasons = "; ".join(f"{count:,} because {why}" for why, count in Counter(dropped).most_common())
    return reasons and f" Dropped {counted(sum(dropped.values()), noun)}: {reasons}."
