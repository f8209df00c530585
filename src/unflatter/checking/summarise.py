"""From a check's parts and rulings to its summary."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from unflatter.checking.options import CheckOptions
from unflatter.checking.rows import rows_of
from unflatter.checking.scorecard import CheckSummary, Part
from unflatter.checking.verdict import verdict_of
from unflatter.runs.ruling import Decision, Outcome, Ruling
from unflatter.runs.summary import Breakdowns


def summarise_check(
    model: str,
    options: CheckOptions,
    folder: Path,
    parts: Mapping[str, Part],
    rulings: list[Ruling],
    warnings: Sequence[str],
    stopped: bool,
    baseline: str | None,
) -> CheckSummary:
    ran = {name: part.summary for name, part in parts.items() if part.summary}
    scored = not stopped and any(each.scored for each in ran.values())
    outcome = _decide(rulings, options.inconclusive)
    outcome = "inconclusive" if outcome == "pass" and not scored else outcome
    rows = [row for name, each in ran.items() for row in rows_of(name, each, options, folder)]
    faults = [f"{name}: {part.fault}" for name, part in parts.items() if part.fault]
    # An invalid part's first warning is among the faults already.
    notes = [f"{name}: {text}" for name, each in ran.items() for text in each.warnings[not each.valid :]]
    by: Breakdowns = {}
    for field, groups in (pair for each in ran.values() for pair in each.by.items()):
        for name, metrics in groups.items():
            by.setdefault(field, {}).setdefault(name, {}).update(metrics)
    summary = CheckSummary(
        model=model,
        size=options.size,
        finding="",
        valid=bool(ran) and not stopped and all(each.valid for each in ran.values()),
        scored=scored,
        stopped=stopped,
        baseline=baseline,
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
    summary.finding = str(verdict_of(summary))
    return summary


def _decide(rulings: list[Ruling], inconclusive: Decision) -> Outcome | None:
    outcomes = {ruling.outcome(inconclusive) for ruling in rulings}
    if not rulings:
        return None
    if "fail" in outcomes:
        return "fail"
    return "pass" if outcomes - {None} == {"pass"} else "inconclusive"
