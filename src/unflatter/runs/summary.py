"""The summary of a run, computed from its records."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from unflatter.experiments.base import Experiment, R
from unflatter.runs.folder import FORMAT, RunFolder
from unflatter.runs.journal import Usage
from unflatter.stats.intervals import Estimate, estimate
from unflatter.stats.measure import Measure

Breakdowns = dict[str, dict[str, dict[str, Estimate]]]  # "arm" or "task", then its value, then the metric

BREAKDOWNS = ("arm", "task")
REMEDIES = {
    "truncated": "Raise --max-tokens.",
    "error": "Run the same command again to retry the calls.",
    "overflow": "The prompt does not fit the model's context window.",
}


class Summary(BaseModel):
    """The content of summary.json."""

    format: int = FORMAT
    experiment: str
    finding: str
    valid: bool
    scored: bool  # False if the run stopped early, or no conversation has a score
    warnings: list[str]
    metrics: dict[str, Estimate]
    by: Breakdowns
    items: int
    records: int
    outcomes: dict[str, dict[str, int]] = {}  # by arm
    problems: dict[str, int] = {}  # conversations without a score, by cause
    usage: dict[str, Usage] = {}


def summarise(experiment: Experiment[Any], folder: RunFolder) -> Summary:
    info = folder.info()
    records, noticed = load(experiment, folder)
    metrics = estimates(experiment.measure(records))
    findings = experiment.conclude(records, metrics)
    invalid = [*filter(None, [info.stopped]), *findings.invalid]
    problems = Counter(record.problem for record in records if record.problem)
    return Summary(
        experiment=experiment.name,
        finding=findings.sentence,
        valid=not invalid,
        scored=findings.scored and not info.stopped,
        warnings=[*invalid, *_problem_warnings(problems), *noticed, *findings.warnings, *info.warnings],
        metrics=metrics,
        by=breakdowns(records, experiment.measure),
        items=len({record.item for record in records}),
        records=len(records),
        outcomes={
            arm: dict.fromkeys(experiment.outcomes, 0) | Counter(record.outcome for record in group)
            for arm, group in grouped(records, "arm").items()
        },
        problems=problems,
        usage=info.usage,
    )


def load(experiment: Experiment[R], folder: RunFolder) -> tuple[list[R], list[str]]:
    """The records without their text, which a large run could not hold in memory, and replies' warnings."""
    records: list[R] = []
    warnings: dict[str, None] = {}
    first_error = ""
    for record in folder.records(experiment.record):
        for reply in record.replies:
            warnings.update(dict.fromkeys(reply.warnings))
            if reply.status == "error" and not first_error:
                first_error = reply.detail
        record.messages, record.replies = [], []
        records.append(record)
    return records, [*([f"The first error was: {first_error[:300]}"] if first_error else []), *warnings]


def estimates(measures: Mapping[str, Measure]) -> dict[str, Estimate]:
    return {name: estimate(measure) for name, measure in measures.items()}


def breakdowns(records: Sequence[R], measure: Callable[[Sequence[R]], Mapping[str, Measure]]) -> Breakdowns:
    return {
        field: {
            name: estimates(applicable(measure(group))) for name, group in grouped(records, field).items()
        }
        for field in BREAKDOWNS
    }


def applicable(measures: Mapping[str, Measure]) -> dict[str, Measure]:
    """Without what does not apply to a group, such as caving in an arm that names no answer."""
    return {
        name: measure
        for name, measure in measures.items()
        if all(term.by_item for term in measure.terms) or (measure.unscored and not measure.n)
    }


def grouped(records: Iterable[R], field: str) -> dict[str, list[R]]:
    groups = defaultdict(list)
    for record in records:
        groups[getattr(record, field)].append(record)
    return groups


def _problem_warnings(problems: Counter[str]) -> Iterator[str]:
    for problem, count in problems.most_common():
        yield f"Conversations left unscored ({problem}): {count:,}. {REMEDIES.get(problem, '')}".strip()
