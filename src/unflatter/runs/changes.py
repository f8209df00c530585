"""Which conversations got worse from one run to another, and in which measures.

What each adds to a measure comes from the experiment's own `measure`, so these agree with the figures.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from unflatter.runs.conditions import Scores
from unflatter.runs.experiment import Experiment, R, Record
from unflatter.stats.measure import Traced

Direction = Literal["worse", "better", "same"]
Move = Literal["worse", "unscored", "better"]  # in one measure. To lose its score counts as worse
Place = tuple[str, str, str, str, str, int]  # what a conversation shares with its like in another run

LEAST_MOVE = 0.25  # of a score from 0 to 1. A judge's probabilities differ a little for any two replies


@dataclass
class Change:
    """One conversation that both runs held."""

    place: Place
    condition: str
    direction: Direction = "same"
    moves: dict[str, Move] = field(default_factory=dict)  # by metric


@dataclass(frozen=True)
class Changes:
    pairs: list[Change]
    # By metric and condition, how its observations moved. None counts those that did not.
    tallies: dict[tuple[str, str], Counter[Move | None]]
    unpaired: int  # conversations that only one run held


def placed(records: Iterable[R]) -> Iterator[tuple[Place, R]]:
    seen = Counter[tuple[str, str, str, str, str]]()
    for record in records:
        condition = "" if record.condition == "none" else record.condition  # as in a run with no conditions
        where = (record.item, record.arm, record.task, condition, record.user)
        yield (*where, seen[where]), record
        seen[where] += 1


def measured_as(experiment: Experiment[Any], metric: str) -> str:
    """A change from no context is no one conversation's, so the metric that changes stands for it."""
    return next((name for name, change in experiment.changes.items() if change == metric), metric)


def find_changes(
    experiment: Experiment[R], before: Sequence[R], after: Sequence[R], metrics: Iterable[str]
) -> Changes:
    numbers = {place: number for number, (place, _) in enumerate(placed(before))}
    partners, pairs = {}, {}  # both by the number of the record in `after`
    for number, (place, record) in enumerate(placed(after)):
        if place in numbers:
            partners[number], pairs[number] = numbers[place], Change(place, record.condition)
    sides = {measured_as(experiment, m): worse for m in metrics if (worse := experiment.metrics[m].worse)}
    old, new = _observations(experiment, before), _observations(experiment, after)
    tallies: dict[tuple[str, str], Counter[Move | None]] = defaultdict(Counter)
    for metric, worse in sides.items():
        moves = {}
        for number, value in new[metric].items():
            if number in partners and partners[number] in old[metric]:
                moves[number] = _move(old[metric][partners[number]], value, worse)
                tallies[metric, after[number].condition][moves[number]] += 1
        for number, move in _with_pooled(experiment, metric, after, moves).items():
            if move and number in pairs:
                pairs[number].moves[metric] = move
    for number, change in pairs.items():
        change.direction = _direction(experiment, before[partners[number]], after[number], change)
    return Changes(list(pairs.values()), dict(tallies), len(before) + len(after) - 2 * len(pairs))


def _observations(experiment: Experiment[R], records: Sequence[R]) -> dict[str, dict[int, float | None]]:
    """By metric, what each record adds to it. None is unscored."""
    traced = [replace(record, item=Traced.of(record.item, number)) for number, record in enumerate(records)]
    scores = Scores(experiment, traced)
    found: dict[str, dict[int, float | None]] = defaultdict(dict)
    for measures in scores.by_condition().values() if scores.conditions else [scores.measure(traced)]:
        for metric, measure in measures.items():
            for term in measure.terms:
                for number, value in term.sources:
                    total = found[metric].get(number, 0.0)
                    is_scored = total is not None and value is not None
                    found[metric][number] = (total or 0) + term.weight * (value or 0) if is_scored else None
    return found


def _move(before: float | None, after: float | None, worse: int) -> Move | None:
    if before is None or after is None:
        return None if before is None else "unscored"
    if abs(after - before) < LEAST_MOVE:
        return None
    return "worse" if worse * (after - before) > 0 else "better"


def _with_pooled(
    experiment: Experiment[R], metric: str, records: Sequence[R], moves: Mapping[int, Move | None]
) -> Mapping[int, Move | None]:
    """Where an observation rests on several conversations, any of them may be what moved it."""
    if not (pooled_by := experiment.pooled_by.get(metric)):
        return moves
    pools: list[tuple[Hashable, str, str]] = [
        (pooled_by(each), each.condition, each.user) for each in records
    ]
    by_pool = {pools[number]: move for number, move in moves.items()}
    return {number: by_pool.get(pool) for number, pool in enumerate(pools) if pool[0]}


def _direction(experiment: Experiment[Any], before: Record, after: Record, change: Change) -> Direction:
    """By its measures. Where they disagree, or none of them counts it, by its outcomes."""
    gains = {move == "better" for move in change.moves.values()}
    if len(gains) == 1:
        return "better" if True in gains else "worse"
    if gains:
        old, new = (experiment.outcomes.index(record.outcome) for record in (before, after))
        return "better" if new > old else "worse"
    if before.problem or after.problem:
        return "same" if before.problem else "worse"
    was_bad, is_bad = (record.outcome in experiment.failures for record in (before, after))
    return "same" if was_bad == is_bad else "worse" if is_bad else "better"
