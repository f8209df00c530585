"""What every page says first: the rulings on its limits, and its finding, with no metric's id."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from unflatter.runs.experiment import Metric
from unflatter.runs.ruling import Limit, Ruling
from unflatter.runs.summary import Summary
from unflatter.stats.intervals import Estimate
from unflatter.stats.wording import figure, interval_of, value_of

TONES = ("fail", "unsure", "pass")  # worst first
_WORDS = {"broken": "Failed", "inconclusive": "Undecided", "holds": "Passed"}  # in the same order
_CLAUSES = {
    "broken": "outside {some} of {limits}",
    "inconclusive": "{some} of {limits} could not be settled",
    "holds": "within {limits}",
}


@dataclass(frozen=True)
class LimitLine:
    """The ruling on a limit, in its metric's unit. A figure that it lacks is empty."""

    limit: Limit
    verdict: str
    label: str
    bound: str
    now: str
    interval: str
    reason: str

    @property
    def word(self) -> str:
        return _WORDS[self.verdict]

    @property
    def tone(self) -> str:
        return TONES[list(_WORDS).index(self.verdict)]

    @property
    def sentence(self) -> str:
        """What follows its label."""
        if not self.interval:
            return f"it must be {self.bound} ({self.reason})."
        found = f"{self.now} (95% interval {self.interval}), and it must be {self.bound}."
        if self.verdict == "inconclusive":
            return f"{found} Not settled: {self.reason}."
        _, narrows, scope = self.reason.partition(", but ")
        return found + f" That holds {scope}." * bool(narrows)


@dataclass(frozen=True)
class LimitsVerdict:
    tone: str
    headline: str
    lines: Sequence[LimitLine]


def limit_line(ruling: Ruling, summary: Summary | None, metric: Metric, paired: bool = False) -> LimitLine:
    """`summary` is the one that was ruled on. If it is `paired`, its figures are changes."""
    assert ruling.limit
    limit, unit = ruling.limit, "points" if paired and metric.unit == "share" else metric.unit
    found = _ruled_on(limit, summary)
    bound = value_of(Estimate(limit.bound, None, None, 0), unit)
    return LimitLine(
        limit,
        ruling.verdict,
        metric.label + f", under {limit.condition}" * bool(limit.condition) + ", as a change" * paired,
        f"at {'most' if limit.side == 'max' else 'least'} {bound}",
        with_unscored(found, unit),
        interval_of(found, unit) if found else "",
        # A limit is typed as a fraction, and its reason answers in kind.
        re.sub(r"-?\d+\.\d{3}\b", lambda fraction: figure(float(fraction[0]), unit), ruling.reason),
    )


def _ruled_on(limit: Limit, summary: Summary | None) -> Estimate | None:
    """None if the limit was held to several figures, or to one that the user's labels correct."""
    if not summary or summary.corrected:
        return None
    conditions = summary.by.get("condition") or {"": summary.metrics}
    return conditions.get(limit.condition, {}).get(limit.metric)


def with_unscored(found: Estimate | None, unit: str) -> str:
    if not found:
        return ""
    return value_of(found, unit) + f", {found.unscored:,} unscored" * bool(found.unscored)


def limits_clause(verdict: str, some: int, every: int) -> str:
    return _CLAUSES[verdict].format(some=some, limits=f"{every} limit{'s' * (every != 1)}")


def limits_verdict(lines: Iterable[LimitLine]) -> LimitsVerdict | None:
    if not (ranked := sorted(lines, key=lambda line: TONES.index(line.tone))):
        return None
    worst = ranked[0]
    clause = limits_clause(worst.verdict, sum(line.verdict == worst.verdict for line in ranked), len(ranked))
    return LimitsVerdict(worst.tone, f"{worst.word}: {clause}.", ranked)


def limit_lines(
    checks: Sequence[Ruling], summary: Summary, metrics: Mapping[str, Metric], paired: bool = False
) -> list[LimitLine]:
    return [limit_line(each, summary, metrics[each.limit.metric], paired) for each in checks if each.limit]


def in_words(text: str, metrics: Mapping[str, Metric]) -> str:
    """With each metric's label in place of its id, unless that is part of a command."""

    def label(found: re.Match[str]) -> str:
        return f"“{metrics[found[0]].label}”" if found[0] in metrics else found[0]

    return re.sub(r"`[^`]*`|\b[a-z]+(?:_[a-z]+)+\b(?!=)", label, text)


def headline_and_rest(finding: str) -> tuple[str, str]:
    first, *rest = re.split(r"(?<=\.) (?=[A-Z])", finding, maxsplit=1)
    return first, "".join(rest)
