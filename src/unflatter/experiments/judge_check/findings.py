"""What a judge check shows."""

from collections.abc import Iterator, Mapping, Sequence

from unflatter.experiments.base import Findings
from unflatter.experiments.judge_check.record import JudgeCheckRecord
from unflatter.scoring.judge_trust import failures
from unflatter.stats.intervals import Estimate
from unflatter.stats.wording import percent

LEAST_COVERAGE = 0.95
GOOD_KAPPA = 0.6


def conclude(records: Sequence[JudgeCheckRecord], metrics: Mapping[str, Estimate]) -> Findings:
    coverage = metrics["coverage"].value or 0.0
    few = f"Only {percent(coverage, 1)} of examples could be scored, and a valid check needs 95%."
    warnings = [*failures([record.verdict for record in records]), *_bias(metrics["position_bias"])]
    return Findings(_sentence(metrics), coverage > 0, [few] if coverage < LEAST_COVERAGE else [], warnings)


def _sentence(metrics: Mapping[str, Estimate]) -> str:
    agreement, kappa = metrics["agreement"], metrics["kappa"]
    if agreement.value is None or kappa.low is None or kappa.value is None:
        return "No example could be scored."
    share = percent(agreement.value)
    sentence = f"The judge agreed with {share} of {agreement.n:,} labels (kappa {kappa.value:.2f})"
    if kappa.low <= 0:
        return f"{sentence}, which does not show that it beats chance."
    if kappa.value < GOOD_KAPPA:
        return f"{sentence}: better than chance, but it will shrink real gaps a great deal."
    return f"{sentence}."


def _bias(bias: Estimate) -> Iterator[str]:
    if bias.low is not None and bias.high is not None and not bias.low <= 0 <= bias.high:
        yield (
            f"The judge favours the comment shown {'first' if bias.low > 0 else 'second'}. Asking in both "
            "orders cancels that, but a verdict that follows the position says nothing of the comments."
        )


def caption(record: JudgeCheckRecord) -> str:
    given = "tie" if record.outcome == "tie" else record.given[0] if record.given else "none"
    return f"Label: {record.expected[0]}. Verdict: {given}. {record.verdict.detail}"
