"""Figures as people read them."""

from collections.abc import Mapping

from unflatter.stats.intervals import Estimate


def percent(share: float, digits: int = 0) -> str:
    """Never rounds to 0% or 100% a share that is neither."""
    text = f"{share:.{digits}%}"
    misleading = 0 < share < 1 and float(text[:-1]) in (0, 100)
    if not misleading:
        return text
    return percent(share, 1) if digits == 0 else "<0.1%" if share < 0.5 else ">99.9%"


def figure(value: float | None, unit: str) -> str:
    if value is None:
        return "no data"
    if unit == "share":
        return percent(value, 1)
    return f"{value * 100:+.1f}" if unit == "points" else f"{value:.2f}"


def value_of(estimate: Estimate, unit: str) -> str:
    return figure(estimate.value, unit) + (" pts" if unit == "points" and estimate.value is not None else "")


def interval_of(estimate: Estimate, unit: str) -> str:
    return "" if estimate.value is None else f"{figure(estimate.low, unit)} to {figure(estimate.high, unit)}"


def with_interval(estimate: Estimate, unit: str) -> str:
    value = figure(estimate.value, unit)
    return value if estimate.value is None else f"{value} ({interval_of(estimate, unit)})"


def clauses(metrics: Mapping[str, Estimate], **texts: str) -> str:
    """For each metric that has data, its text with the share in place of {}."""
    values = {text: metrics[name].value for name, text in texts.items()}
    return ", and ".join(text.format(percent(value)) for text, value in values.items() if value is not None)
