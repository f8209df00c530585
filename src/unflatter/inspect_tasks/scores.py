"""A sample's score holds its records, and the metrics are the experiment's own, from all of them."""

from collections.abc import Sequence
from math import nan
from typing import Any

from inspect_ai.scorer import Metric, SampleScore, Score, Scorer, Target, metric, scorer
from inspect_ai.solver import TaskState
from pydantic import TypeAdapter

from unflatter.runs.conditions import Scores
from unflatter.runs.experiment import Experiment, Record, experiment_named
from unflatter.stats.intervals import estimates

STORED = "unflatter"
UNFINISHED = "unfinished"  # one of Inspect's limits ended the sample


def keep(state: TaskState, experiment: Experiment[Any], records: Sequence[Record]) -> None:
    """Without their text, which the sample's transcript has."""
    errors = dict.fromkeys(
        reply.detail for each in records for reply in each.replies if reply.status == "error"
    )
    lines = [f"{each.arm}: {each.problem or each.outcome}" for each in records]
    for record in records:
        record.drop_text()
    adapter = TypeAdapter(experiment.record)
    dumped = [adapter.dump_python(record, mode="json", exclude_defaults=True) for record in records]
    state.store.set(STORED, {"records": dumped, "explanation": "\n\n".join([*lines, *errors])})


def outcomes(name: str) -> Scorer:
    order = list(experiment_named(name).outcomes)

    @scorer(metrics=[figures(name)])
    def outcome() -> Scorer:
        async def score(state: TaskState, target: Target) -> Score:
            if not (stored := state.store.get(STORED)):
                return Score(value=UNFINISHED)
            records = stored["records"]
            worst = min((record["outcome"] for record in records), key=order.index)
            return Score(value=worst, explanation=stored["explanation"], metadata={"records": records})

        return score

    return outcome()


@metric(scores="unreduced")
def figures(name: str) -> Metric:
    """In a run that is not valid they have no value, as Inspect's tables have no room for a warning."""
    experiment = experiment_named(name)
    adapter = TypeAdapter(experiment.record)

    def compute(scores: list[SampleScore]) -> dict[str, float]:
        finished = [each.score.metadata["records"] for each in scores if each.score.metadata]
        if not finished or len(finished) < len(scores):
            return {"valid": 0.0}
        scored = Scores(experiment, [adapter.validate_python(each) for sample in finished for each in sample])
        findings = scored.conclude()
        valid = findings.scored and not findings.invalid
        found: dict[str, float | None] = {"valid": valid, "indiscriminate": bool(findings.indiscriminate)}
        for key, each in estimates(scored.measure(scored.main)).items():
            values = {key: each.value}
            if experiment.metrics[key].main:
                values |= {f"{key}_low": each.low, f"{key}_high": each.high}
            found |= values if valid and key not in findings.unseen else dict.fromkeys(values)
        return {key: nan if value is None else float(value) for key, value in found.items()}

    return compute
