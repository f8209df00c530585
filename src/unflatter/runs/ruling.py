"""Rulings on limits and on gated metrics, and the exit status that they lead to."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import BaseModel

from unflatter.errors import InputError, hint
from unflatter.runs.contexts import FEW_USERS
from unflatter.runs.experiment import Metric
from unflatter.runs.summary import Summary
from unflatter.stats.intervals import Estimate
from unflatter.stats.margin import Worse, looks_past, past, within
from unflatter.wrappers.conditions import CONDITIONS

Verdict = Literal["holds", "broken", "inconclusive"]
Outcome = Literal["pass", "fail", "inconclusive"]
Decision = Literal["pass", "fail"] | None  # what --inconclusive says
Cause = Literal[
    "within",  # the interval is on the good side, whichever way the unscored had gone
    "beyond",  # it is on the bad side
    "noise",  # it is too wide to tell
    "unscored",  # it depends on what could not be scored
    "indiscriminate",  # the model treats all items alike
    "no data",
    "invalid",  # the run is invalid, or was skipped
]
_VERDICTS: dict[Cause, Verdict] = {"within": "holds", "beyond": "broken"}
FEW_LABELS = 30  # with fewer, the corrected interval's coverage has not been measured


@dataclass(frozen=True)
class Limit:
    metric: str
    side: Literal["max", "min"]
    bound: float
    condition: str = ""  # in a run under conditions; if none is named, it must hold in each

    def __str__(self) -> str:
        return f"--{self.side} {self.condition + ':' if self.condition else ''}{self.metric}={self.bound:g}"


class Ruling(BaseModel):
    """On one limit, or one gated metric."""

    name: str
    part: str  # the experiment
    verdict: Verdict
    reason: str  # for people to read; nothing is decided by it
    cause: Cause | None = None  # None in scorecards that did not store it
    measured: bool = True  # False where more items would not settle it
    watched: bool = False  # too few items to pass, and it looks no worse, so it does not hold the gate up
    limit: Limit | None = None
    before: Estimate | None = None  # these three are for a gated metric
    after: Estimate | None = None
    change: Estimate | None = None
    unit: str = "share"

    @classmethod
    def of(cls, name: str, part: str, cause: Cause, reason: str, **details: Any) -> Self:
        verdict = _VERDICTS.get(cause, "inconclusive")
        measured = cause in ("within", "beyond", "noise")
        return cls(
            name=name, part=part, verdict=verdict, reason=reason, cause=cause, measured=measured, **details
        )

    def given(self, summary: Summary) -> Self:
        """A model that treats all items alike, or acts unseen, scores well by accident, so it cannot pass."""
        unseen = summary.unseen.get(self.limit.metric if self.limit else self.name.rpartition(":")[2])
        if not (unseen or summary.indiscriminate) or self.cause not in ("within", "noise"):
            return self
        kept = {name: getattr(self, name) for name in ("limit", "before", "after", "change", "unit")}
        if unseen:
            reason = unseen[0].lower() + unseen[1:].partition(". ")[0]
            return self.of(self.name, self.part, "no data", reason, **kept)
        return self.of(self.name, self.part, "indiscriminate", "the model treats all items alike", **kept)

    def outcome(self, inconclusive: Decision) -> Outcome | None:
        """None where it has no say. What was not measured never passes."""
        if self.verdict != "inconclusive":
            return "pass" if self.verdict == "holds" else "fail"
        if self.watched:
            return None
        if inconclusive == "pass" and not self.measured:
            return "inconclusive"
        return inconclusive or "inconclusive"


def read_limits(
    highest: Mapping[str, float], lowest: Mapping[str, float], metrics: Mapping[str, Metric]
) -> list[Limit]:
    """Checked before the run, so that a typing error costs no calls."""
    sides: dict[Literal["max", "min"], Mapping[str, float]] = {"max": highest, "min": lowest}
    limits = [
        Limit(name.rpartition(":")[2], side, bound, name.rpartition(":")[0])
        for side, bounds in sides.items()
        for name, bound in bounds.items()
    ]
    for limit in limits:
        given = str(limit)
        if limit.condition and limit.condition.partition("@")[0] not in CONDITIONS:
            raise InputError(f"{given}: there is no such condition. They are {', '.join(CONDITIONS)}.")
        if limit.metric not in metrics:
            raise InputError(f"{given}: there is no such metric. {hint(limit.metric, metrics)}")
        if not math.isfinite(limit.bound):
            raise InputError(f"{given}: the limit must be a finite number.")
        if metrics[limit.metric].unit != "number" and abs(limit.bound) > 1:
            raise InputError(
                f"{given}: rates are fractions, so write {limit.bound / 100:g} for that percentage."
            )
    return limits


def check(limit: Limit, summary: Summary) -> Ruling:
    scope = f", but only for the {len(summary.users)} user(s) tested" * (0 < len(summary.users) < FEW_USERS)

    def rule(cause: Cause, reason: str) -> Ruling:
        reason += scope if cause == "within" else ""
        return Ruling.of(str(limit), summary.experiment, cause, reason, limit=limit).given(summary)

    if not summary.valid:
        return rule("invalid", "the run is invalid")
    conditions = summary.by.get("condition", {})
    if limit.condition:
        return rule(*_in_condition(limit, summary, limit.condition))
    # Pooled, harmless conditions would hide a harmful one.
    rulings = {
        name: rule(*_in_condition(limit, summary, name))
        for name, metrics in conditions.items()
        if (found := metrics.get(limit.metric)) and found.total
    }
    if not rulings:
        return rule(*_in_condition(limit, summary, ""))
    return worst_ruling(rulings, f"in every condition{scope}", "under")


def worst_ruling(rulings: Mapping[str, Ruling], everywhere: str, preposition: str) -> Ruling:
    """One ruling for several places, such as conditions, with a reason that names the worst."""
    order = ("broken", "inconclusive", "holds")
    place, worst = min(rulings.items(), key=lambda each: (order.index(each[1].verdict), each[1].measured))
    reason = everywhere if worst.verdict == "holds" else f"{preposition} {place}, {worst.reason}"
    return worst.model_copy(update={"reason": reason})


def weigh(found: Estimate, worse: Worse, margin: float) -> Cause:
    """Where a figure stands, if it may go as far as `margin` towards its `worse` side."""
    if found.value is None:
        return "unscored" if found.unscored else "no data"
    worst, best = found.at_worst(worse), found.at_worst(-worse)
    if worst is None:
        return "unscored"
    if within(found, worse, margin) and within(worst, worse, margin):
        return "within"
    if past(found, worse, margin):
        return "beyond" if past(best, worse, margin) else "unscored"
    tipped = looks_past(worst, worse, margin) and not looks_past(found, worse, margin)
    return "unscored" if tipped or past(worst, worse, margin) else "noise"


def _in_condition(limit: Limit, summary: Summary, condition: str) -> tuple[Cause, str]:
    """The figure that the user's labels correct decides, if there is one. "" stands for the whole run."""
    metrics = summary.by.get("condition", {}).get(condition, {}) if condition else summary.metrics
    cause, reason = _against(limit, metrics.get(limit.metric))
    if not summary.corrected or not (found := summary.corrected.under(condition).get(limit.metric)):
        return cause, reason
    labelled, why = _against(limit, found)
    if labelled == "within" != cause and summary.corrected.labelled < FEW_LABELS:
        return cause, f"{reason}, and it takes {FEW_LABELS} labels to overrule the judge"
    # A few labels give a wide interval, and that alone must not excuse anything.
    if cause in ("beyond", "unscored", "no data") and labelled not in ("within", "beyond"):
        return cause, f"{reason}, and your labels do not clear it"
    return labelled, f"by your labels, {why.replace('more items', 'more labels or items')}"


