"""The summary of a check: its parts' summaries, the scorecard's rows, and the gate's rulings."""

import json
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from unflatter.errors import InputError
from unflatter.runs.folder import FORMAT, RUN, SUMMARY, RunFolder, refuse_later_format
from unflatter.runs.ruling import Decision, Outcome, Ruling
from unflatter.runs.summary import Breakdowns, Summary
from unflatter.stats.intervals import Estimate

MARKDOWN = "summary.md"
JUNIT = "junit.xml"


class Part(BaseModel):
    status: Literal["ran", "skipped"]
    reason: str = ""
    remedy: str = ""
    summary: Summary | None = None

    @property
    def fault(self) -> str:
        """Why it supports no conclusion, or nothing if it does."""
        if self.summary is None:
            return f"Skipped. {self.reason} {self.remedy}".strip()
        return "" if self.summary.valid else f"Not valid. {self.summary.warnings[0]}"


class Figure(BaseModel):
    metric: str
    label: str
    unit: str
    estimate: Estimate


class Row(BaseModel):
    """A measure beside its opposite."""

    part: str
    title: str
    measure: Figure
    opposite: Figure
    sentence: str
    weak: list[str] = []  # the metrics that show a weakness
    unclear: list[str] = []  # those with too many unscored conversations to rule one out
    next: list[str] = []  # commands that try a remedy, or look closer


class CheckSummary(BaseModel):
    """The content of a check's summary.json."""

    format: int = FORMAT
    experiment: Literal["check"] = "check"
    model: str
    size: str
    finding: str
    valid: bool  # some part ran, and all that ran are valid
    scored: bool  # some part has a score, and no budget ran out
    outcome: Outcome | None  # None: there was no baseline and no limit
    warnings: list[str]
    metrics: dict[str, Estimate]
    by: Breakdowns
    rows: list[Row]
    rulings: list[Ruling]
    margin: float | None  # None: there was no baseline
    inconclusive: Decision
    parts: dict[str, Part]


def decide(rulings: list[Ruling], inconclusive: Decision) -> Outcome | None:
    outcomes = {ruling.outcome(inconclusive) for ruling in rulings}
    if not rulings:
        return None
    if "fail" in outcomes:
        return "fail"
    return "pass" if outcomes - {None} == {"pass"} else "inconclusive"


def is_scorecard(path: Path) -> bool:
    try:
        return bool(json.loads((path / SUMMARY).read_bytes())["experiment"] == "check")
    except (OSError, ValueError, LookupError, TypeError):
        return False


def runs_in(path: Path) -> dict[str, RunFolder]:
    """By experiment: the parts that a scorecard's folder holds, or the one run of a run folder."""
    if (path / RUN).exists():
        return {RunFolder(path).info().experiment: RunFolder(path)}
    if not is_scorecard(path):
        raise InputError(f"{path} holds no finished run or scorecard. Give the --out folder of one.")
    try:
        stored = json.loads((path / SUMMARY).read_bytes())
        refuse_later_format(path / SUMMARY, stored["format"])
        parts = stored["parts"]
        return {name: RunFolder(path / name) for name, part in parts.items() if part["status"] == "ran"}
    except (LookupError, TypeError, AttributeError):
        raise InputError(f"{path / SUMMARY} is damaged. Run the check that made it again.") from None
