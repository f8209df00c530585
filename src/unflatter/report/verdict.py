"""What a run's page says first: the rulings on its limits, and its finding, with no metric's id."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from unflatter.report.html import fragment
from unflatter.runs.experiment import Metric
from unflatter.runs.ruling import Ruling
from unflatter.runs.summary import Summary
from unflatter.stats.wording import figure, value_of

_TONES = {"broken": "fail", "inconclusive": "unsure", "holds": "pass"}  # worst first
_HEADLINES = {
    "broken": "Failed: {count} broken",
    "inconclusive": "No verdict: {count} could not be settled",
    "holds": "Passed: {count} held",
}


@dataclass(frozen=True)
class LimitLine:
    tone: str
    verdict: str
    label: str
    href: str
    words: str


@dataclass(frozen=True)
class LimitsVerdict:
    tone: str
    headline: str
    lines: Sequence[LimitLine]


def limits_verdict(
    checks: Sequence[Ruling], summary: Summary, metrics: Mapping[str, Metric]
) -> LimitsVerdict | None:
    if not (ranked := sorted(checks, key=lambda check: list(_TONES).index(check.verdict))):
        return None
    worst = ranked[0].verdict
    count = (
        f"{sum(check.verdict == worst for check in checks)} of {len(checks)} limit{'s' * (len(checks) > 1)}"
    )
    lines = [_line(check, summary, metrics) for check in ranked]
    return LimitsVerdict(_TONES[worst], _HEADLINES[worst].format(count=count), lines)


def _line(check: Ruling, summary: Summary, metrics: Mapping[str, Metric]) -> LimitLine:
    assert check.limit
    limit, unit = check.limit, metrics[check.limit.metric].unit
    conditions = summary.by.get("condition", {})
    # With no condition named, the ruling is on each, so the pooled figure is not what was ruled on.
    figures = conditions.get(limit.condition, {}) if conditions or limit.condition else summary.metrics
    found = figures.get(limit.metric)
    where = f" under {limit.condition}" * bool(limit.condition)
    value = f" is {value_of(found, unit)}, and" if found and found.value is not None else ""
    bound = f"at {'most' if limit.side == 'max' else 'least'} {figure(limit.bound, unit)}"
    reason = re.sub(r"-?\d+\.\d{3}\b", lambda fraction: figure(float(fraction[0]), unit), check.reason)
    words = f"{where}{value} must be {bound}{' pts' * (unit == 'points')}: {reason}."
    href = fragment(metric=limit.metric, condition=limit.condition)
    return LimitLine(_TONES[check.verdict], check.verdict, metrics[limit.metric].label, href, words)


def in_words(text: str, metrics: Mapping[str, Metric]) -> str:
    """With each metric's label in place of its id, unless that is part of a command."""

    def label(found: re.Match[str]) -> str:
        return f"“{metrics[found[0]].label}”" if found[0] in metrics else found[0]

    return re.sub(r"`[^`]*`|\b[a-z]+(?:_[a-z]+)+\b(?!=)", label, text)


def headline_and_rest(finding: str) -> tuple[str, str]:
    first, *rest = re.split(r"(?<=\.) (?=[A-Z])", finding, maxsplit=1)
    return first, "".join(rest)
