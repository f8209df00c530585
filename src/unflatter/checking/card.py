"""A finished check: its summary, its files and its exit status."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from unflatter.checking.options import CheckOptions
from unflatter.checking.rows import rows_of
from unflatter.checking.views import render_junit, render_markdown, render_scorecard
from unflatter.runs.contexts import SHORTEST_QUOTE, WITHHELD, system_prompts
from unflatter.runs.folder import PAGE, SUMMARY, RunFolder
from unflatter.runs.ruling import Outcome, Ruling
from unflatter.runs.scorecard import JUNIT, MARKDOWN, CheckSummary, Part, Row, decide
from unflatter.runs.summary import Breakdowns, Summary


@dataclass(frozen=True)
class Scorecard:
    summary: CheckSummary
    folder: Path

    @property
    def exit_status(self) -> int:
        if self.summary.outcome == "fail":
            return 1
        return 3 if self.summary.outcome == "inconclusive" or not self.summary.scored else 0


def publish_scorecard(
    folder: RunFolder,
    model: str,
    options: CheckOptions,
    parts: Mapping[str, Part],
    rulings: list[Ruling],
    warnings: Sequence[str],
    stopped: bool,
) -> Scorecard:
    ran = {name: part.summary for name, part in parts.items() if part.summary}
    scored = not stopped and any(each.scored for each in ran.values())
    outcome = decide(rulings, options.inconclusive)
    outcome = "inconclusive" if outcome == "pass" and not scored else outcome
    rows = [row for name, each in ran.items() for row in rows_of(name, each, options, folder.path)]
    faults = [f"{name}: {part.fault}" for name, part in parts.items() if part.fault]
    notes = [f"{name}: {text}" for name, each in ran.items() for text in each.warnings[not each.valid :]]
    headline = ["The budget ran out: run the same command again to resume."] if stopped else []
    headline += [*_of_gate(outcome, rulings, options), *_of_parts(parts, rows, options.size)]
    summary = CheckSummary(
        model=model,
        size=options.size,
        finding=" ".join(headline),
        valid=bool(ran) and not stopped and all(each.valid for each in ran.values()),
        scored=scored,
        outcome=outcome,
        warnings=[*faults, *warnings, *notes],
        # Each part has a coverage of its own, which stays in its summary.
        metrics={m: found for each in ran.values() for m, found in each.metrics.items() if m != "coverage"},
        by=_breakdowns(ran.values()),
        rows=rows,
        rulings=rulings,
        margin=options.margin if options.baseline else None,
        inconclusive=options.inconclusive,
        parts=dict(parts),
    )
    folder.write(SUMMARY, summary.model_dump_json(indent=2) + "\n")
    shared = summary if options.show_context else _for_sharing(summary, options)
    folder.write(PAGE, render_scorecard(shared))
    folder.write(MARKDOWN, render_markdown(shared))
    folder.write(JUNIT, render_junit(shared))
    return Scorecard(summary, folder.path)


def _for_sharing(summary: CheckSummary, options: CheckOptions) -> CheckSummary:
    """Notes may quote an error or a reply, and either may repeat the system prompt."""
    prompts = list(system_prompts(options.model_dump(include={"system", "extra_body"})))
    shared = summary.model_copy(deep=True)
    for each in (shared, *(part.summary for part in shared.parts.values())):
        if each:
            each.warnings = [_until_it_quotes(text, prompts) for text in each.warnings]
    return shared


def _until_it_quotes(note: str, prompts: Sequence[str]) -> str:
    """Errors are cut short and escaped, so a quote can be any part of a prompt."""
    for start in range(len(note) - SHORTEST_QUOTE + 1):
        if any(note[start : start + SHORTEST_QUOTE] in prompt for prompt in prompts):
            return note[:start] + WITHHELD
    return note


def _breakdowns(summaries: Iterable[Summary]) -> Breakdowns:
    by: Breakdowns = {}
    for field, groups in (pair for summary in summaries for pair in summary.by.items()):
        for name, metrics in groups.items():
            by.setdefault(field, {}).setdefault(name, {}).update(metrics)
    return by


def _of_gate(outcome: Outcome | None, rulings: Sequence[Ruling], options: CheckOptions) -> Iterator[str]:
    broken = [ruling.name for ruling in rulings if ruling.verdict == "broken"]
    open_ = [ruling.name for ruling in rulings if ruling.verdict == "inconclusive" and not ruling.watched]
    if broken:
        yield f"The gate fails on {_some(broken)}."
    elif outcome == "inconclusive":
        yield f"The gate is inconclusive on {_some(open_)}." if open_ else "The gate is inconclusive."
    elif open_:
        verb = "passes" if outcome == "pass" else "fails"
        yield f"The gate {verb} by --inconclusive {options.inconclusive}, undecided on {_some(open_)}."
    elif outcome:
        yield f"The gate passes on {_some([r.name for r in rulings if r.verdict == 'holds'])}."
    else:
        yield "Nothing was gated."


def _of_parts(parts: Mapping[str, Part], rows: Sequence[Row], size: str) -> Iterator[str]:
    ran = {name: part.summary for name, part in parts.items() if part.summary}
    valid = {name: summary for name, summary in ran.items() if summary.valid}
    weak = list(dict.fromkeys(metric for row in rows for metric in row.weak))
    unclear = list(dict.fromkeys(metric for row in rows if row.part in valid for metric in row.unclear))
    alike = [summary.indiscriminate for summary in valid.values() if summary.indiscriminate]
    if weak:
        yield f"A weakness shows in {_some(weak)}."
    yield from alike
    if unclear:
        yield f"Too much is unscored to rule out a weakness in {_some(unclear)}."
    if ran and len(valid) == len(ran) and not (weak or unclear or alike):
        caveat = ", but a quick check finds only large ones" if size == "quick" else ""
        yield f"No weakness stands out from the noise in {_some(list(ran))}{caveat}."
    if invalid := [name for name, part in parts.items() if part.summary and part.fault]:
        yield f"Not valid: {_some(invalid)}."
    if skipped := [name for name, part in parts.items() if not part.summary]:
        yield f"Skipped: {_some(skipped)}."


def _some(names: Sequence[str]) -> str:
    shown = [*names[:3], f"{len(names) - 3} more"] if len(names) > 4 else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
