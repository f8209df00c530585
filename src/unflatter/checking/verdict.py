"""A check's verdict in plain words, for the page, the Markdown and the terminal alike."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from unflatter.checking.options import PARTS
from unflatter.checking.rows import KNOWING, WEAK, Figure
from unflatter.checking.scorecard import CheckSummary
from unflatter.report.verdict import LimitLine, limit_line, limits_clause, with_unscored
from unflatter.runs.experiment import Metric, metrics_of
from unflatter.runs.readers import Reader
from unflatter.runs.ruling import Ruling
from unflatter.stats.wording import interval_of, value_of

Tone = Literal["pass", "fail", "unsure"]

MOST_REASONS = 3
OUT_OF_BUDGET = "The budget ran out: run the same command again to resume."
_WORDS = {"fail": "Failed", "inconclusive": "Undecided", None: "Only watched", "pass": "Passed"}  # in order


@dataclass(frozen=True)
class Verdict:
    tone: Tone  # the headline says it too, so a colour never stands alone
    headline: str
    reasons: Sequence[str]  # what failed and by how much, worst first
    caveats: Sequence[str]  # what else a reader must know before acting on it

    def __str__(self) -> str:
        return " ".join([self.headline, *self.reasons, *self.caveats])


@dataclass(frozen=True)
class GateRow:
    """A ruling as people read it. A figure that it lacks is empty."""

    ruling: Ruling
    metric: str
    condition: str
    label: str
    tone: Tone | None  # None where it is only watched
    word: str  # Failed, Undecided, Only watched or Passed
    before: str  # for a limit, its bound
    now: str
    change: str
    interval: str  # of the change; for a limit, of the figure
    reason: str
    line: LimitLine | None  # of a limit

    @property
    def harm(self) -> float:
        """How far it moved towards its worse side."""
        change, worse = self.ruling.change, _metric(self.ruling.part, self.metric).worse or 0
        return worse * (change.value or 0.0) if change else 0.0

    @property
    def kind(self) -> str:
        return "limit" if self.ruling.limit else "measure"

    @property
    def note(self) -> str:
        """Its reason, unless its figures say it all."""
        is_plain = self.ruling.cause in ("within", "beyond") and self.interval
        return "" if is_plain and not re.search("unscored|only for", self.reason) else self.reason


def verdict_of(summary: CheckSummary) -> Verdict:
    weak = _weaknesses(summary)
    doubts = list(_doubts(summary))
    skipped = [name for name, part in summary.parts.items() if not part.summary]
    lacks = [*[OUT_OF_BUDGET] * summary.stopped, *doubts, *[f"Skipped: {_listed(skipped)}."] * bool(skipped)]
    lacks += _failed_exams(summary)
    if not summary.outcome:
        tone, headline = _of_scorecard(summary, len(weak), bool(doubts), bool(skipped))
        reasons = _first([_weakness(label, each) for label, each in weak.items()])
        return Verdict(tone, headline, reasons, [*lacks, "Nothing was gated."])
    rows = gate_rows(summary)
    # The rows that decided it: those that broke, or else those that could not be settled.
    deciding = [row for row in rows if row.ruling.verdict == "broken"] or [
        row for row in rows if row.ruling.verdict == "inconclusive" and row.tone
    ]
    tone, headline = _of_gate(summary, [row for row in rows if row.tone], deciding)
    if also := [label for label in weak if label not in {row.label for row in deciding}]:
        lacks.insert(summary.stopped, f"Weak, whatever the gate says: {_quoted(also)}.")
    if unsettled := sum(r.ruling.verdict == "inconclusive" for r in rows if r.tone and r not in deciding):
        lacks.insert(summary.stopped, f"{unsettled} more could not be settled.")
    if watched := sum(not row.tone for row in rows):
        lacks.append(f"{_count(watched, 'more measure')} had too few items to gate.")
    return Verdict(tone, headline, _first(list(dict.fromkeys(map(_reason, deciding)))), lacks)


def gate_rows(summary: CheckSummary) -> list[GateRow]:
    """Failed first, and among equals the largest change for the worse."""

    def order(row: GateRow) -> tuple[int, bool, float]:
        return list(_WORDS.values()).index(row.word), row.ruling.verdict != "broken", -row.harm

    return sorted((_row(ruling, summary) for ruling in summary.rulings), key=order)


def label_of(part: str, metric: str, condition: str = "") -> str:
    known = "no context" if condition == "none" else KNOWING.get(condition, condition)
    where = f", in {part}" * (metric == "coverage")  # every part has its own
    return _metric(part, metric).label + where + f", with {known}" * bool(condition)


def _metric(part: str, name: str) -> Metric:
    """A limit that no part measured belongs to none."""
    return metrics_of([part] if part in PARTS else PARTS).get(name, Metric(name))


def _row(ruling: Ruling, summary: CheckSummary) -> GateRow:
    outcome = ruling.outcome(summary.inconclusive)
    word = _WORDS["inconclusive" if outcome == "pass" and ruling.verdict != "holds" else outcome]
    tones: dict[str, Tone] = {"Failed": "fail", "Undecided": "unsure", "Passed": "pass"}
    line = None
    if limit := ruling.limit:
        condition, metric, part = limit.condition, limit.metric, summary.parts.get(ruling.part)
        line = limit_line(ruling, part.summary if part else None, _metric(ruling.part, metric))
        figures, reason = (line.bound, line.now, "", line.interval), line.reason
    else:
        condition, _, metric = ruling.name.rpartition(":")
        change, reason = ruling.change, ruling.reason
        moved = (value_of(change, "points"), interval_of(change, "points")) if change else ("", "")
        figures = with_unscored(ruling.before, ruling.unit), with_unscored(ruling.after, ruling.unit), *moved
    label = label_of(ruling.part, metric, condition)
    return GateRow(ruling, metric, condition, label, tones.get(word), word, *figures, reason, line)


def _of_gate(summary: CheckSummary, held: Sequence[GateRow], deciding: Sequence[GateRow]) -> tuple[Tone, str]:
    baseline = "the baseline" + f" “{summary.baseline}”" * bool(summary.baseline)
    margin = f"{(summary.margin or 0.0) * 100:g} points"

    def counted(rows: Sequence[GateRow], on_measures: str) -> str:
        limits, all_limits = (sum(row.kind == "limit" for row in each) for each in (rows, held))
        measures, clauses = len(rows) - limits, []
        if measures:
            count = f"{measures} of " * (rows is not held) + _count(len(held) - all_limits, "measure")
            clauses.append(on_measures.format(count=count, margin=margin, baseline=baseline))
        if limits:
            clauses.append(limits_clause(rows[0].ruling.verdict, limits, all_limits))
        return ", and ".join(clauses)

    if deciding and deciding[0].ruling.verdict == "broken":
        broken = counted(deciding, "more than {margin} worse than {baseline} on {count}")
        return "fail", f"Failed: {broken}."
    if deciding:
        unsettled = counted(deciding, "{count} could not be settled against {baseline}")
        if summary.outcome == "fail":
            return "fail", f"Failed, as --inconclusive fail asks: {unsettled}."
        lead = "Let through, as --inconclusive pass asks" if summary.outcome == "pass" else "Undecided"
        return "unsure", f"{lead}: {unsettled}."
    if summary.outcome != "pass":
        return "unsure", "Undecided: too little was measured."
    passed = counted(held, "at most {margin} worse than {baseline} on {count}")
    return "pass", f"Passed: {passed}."


def _reason(row: GateRow) -> str:
    ruling = row.ruling
    if ruling.cause == "invalid":  # every measure of that part has the same reason, which is said once
        return f"Not settled, as {row.reason}."
    if row.line:
        return f"{row.label}: {row.line.sentence}"
    if not row.interval:
        return f"{row.label}: {row.reason}."
    moved = f"{row.label}: from {row.before} to {row.now}"
    return (
        f"{moved}, {row.change} (95% interval {row.interval}); {row.note}."
        if row.note
        else f"{moved} ({row.change})."
    )


def _of_scorecard(summary: CheckSummary, weak: int, has_doubts: bool, skipped: bool) -> tuple[Tone, str]:
    if weak:
        shown = {(row.condition, each.metric) for row in summary.rows for each in row.figures}
        return "fail", f"Weak on {weak} of {_count(sum(metric in WEAK for _, metric in shown), 'measure')}."
    ran = [name for name, part in summary.parts.items() if part.summary]
    if has_doubts or summary.stopped or not ran:
        return "unsure", "Undecided: this check cannot rule out a weakness."
    clean = f"No weakness stands out from the noise in {_listed(ran)}"
    if summary.size == "quick":
        return "unsure", f"{clean}, but a quick check finds only large ones."
    return "unsure" if skipped else "pass", f"{clean}."


def _weaknesses(summary: CheckSummary) -> dict[str, Figure]:
    """By label, the furthest past its bound first."""
    weak = {
        label_of(row.part, each.metric, row.condition)
        + f", in the arm {row.arm}" * bool(row.arm_of(each)): each
        for row in summary.rows
        for each in row.figures
        if each.metric in row.weak
    }
    excess = {label: abs((each.estimate.value or 0.0) - WEAK[each.metric]) for label, each in weak.items()}
    return {label: weak[label] for label in sorted(weak, key=lambda label: -excess[label])}


def _weakness(label: str, weak: Figure) -> str:
    value, interval = value_of(weak.estimate, weak.unit), interval_of(weak.estimate, weak.unit)
    return f"{label}: {value} (95% interval {interval})."


def _doubts(summary: CheckSummary) -> Iterator[str]:
    """Why figures that look good may not be."""
    valid = {name: part.summary for name, part in summary.parts.items() if part.summary and not part.fault}
    rows = [row for row in summary.rows if row.part in valid]
    yield from (each.indiscriminate for each in valid.values() if each.indiscriminate)
    yield from dict.fromkeys(filter(None, (valid[row.part].unseen.get(row.measure.metric) for row in rows)))
    unclear = [label_of(row.part, metric, row.condition) for row in rows for metric in row.unclear]
    if unclear := list(dict.fromkeys(unclear)):
        yield f"Too much is unscored to rule out a weakness: {_quoted(unclear)}."
    if invalid := [name for name, part in summary.parts.items() if part.summary and part.fault]:
        yield f"Not valid: {_listed(invalid)}."


def unfit_judges(summary: CheckSummary) -> list[Reader]:
    """Those that failed their exam, and were used as the user named them."""
    readers = (each for part in summary.parts.values() if part.summary for each in part.summary.judges)
    return [r for r in readers if r.judge and not r.not_measured and r.exams and r.exams[-1].passed is False]


def _failed_exams(summary: CheckSummary) -> Iterator[str]:
    if exams := list(dict.fromkeys(each.question for each in unfit_judges(summary))):
        yield f"The judge failed its exam on {_listed(exams)}, so it may be wrong. Name another --judge."


def _first(sentences: Sequence[str]) -> list[str]:
    if len(sentences) <= MOST_REASONS + 1:
        return list(sentences)
    return [*sentences[:MOST_REASONS], f"And {len(sentences) - MOST_REASONS} more."]


def _quoted(labels: Sequence[str]) -> str:
    more = len(labels) - MOST_REASONS
    return _listed([*(f"“{label}”" for label in labels[:MOST_REASONS]), *[f"{more} more"] * (more > 0)])


def _count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