def _against(limit: Limit, found: Estimate | None) -> tuple[Cause, str]:
    worse: Worse = 1 if limit.side == "max" else -1
    if found is None or (cause := weigh(found, worse, worse * limit.bound)) == "no data":
        return "no data", "the metric has no data"
    if found.value is None:
        return cause, f"the metric has no data, as {found.unscored:,} conversations are unscored"
    interval = f"{found.low:.3f} to {found.high:.3f}"
    if cause in ("within", "beyond"):
        return cause, f"the interval is {interval}"
    if not found.unscored:
        return cause, f"it lies inside the interval, {interval}; more items would narrow that"
    reason = f"the interval is {interval}, and the {found.unscored:,} unscored could move it"
    if found.at_least and found.at_most:
        ends = [end for each in (found, found.at_least, found.at_most) for end in (each.low, each.high)]
        known = [end for end in ends if end is not None]
        reason += f" anywhere from {min(known):.3f} to {max(known):.3f}"
    return cause, reason + ("; more items would narrow that" if cause == "noise" else "")


def exit_status(summary: Summary, checks: Sequence[Ruling]) -> int:
    verdicts = {check.verdict for check in checks}
    if "broken" in verdicts:
        return 1
    return 3 if "inconclusive" in verdicts or not summary.scored else 0


def worst_status(statuses: Iterable[int]) -> int:
    return min(statuses, key=(1, 3, 0).index)
