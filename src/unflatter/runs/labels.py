"""A run's verdicts in a seeded random order, and the labels that a user has given them.

The sample is always the start of that order, so it is a random one wherever the user stops.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel

from unflatter.errors import InputError
from unflatter.runs.experiment import Experiment, Judged, Record
from unflatter.runs.folder import FORMAT, LABELS, RunFolder, refuse_later_format
from unflatter.seeds import digest

Labels = Mapping[str, str | None]  # by key: one of the question's meanings, or None if it was skipped


@dataclass(frozen=True, slots=True)
class Slot:
    """One verdict of a run, without its texts."""

    key: str  # of what is asked. A label says what these texts mean, whichever judge read them
    record: int  # its number in the run
    place: int  # among that record's verdicts
    item: str
    judged: Judged


Unit = Sequence[Slot]  # verdicts that are drawn together


class StoredLabels(BaseModel):
    """The content of labels.json. It holds no text."""

    format: int = FORMAT
    verdicts: str = ""  # the `fingerprint` of the run that was labelled
    labels: dict[str, str | None] = {}


def read_labels(folder: RunFolder) -> StoredLabels:
    if not (path := folder.path / LABELS).exists():
        return StoredLabels()
    try:
        stored = json.loads(path.read_bytes())
        refuse_later_format(path, stored["format"])
        return StoredLabels.model_validate(stored)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged. Restore it, or move it away to label afresh.") from error


def units_of(experiment: Experiment[Any], folder: RunFolder) -> list[Unit]:
    """In the order in which they are drawn, which owes nothing to the verdicts or the replies."""
    if not experiment.judging:
        return []
    settings = folder.info().settings
    how_read = digest({name: value for name, value in settings.items() if name != "limit"})
    units: dict[tuple[object, ...], list[Slot]] = defaultdict(list)
    alike = Counter[tuple[str, ...]]()
    for number, record in enumerate(folder.records(experiment.record)):
        conversation = (record.item, record.condition, record.user, record.arm)
        alike[conversation] += 1
        for place, judged in enumerate(experiment.judging.verdicts(record)):
            unit = (*conversation[:2], judged.unit) if judged.unit else (*conversation, alike[conversation])
            key = _key(judged, record, [how_read, place])
            units[unit].append(Slot(key, number, place, record.item, replace(judged, texts={})))
    return [units[unit] for unit in sorted(units, key=lambda unit: digest(settings.get("seed"), *unit))]


def _key(judged: Judged, record: Record, where: Sequence[object]) -> str:
    """Without the texts, it is known by its conversation's hash and all that decided which were read."""
    about = dict(judged.texts) or [record.item, record.stimulus, judged.unit, *where]
    meanings = sorted(set(judged.question.labels.values()))
    return "v" + digest(judged.question.name, meanings, about)[:15]  # no spreadsheet takes it for a number


def fingerprint(units: Sequence[Unit]) -> str:
    return digest([[(slot.key, slot.judged.verdict) for slot in unit] for unit in units])


def needed(unit: Unit, labels: Labels) -> Iterator[Slot]:
    """Without those that an earlier label makes needless. `labels` may grow meanwhile."""
    before, needless = "", False
    for slot in unit:
        unless = slot.judged.unless
        if not (needless := bool(unless) and (needless or labels.get(before) == unless)):
            yield slot
        before = slot.key


def labelled_units(units: Sequence[Unit], labels: Labels) -> Sequence[Unit]:
    """The sample. It ends at the first gap, as what someone chose to label beyond that is not random."""
    for number, unit in enumerate(units):
        if any(slot.key not in labels for slot in needed(unit, labels)):
            return units[:number]
    return units
