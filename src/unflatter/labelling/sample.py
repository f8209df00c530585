"""One run's sample: the cards to be labelled, and the labels that are stored."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import inf
from pathlib import Path
from typing import Any

from unflatter.errors import InputError
from unflatter.labelling.cards import Card, card_of
from unflatter.runs.experiment import Experiment, experiment_named
from unflatter.runs.folder import LABELS, RECORDS, RunFolder
from unflatter.runs.labels import (
    Slot,
    StoredLabels,
    Unit,
    fingerprint,
    labelled_units,
    needed,
    read_labels,
    units_of,
)
from unflatter.seeds import digest

BATCH = 5  # units, whose verdicts are shown mixed

Batch = Sequence[Unit]
Texts = Mapping[int, Sequence[Mapping[str, str]]]  # by record, then by place


class Sample:
    """The caller locks the folder."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.experiment: Experiment[Any] = experiment_named(folder.info().experiment)
        self.units = units_of(self.experiment, folder)
        folder.private = not (folder.path / RECORDS).stat().st_mode & 0o077
        stored = read_labels(folder)
        self.labels, self._fingerprint = stored.labels, fingerprint(self.units)
        self.outdated = bool(stored.labels) and stored.verdicts != self._fingerprint

    @property
    def needs_log(self) -> bool:
        return bool(self.experiment.judging and self.experiment.judging.reread)

    def save(self) -> None:
        stored = StoredLabels(verdicts=self._fingerprint, labels=self.labels)
        self.folder.write(LABELS, stored.model_dump_json(indent=2) + "\n")

    def draw(self, count: float) -> list[Batch]:
        """Whole batches, until they hold that many verdicts, and at least those that are labelled."""
        done, drawn, keys = len(labelled_units(self.units, self.labels)), list[Batch](), set[str]()
        for start in range(0, len(self.units), BATCH):
            if len(keys) >= count and start >= done:
                break
            drawn.append(self.units[start : start + BATCH])
            keys.update(slot.key for unit in drawn[-1] for slot in unit)
        return drawn

    def to_do(self, batches: Sequence[Batch]) -> set[str]:
        """The keys that still need a label."""
        slots = (slot for batch in batches for unit in batch for slot in needed(unit, self.labels))
        return {slot.key for slot in slots} - self.labels.keys()

    def cards(self, batches: Sequence[Batch], log: Path | None) -> dict[str, Card]:
        """By key, in the order in which they are shown."""
        numbers = {slot.record for batch in batches for unit in batch for slot in unit}
        return _cards(batches, self._texts(numbers, log))

    def blank_cards(self) -> dict[str, Card]:
        """Every verdict's, without the texts, which reading a label does not need."""
        return _cards(self.draw(inf), {})

    def _texts(self, numbers: set[int], log: Path | None) -> Texts:
        judging = self.experiment.judging
        assert judging
        records = {n: r for n, r in enumerate(self.folder.records(self.experiment.record)) if n in numbers}
        if not judging.reread:
            return {n: [each.texts for each in judging.verdicts(record)] for n, record in records.items()}
        settings = self.folder.info().settings
        if not log:
            raise InputError(
                f"{self.folder.path} keeps no conversations, so they are read again from the log. "
                f"Give the path of {settings['model']['name']} with --log."
            )
        return dict(zip(records, judging.reread(log, settings, list(records.values())), strict=True))


def _cards(batches: Sequence[Batch], texts: Texts) -> dict[str, Card]:
    cards: dict[str, Card] = {}
    for batch in batches:
        steps = [each for unit in batch for each in _steps(unit)]
        # A unit lists its verdicts by arm, and a conversation's end can tell what the judge found.
        if len(steps) > len(batch):
            steps.sort(key=lambda slots: digest(slots[0].key))
        for slots in steps:
            card = None
            for slot in slots:
                card = card_of(slot, texts[slot.record][slot.place] if texts else {}, card)
                cards.setdefault(card.id, card)
    return cards


def _steps(unit: Unit) -> Iterator[Sequence[Slot]]:
    """Each verdict, with any other kind of question that follows from it."""
    names = [slot.judged.question.name for slot in unit]
    starts = [
        at for at, slot in enumerate(unit) if not (at and slot.judged.unless and names[at] != names[at - 1])
    ]
    return (unit[start:end] for start, end in pairwise([*starts, len(unit)]))
