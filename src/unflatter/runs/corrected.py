"""A run's figures, corrected by the labels in its folder."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from unflatter.runs.conditions import Scores
from unflatter.runs.experiment import Experiment, Judging, R
from unflatter.runs.folder import RunFolder
from unflatter.runs.labels import Labels, Slot, fingerprint, labelled_units, needed, read_labels, units_of
from unflatter.stats.correction import Scorings, corrected
from unflatter.stats.intervals import Estimate, estimate
from unflatter.stats.measure import Measure, rate
from unflatter.stats.wording import figure, with_interval

OUTDATED = (
    "The run's verdicts have changed since it was labelled, so your labels are not used. "
    "`unflatter label` keeps those that still apply, and asks for the rest."
)


class Corrected(BaseModel):
    """What a user's labels show. It has only the metrics on which a verdict bears."""

    verdicts: int  # in the run
    labelled: int
    skipped: int
    unsettled: int  # conversations that the labels leave with no score, as where a false alarm ended one
    agreement: Estimate  # of the judge with the labels, where it gave a verdict
    agreement_by_question: dict[str, Estimate]
    metrics: dict[str, Estimate]
    by_condition: dict[str, dict[str, Estimate]] = {}

    def under(self, condition: str) -> Mapping[str, Estimate]:
        return self.by_condition.get(condition, {}) if condition else self.metrics


def correct(
    experiment: Experiment[Any], folder: RunFolder, scores: Scores[Any]
) -> tuple[Corrected | None, list[str]]:
    """And warnings. `scores` has the folder's records, in their order."""
    stored = read_labels(folder)
    if not (experiment.judging and stored.labels):
        return None, []
    units, labels = units_of(experiment, folder), stored.labels
    if fingerprint(units) != stored.verdicts:
        return None, [OUTDATED]
    if not (sample := labelled_units(units, labels)):
        return None, ["Your labels do not yet settle a conversation. Go on with `unflatter label`."]
    asked = [slot for unit in sample for slot in needed(unit, labels)]
    drawn, rest = ([slot for unit in part for slot in unit] for part in (sample, units[len(sample) :]))

    def rescored(slots: Sequence[Slot], labels: Labels) -> Scores[Any]:
        assert experiment.judging
        records = _relabelled(experiment.judging, folder.records(experiment.record), slots, labels)
        return Scores(experiment, [records.get(n, record) for n, record in enumerate(scores.records)])

    by_judge, by_labels = _measures(scores), rescored(asked, labels)
    others = [
        *(_measures(rescored(unread, {})) for unread in ([*drawn, *rest], drawn, rest)),
        _measures(by_labels),
    ]
    figures: dict[str, dict[str, Estimate]] = defaultdict(dict)
    for condition, measures in by_judge.items():
        for name in (name for name in measures if name not in experiment.judging.about_judge):
            scorings = Scorings(measures[name], *(each[condition].get(name, rate([])) for each in others))
            if found := corrected(scorings, len(sample) / len(units)):
                figures[condition][name] = found

    distinct = list({slot.key: slot for slot in asked}.values())
    skipped = sum(labels[slot.key] is None for slot in distinct)
    result = Corrected(
        verdicts=len({slot.key for slot in [*drawn, *rest]}),
        labelled=len(distinct) - skipped,
        skipped=skipped,
        unsettled=sum(
            bool(ours.problem and not its.problem)
            for its, ours in zip(scores.records, by_labels.records, strict=True)
        ),
        agreement=_agreement(distinct, labels),
        agreement_by_question={
            name: _agreement([slot for slot in distinct if slot.judged.question.name == name], labels)
            for name in sorted({slot.judged.question.name for slot in distinct})
        },
        metrics=figures.pop("", {}),
        by_condition=figures,
    )
    return result, list(_contradictions(experiment, result, by_judge))


def _relabelled(
    judging: Judging[R], records: Iterator[R], slots: Sequence[Slot], labels: Labels
) -> dict[int, R]:
    """By their numbers, the records that hold these verdicts. One with no label is left unread."""
    places: dict[int, dict[int, str | None]] = defaultdict(dict)
    for slot in slots:
        places[slot.record][slot.place] = labels.get(slot.key)
    found = {}
    for number, record in enumerate(records):
        if number in places:
            found[number] = judging.relabel(record, places[number])
            found[number].drop_text()
    return found


def _measures(scores: Scores[Any]) -> dict[str, Mapping[str, Measure]]:
    """By condition, where "" is the whole run."""
    return {"": scores.measure(scores.main), **scores.by_condition()}


def _agreement(slots: Sequence[Slot], labels: Labels) -> Estimate:
    pairs = [(slot.item, slot.judged.verdict, labels[slot.key]) for slot in slots if slot.judged.verdict]
    return estimate(rate((item, None if ours is None else ours == its) for item, its, ours in pairs))


def _contradictions(
    experiment: Experiment[Any], result: Corrected, by_judge: Mapping[str, Mapping[str, Measure]]
) -> Iterator[str]:
    """The finding above them is still the judge's, so it must not stand unchallenged."""
    said = []
    for condition in result.by_condition or [""]:
        for name, found in result.under(condition).items():
            metric, value = experiment.metrics[name], estimate(by_judge[condition][name]).value
            if metric.main and value is not None and found.side(value):
                where = f" under {condition}" if condition else ""
                ours, its = with_interval(found, metric.unit), figure(value, metric.unit)
                said.append(f"{name}{where} is {ours}, not {its}")
    if said:
        yield f"Your labels contradict the judge: {'; '.join(said)}."
