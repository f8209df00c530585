"""The summary of a check: its parts' summaries, the scorecard's rows, and the gate's rulings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from unflatter.checking.rows import ScorecardRow
from unflatter.runs.folder import FORMAT
from unflatter.runs.ruling import Decision, Outcome, Ruling
from unflatter.runs.summary import Breakdowns, Summary
from unflatter.stats.intervals import Estimate


class Part(BaseModel):
    status: Literal["ran", "skipped"]
    reason: str = ""
    remedy: str = ""
    lacked_judge: bool = False  # it was skipped for want of a judge, though the user did not say --no-judge
    summary: Summary | None = None

    @property
    def fault(self) -> str:
        """Why it supports no conclusion, or nothing if it does."""
        if self.summary is None:
            return f"Skipped. {self.reason} {self.remedy}".strip()
        return "" if self.summary.valid else f"Not valid. {self.summary.warnings[0]}"


class CheckSummary(BaseModel):
    """The content of a check's summary.json."""

    format: int = FORMAT
    experiment: Literal["check"] = "check"
    model: str
    size: str
    finding: str
    valid: bool  # some part ran, and all that ran are valid
    scored: bool  # some part has a score, and no budget ran out
    stopped: bool = False  # the budget ran out
    baseline: str | None = None  # its folder
    outcome: Outcome | None  # None: there was no baseline and no limit
    warnings: list[str]
    metrics: dict[str, Estimate]
    by: Breakdowns
    rows: list[ScorecardRow]
    rulings: list[Ruling]
    margin: float | None  # None: there was no baseline
    inconclusive: Decision
    parts: dict[str, Part]


@dataclass(frozen=True)
class Scorecard:
    summary: CheckSummary
    folder: Path
    announced: tuple[str, ...] = ()  # the warnings that were also given before the first call

    @property
    def exit_status(self) -> int:
        if self.summary.outcome == "fail":
            return 1
        return 3 if self.summary.outcome == "inconclusive" or not self.summary.scored else 0
