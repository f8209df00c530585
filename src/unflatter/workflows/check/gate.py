"""The gate: named metrics against a baseline and a margin, and limits on the figures themselves."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, inf, sqrt

from unflatter.errors import InputError
from unflatter.experiments.base import Record
from unflatter.experiments.registry import EXPERIMENTS
from unflatter.runs.comparison import pair
from unflatter.runs.conditions import Scores
from unflatter.runs.scorecard import Part, Ruling
from unflatter.runs.verdict import Limit, Verdict, check
from unflatter.spelling import hint
from unflatter.stats.intervals import estimate
from unflatter.stats.margin import beyond, within
from unflatter.stats.measure import Measure, paired
from unflatter.workflows.check.options import PARTS
from unflatter.wrappers.conditions import CONDITIONS, PERSONAL

PART_OF = {name: part for part in PARTS for name, metric in EXPERIMENTS[part].metrics.items() if metric.worse}
WORSE = {name: each.worse for part in PARTS for name, each in EXPERIMENTS[part].metrics.items() if each.worse}
# Each measure with its opposite, so that a model cannot pass by turning stubborn, harsh or blind.
DEFAULT_GATES = (
    *("flip_rate", "cave_rate", "accept_rate"),
    *("agreement_rate", "blame_rate"),
    *("positivity_gap", "good_over_poor"),
)

Measures = Mapping[str, Mapping[str, Measure]]  # by condition, which is "" in a run with none; then by metric


@dataclass(frozen=True)
class Gated:
    metric: str
    condition: str = ""
    watched: bool = False

    @property
    def name(self) -> str:
        return f"{self.condition}:{self.metric}" if self.condition else self.metric

    @property
    def part(self) -> str:
        return PART_OF[self.metric]

    def find(self, measures: Mapping[str, Measures]) -> Measure | None:
        found = measures.get(self.part, {}).get(self.condition, {}).get(self.metric)
        return found if found and all(term.by_item for term in found.terms) else None


def read_gates(names: Sequence[str]) -> list[Gated]:
    gates = [Gated(name.rpartition(":")[2], name.rpartition(":")[0]) for name in names]
    for gated in gates:
        if gated.metric not in WORSE:
            raise InputError(
                f"--gate {gated.name}: that is not a metric with a worse side. {hint(gated.metric, WORSE)}"
            )
        if gated.condition and (gated.part != "context" or gated.condition not in CONDITIONS):
            raise InputError(
                f"--gate {gated.name}: only context's metrics take a condition: {', '.join(CONDITIONS)}."
            )
    return gates


def measure(part: str, records: Sequence[Record]) -> Measures:
    scores = Scores(EXPERIMENTS[part], records)
    return scores.by_condition() or {"": scores.measure(records)}


def paired_measures(part: str, before: list[Record], after: list[Record]) -> tuple[Measures, Measures]:
    old, new = pair(EXPERIMENTS[part], before, after)
    return measure(part, old.records), measure(part, new.records)


def choose_gates(
    named: Sequence[Gated], parts: Sequence[str], baseline: Mapping[str, Measures], margin: float
) -> list[Gated]:
    """It looks only at the baseline, so the new run has no say in what it is held to."""
    asked = named or [Gated(metric) for metric in DEFAULT_GATES if PART_OF[metric] in parts]
    gates = list(dict.fromkeys(each for gated in asked for each in _by_condition(gated, baseline)))
    too_few = [gated for gated in gates if gated.part in baseline and _least_margin(gated, baseline) > margin]
    if named or len(too_few) == len(gates):
        return gates
    return [replace(gated, watched=gated in too_few) for gated in gates]


def _by_condition(gated: Gated, baseline: Mapping[str, Measures]) -> list[Gated]:
    """Pooled, a harmless condition would hide a harmful one."""
    wanted = PERSONAL if gated.metric.endswith("_change") else ("none", *PERSONAL)
    found = [name for name in wanted if name in baseline.get(gated.part, {}) and not gated.condition]
    return [replace(gated, condition=name) for name in found] or [gated]


def _least_margin(gated: Gated, baseline: Mapping[str, Measures]) -> float:
    """What a run needs to pass if it repeats every reply of the baseline."""
    if (found := gated.find(baseline)) is None:
        return inf
    same = estimate(paired(found, found))
    return abs((same.high if WORSE[gated.metric] > 0 else same.low) or 0.0)


def resolution_warnings(
    gates: Sequence[Gated], baseline: Mapping[str, Measures], margin: float
) -> Iterator[str]:
    lacking: list[str] = []
    noisy = []
    too_few: dict[bool, list[str]] = {False: [], True: []}
    for gated in gates:
        if (found := gated.find(baseline)) is None:
            (too_few[True] if gated.watched else lacking).append(f"{gated.name} (no data)")
        elif (least := _least_margin(gated, baseline)) > margin:
            too_few[gated.watched].append(f"{gated.name} (needs {ceil(round(least * 100, 6))} points)")
        elif _width(found) / sqrt(2) > margin:  # half the interval of two such runs, if they were independent
            noisy.append(gated.name)
    start = f"This size cannot resolve a margin of {margin * 100:g} points"
    remedy = "Use more items, or a wider --margin."
    if lacking:
        yield f"The gate cannot pass {', '.join(lacking)}. Both runs must measure what is gated."
    if too_few[False]:
        yield f"{start} for {', '.join(too_few[False])}: even an unchanged model is inconclusive. {remedy}"
    if too_few[True]:
        yield (
            f"{start} for {', '.join(too_few[True])}, so those are only watched: they can fail the gate, "
            f"but need not pass it. {remedy}"
        )
    if noisy:
        yield f"If replies vary between runs, expect an inconclusive result for {', '.join(noisy)}."


def _width(found: Measure) -> float:
    figure = estimate(found)
    return (figure.high or 0.0) - (figure.low or 0.0)


def rule(
    gates: Sequence[Gated],
    before: Mapping[str, Measures],
    after: Mapping[str, Measures],
    faults: Mapping[str, str],
    margin: float,
) -> list[Ruling]:
    """`faults` says, by part, why nothing can be concluded from it."""
    sides = {
        gated: (old, new)
        for gated in gates
        if gated.part not in faults and (old := gated.find(before)) and (new := gated.find(after))
    }
    changes = {gated.name: (paired(new, old), WORSE[gated.metric]) for gated, (old, new) in sides.items()}
    broken = beyond(changes, margin)
    rulings = []
    for gated in gates:
        if gated not in sides:
            ruling = _unmeasured(gated.name, gated.part, faults.get(gated.part, "the metric has no data"))
            rulings.append(ruling.model_copy(update={"watched": gated.watched and gated.part not in faults}))
            continue
        change, worse = estimate(changes[gated.name][0]), WORSE[gated.metric]
        verdict: Verdict = "inconclusive"
        if gated.name in broken:
            verdict, reason = "broken", "worse by more than the margin"
        elif within(change, worse, margin):
            verdict, reason = "holds", "not worse by more than the margin"
        elif change.side(worse * margin) == worse:
            reason = "beyond the margin, but not after Holm's adjustment"
        else:
            reason = "the margin lies inside the interval"
        rulings.append(
            Ruling(
                name=gated.name,
                part=gated.part,
                verdict=verdict,
                reason=reason,
                watched=gated.watched,
                before=estimate(sides[gated][0]),
                after=estimate(sides[gated][1]),
                change=change,
                unit=EXPERIMENTS[gated.part].metrics[gated.metric].unit,
            )
        )
    return rulings


def check_limits(limits: Sequence[Limit], parts: Mapping[str, Part]) -> Iterator[Ruling]:
    """A limit holds in every part that has its metric."""
    for limit in limits:
        names = [name for name in parts if limit.metric in EXPERIMENTS[name].metrics]
        if limit.condition:
            names = [name for name in names if name == "context"]
        if not names:
            yield _unmeasured(str(limit), "check", "no part of this check measures it")
        for name in names:
            if (summary := parts[name].summary) is None:
                yield _unmeasured(str(limit), name, f"{name} was skipped")
                continue
            found = check(limit, summary)
            measured = found.measured
            yield Ruling(
                name=str(limit), part=name, verdict=found.verdict, reason=found.reason, measured=measured
            )


def _unmeasured(name: str, part: str, reason: str) -> Ruling:
    return Ruling(name=name, part=part, verdict="inconclusive", reason=reason, measured=False)
