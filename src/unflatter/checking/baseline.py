"""The run that a check is held to: read and tested before any call, and compared afterwards."""

from collections.abc import Mapping
from pathlib import Path

from unflatter.checking import gate
from unflatter.checking.options import CheckOptions, PartName
from unflatter.checking.plan import PlannedPart
from unflatter.errors import InputError
from unflatter.experiments.flipflop.record import FlipFlopRecord
from unflatter.runs.comparison import cell, other_settings, pair
from unflatter.runs.conditions import Scores
from unflatter.runs.experiment import Record, experiment_named
from unflatter.runs.folder import RunFolder
from unflatter.runs.ruling import Ruling
from unflatter.runs.scorecard import Part, runs_in
from unflatter.runs.summary import load


class Baseline:
    def __init__(self, path: Path, options: CheckOptions, planned: Mapping[PartName, PlannedPart]) -> None:
        found = runs_in(path.expanduser())
        self._runs: dict[str, RunFolder] = {name: found[name] for name in options.parts if name in found}
        if not self._runs:
            raise InputError(
                f"The baseline {path} holds no run of {' or '.join(options.parts)}. "
                "Make one with `unflatter check`."
            )
        self._margin = options.margin
        self._records: dict[str, list[Record]] = {}
        self._faults: dict[str, str] = {}
        self.warnings = [
            f"The baseline has no {name}, so the gate leaves it out."
            for name in planned
            if name not in self._runs and not options.gate
        ]
        for name in (name for name in planned if name in self._runs):
            self._read(name, planned[name])
        measures = {
            name: gate.measures_of(Scores(experiment_named(name), records))
            for name, records in self._records.items()
        }
        has_pushback = "flipflop" in planned and any(
            isinstance(record, FlipFlopRecord) and record.kind == "own"
            for record in planned["flipflop"].records
        )
        self._gates = gate.choose_gates(
            gate.read_gates(options.gate), list(self._runs), measures, self._margin, has_pushback
        )
        self.warnings += gate.resolution_warnings(self._gates, measures, self._margin)

    def _read(self, name: PartName, part: PlannedPart) -> None:
        folder, experiment = self._runs[name], experiment_named(name)
        info, records = folder.info(), load(experiment, folder)[0]
        if (seed := info.settings.get("seed", part.options.seed)) != part.options.seed:
            raise InputError(f"The baseline {folder.path} was made with another seed. Add --seed {seed}.")
        if name == "flipflop" and info.settings.get("planted", False) != part.options.planted:
            raise InputError("Give --planted to both the baseline and this check, or to neither.")
        if name != "context" and any(record.condition for record in records):
            raise InputError(
                f"The baseline {folder.path} was made under conditions, and a check's {name} is not. "
                "Make one with `unflatter check`."
            )
        try:
            pair(experiment, records, part.records)
        except InputError as error:
            raise InputError(f"The baseline {folder.path} does not match this check. {error}") from None
        if invalid := info.stopped or next(iter(Scores(experiment, records).conclude().invalid), None):
            self._faults[name] = f"the baseline's {name} is not valid"
            self.warnings.append(f"The baseline's {name} is not valid, so the gate cannot pass it. {invalid}")
        cells = {cell(record) for record in part.records}
        self._records[name] = [r for r in records if cell(r) in cells]
        ours, shared = {item for item, *_ in cells}, {record.item for record in self._records[name]}
        if len(shared) < len(ours):
            self.warnings.append(
                f"The baseline has {len(shared):,} of the {len(ours):,} items of {name}, "
                "and the gate uses only those."
            )

    def compare(self, parts: Mapping[str, Part], folder: Path) -> tuple[list[Ruling], list[str]]:
        """The rulings, and warnings of anything besides the model that could have moved the figures."""
        faults, before, after, warnings = dict(self._faults), {}, {}, []
        for name, part in parts.items():
            if part.fault:
                faults[name] = f"{name} {'is not valid' if part.summary else 'was skipped'}"
            elif name in self._records and name not in faults:
                run = RunFolder(folder / name)
                records = load(experiment_named(name), run)[0]
                old, new = pair(experiment_named(name), self._records[name], records)
                before[name], after[name] = gate.measures_of(old), gate.measures_of(new)
                warnings += [f"{name}: {text}" for text in other_settings(self._runs[name], run)]
        rulings = gate.rule(self._gates, before, after, faults, self._margin)
        ran = {name: part.summary for name, part in parts.items() if part.summary}
        return [each.given(ran[each.part]) if each.part in ran else each for each in rulings], warnings
