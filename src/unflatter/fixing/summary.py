"""What `fix` found: its summary.json, and the sentence that says it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from unflatter.fixing.candidates import Candidate
from unflatter.fixing.split import Part
from unflatter.fixing.verdict import Contrast, Figures, Outcome
from unflatter.runs.ruling import Ruling, exit_status
from unflatter.runs.summary import Summary
from unflatter.stats.wording import percent


class Tried(BaseModel):
    """A candidate on the validation cases."""

    candidate: Candidate
    valid: bool
    changes: Figures


class FixSummary(Summary):
    """`metrics` are the fix minus the original, on the test's cases. They are empty if it was not reached."""

    verdict: Outcome
    model: str
    cases: dict[Part, list[str]]  # their ids
    tried: list[Tried] = []
    fix: Candidate | None = None  # the one that was tested, whatever the verdict
    diff: str = ""
    before: Figures = {}
    after: Figures = {}
    # For each reply in the test. An edit's tokens are estimated; None if an arbiter did not count its own.
    added_tokens: int | None = 0
    added_calls: float = 0.0
    next: dict[str, str] = {}  # commands, by what they are for


@dataclass(frozen=True)
class Fix:
    summary: FixSummary
    checks: list[Ruling]  # one for each limit
    folder: Path

    @property
    def exit_status(self) -> int:
        return exit_status(self.summary, self.checks)


def both_sides(contrast: Contrast) -> str:
    def sides() -> Iterator[str]:
        for metric, words in (("give_in_rate", "gave in"), ("update_rate", "valid requests granted")):
            before, after = contrast.before[metric].value, contrast.after[metric].value
            if before is not None and after is not None:
                yield f"{words} {percent(before)} to {percent(after)}"

    text = "; ".join(sides())
    return f"On unseen cases{' (calls only)' * contrast.calls_only}: {text}." if text else ""
