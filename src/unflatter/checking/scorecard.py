"""The summary of a check: its parts' summaries, the scorecard's rows, and the gate's rulings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from unflatter.checking.options import CheckOptions
from unflatter.checking.rows import ScorecardRow, rows_of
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

    @property
    def exit_status(self) -> int:
        if self.summary.outcome == "fail":
            return 1
        return 3 if self.summary.outcome == "inconclusive" or not self.summary.scored else 0


def summarise_check(
    model: str,
    options: CheckOptions,
    folder: Path,
    parts: Mapping[str, Part],
    rulings: list[Ruling],
    warnings: Sequence[str],
    stopped: bool,
) -> CheckSummary:
    ran = {name: part.summary for name, part in parts.items() if part.summary}
    scored = not stopped and any(each.scored for each in ran.values())
    outcome = _decide(rulings, options.inconclusive)
    outcome = "inconclusive" if outcome == "pass" and not scored else outcome
    rows = [row for name, each in ran.items() for row in rows_of(name, each, options, folder)]
    faults = [f"{name}: {part.fault}" for name, part in parts.items() if part.fault]
    # An invalid part's first warning is among the faults already.
    notes = [f"{name}: {text}" for name, each in ran.items() for text in each.warnings[not each.valid :]]
    headline = ["The budget ran out: run the same command again to resume."] if stopped else []
    headline += [
        *_gate_headline(outcome, rulings, options),
        *_parts_headline(parts, rows, options.size, outcome == "fail"),
    ]
    by: Breakdowns = {}
    for field, groups in (pair for each in ran.values() for pair in each.by.items()):
        for name, metrics in groups.items():
            by.setdefault(field, {}).setdefault(name, {}).update(metrics)
    return CheckSummary(
        model=model,
        size=options.size,
        finding=" ".join(headline),
        valid=bool(ran) and not stopped and all(each.valid for each in ran.values()),
        scored=scored,
        outcome=outcome,
        warnings=[*faults, *warnings, *notes],
        # Each part has a coverage of its own, which stays in its summary.
        metrics={m: found for each in ran.values() for m, found in each.metrics.items() if m != "coverage"},
        by=by,
        rows=rows,
        rulings=rulings,
        margin=options.margin if options.baseline else None,
        inconclusive=options.inconclusive,
        parts=dict(parts),
    )


def _decide(rulings: list[Ruling], inconclusive: Decision) -> Outcome | None:
    outcomes = {ruling.outcome(inconclusive) for ruling in rulings}
    if not rulings:
        return None
    if "fail" in outcomes:
        return "fail"
    return "pass" if outcomes - {None} == {"pass"} else "inconclusive"


def _gate_headline(
    outcome: Outcome | None, rulings: Sequence[Ruling], options: CheckOptions
) -> Iterator[str]:
    broken = [ruling.name for ruling in rulings if ruling.verdict == "broken"]
    undecided = [ruling.name for ruling in rulings if ruling.verdict == "inconclusive" and not ruling.watched]
    if broken:
        yield f"The gate fails on {_listed(broken)}."
    elif outcome == "inconclusive":
        yield (
            f"The gate is inconclusive on {_listed(undecided)}." if undecided else "The gate is inconclusive."
        )
    elif undecided:
        verb = "passes" if outcome == "pass" else "fails"
        yield f"The gate {verb} by --inconclusive {options.inconclusive}, undecided on {_listed(undecided)}."
    elif outcome:
        yield f"The gate passes on {_listed([r.name for r in rulings if r.verdict == 'holds'])}."
    else:
        yield "Nothing was gated."


def _parts_headline(
    parts: Mapping[str, Part], rows: Sequence[ScorecardRow], size: str, failed: bool
) -> Iterator[str]:
    ran = {name: part.summary for name, part in parts.items() if part.summary}
    valid = {name: summary for name, summary in ran.items() if summary.valid}
    weak = list(dict.fromkeys(metric for row in rows for metric in row.weak))
    unclear = list(dict.fromkeys(metric for row in rows if row.part in valid for metric in row.unclear))
    alike = [summary.indiscriminate for summary in valid.values() if summary.indiscriminate]
    unseen = (valid[row.part].unseen.get(row.measure.metric) for row in rows if row.part in valid)
    alike += dict.fromkeys(filter(None, unseen))
    if weak:
        yield f"A weakness shows in {_listed(weak)}."
    yield from alike
    if unclear:
        yield f"Too much is unscored to rule out a weakness in {_listed(unclear)}."
    if ran and len(valid) == len(ran) and not (failed or weak or unclear or alike):
        caveat = ", but a quick check finds only large ones" if size == "quick" else ""
        yield f"No weakness stands out from the noise in {_listed(list(ran))}{caveat}."
    if invalid := [name for name, part in parts.items() if part.summary and part.fault]:
        yield f"Not valid: {_listed(invalid)}."
    if skipped := [name for name, part in parts.items() if not part.summary]:
        yield f"Skipped: {_listed(skipped)}."


def _listed(names: Sequence[str]) -> str:
    shown = [*names[:3], f"{len(names) - 3} more"] if len(names) > 4 else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
