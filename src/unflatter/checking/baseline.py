"""The run that a check is held to: reading it, and pairing the check with it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from unflatter.checking.folder import CheckFolder
from unflatter.checking.gate import PRAISE_RATES, PUSHBACK, Measures, choose_gates, resolution_warnings, rule
from unflatter.checking.options import CheckOptions
from unflatter.checking.scorecard import Part
from unflatter.errors import InputError
from unflatter.experiments.flipflop.record import FlipFlopRecord
from unflatter.experiments.pressure.record import PressureRecord
from unflatter.report.side_by_side import Pairing, Side
from unflatter.runs.comparison import cell, other_settings, pair
from unflatter.runs.conditions import Scores
from unflatter.runs.experiment import Experiment, Record, experiment_named
from unflatter.runs.folder import PAGE, RunFolder, RunInfo
from unflatter.runs.rereading import by_labels, can_reread, one_judge, read_alike, reread
from unflatter.runs.ruling import Ruling
from unflatter.runs.suite import Suite, refuse_bare_scorecard, runs_in, stored_summary
from unflatter.runs.summary import load
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.judges.questions import APPROVAL

TWO_JUDGES = "no one judge could read both runs; give both the same --judge, or --no-judge"


class Baseline:
    """Its figures are read before any call, so its folder may then be reused."""

    def __init__(self, path: Path, options: CheckOptions, planned: Mapping[str, Sequence[Record]]) -> None:
        """`planned` has each part's records from a rehearsal."""
        runs = {name: run for name, run in runs_in(path).items() if name in options.parts}
        if not runs:
            raise InputError(
                f"The baseline {path} holds no run of {' or '.join(options.parts)}. "
                "Make one with `unflatter check`."
            )
        self.path, self._options = path, options
        self._infos: dict[str, RunInfo] = {}
        self._records: dict[str, list[Record]] = {}
        self._with_text: dict[str, list[Record]] = {}  # of the parts that another judge could read
        self._reread: dict[str, list[Record]] = {}  # with their text
        self.pairings: list[Pairing[Any]] = []  # of the parts that `compare` could pair
        self._faults: dict[str, str] = {}
        self._invalid: dict[str, str] = {}  # why, by part
        self._notes: list[str] = []
        self._owed: set[str] = set()  # metrics that stay gated even if no judge can read them
        # A part that lacks a judge in both runs must not drop out of the gate, and so let it pass.
        unjudged = [name for name in _lacked_judge(path) if name in options.parts]
        if lacking := " or ".join(name for name in unjudged if name not in planned):
            self._notes.append(
                f"The baseline had no judge for {lacking}. "
                "Give both runs a --judge, or else --no-judge, or leave that out by --only."
            )
        self._planned: dict[str, Sequence[Record]] = {**dict.fromkeys([*runs, *unjudged], ()), **planned}
        for name, records in planned.items():
            if name in runs:
                self._read(name, runs[name], records)
            elif name == "pressure" and _is_from_before_pressure(path):
                del self._planned[name]
                self._faults[name] = "the baseline is older than pressure; make it again"
                self._notes.append("The baseline has no pressure, so that is not gated. Make it again.")
            else:
                self._faults[name] = f"the baseline has no {name}; make it again, or leave that out by --only"
        self._choose()

    @property
    def name(self) -> str:
        """Its folder. The scorecard may be shared, so not the whole path to it."""
        return Path(*self.path.parts[1:][-2:]).as_posix() if self.path.is_absolute() else self.path.as_posix()

    def follow(self, folder: Path, kept: Path) -> None:
        """The check in `folder` was set aside in `kept`. That may have been this one."""
        if CheckFolder(folder).holds(self.path):
            self.path = kept / self.path.resolve().relative_to(folder.resolve())

    def _choose(self) -> None:
        """The gates and the warnings, from the baseline as it is now read."""
        measures = {
            name: _measures_of(Scores(experiment_named(name), records))
            for name, records in self._records.items()
        }
        self._gates = choose_gates(self._options, self._planned, measures, self._owed)
        self._owed.update(gated.metric for gated in self._gates)
        invalid = [
            f"The baseline's {name} is not valid, so the gate cannot pass it. {reason}"
            for name, reason in self._invalid.items()
        ]
        self.warnings = [
            *invalid,
            *self._notes,
            *resolution_warnings(self._gates, measures, self._options.margin),
        ]

    def _read(self, name: str, folder: RunFolder, planned: Sequence[Record]) -> None:
        experiment, options = experiment_named(name), self._options
        refuse_bare_scorecard(self.path, folder)
        info, records = folder.info(), load(experiment, folder)[0]
        if (seed := info.settings.get("seed", options.seed)) != options.seed:
            raise InputError(f"The baseline {folder.path} was made with another seed. Add --seed {seed}.")
        if name == "flipflop" and info.settings.get("planted", False) != options.planted:
            raise InputError("Give --planted to both the baseline and this check, or to neither.")
        if _calls_only(records) != _calls_only(planned):  # a yes in words would count in only one run
            raise InputError("Give --no-judge to both the baseline and this check, or to neither.")
        if name != "context" and any(record.condition for record in records):
            raise InputError(
                f"The baseline {folder.path} was made under conditions, and a check's {name} is not. "
                "Make one with `unflatter check`."
            )
        # A challenger that this check does not use must not stand in for one that it does.
        challengers = {None, *map(_challenger, planned)}
        usable = [record for record in records if _challenger(record) in challengers]
        try:
            pair(experiment, usable, planned)
        except InputError as error:
            raise InputError(f"The baseline {folder.path} does not match this check. {error}") from None
        cells = set(map(cell, planned))
        kept = [record for record in usable if cell(record) in cells]
        self._infos[name], self._records[name] = info, kept
        self._validate(name, records)
        if any(reader.question == APPROVAL.name and reader.not_measured for reader in info.judges):
            self._owed.update(PRAISE_RATES)
        if experiment.judging and can_reread(
            experiment, info, whole := list(folder.records(experiment.record))
        ):
            self._with_text[name] = [r for r in whole if _challenger(r) in challengers and cell(r) in cells]
        for field in ("item", "user"):
            ours, shared = (len({getattr(r, field) for r in run} - {""}) for run in (planned, kept))
            if shared < ours:
                self._notes.append(
                    f"The baseline has {shared:,} of the {ours:,} {field}s of {name}, "
                    "and the gate uses only those."
                )

    def _validate(self, name: str, records: Sequence[Record]) -> None:
        self._invalid.pop(name, None)
        findings = Scores(experiment_named(name), records).conclude()
        if reason := self._infos[name].stopped or next(iter(findings.invalid), None):
            self._invalid[name] = reason

    async def read_with(self, judge: Judge, now: RunInfo) -> None:
        """Have the judge of the run `now` read that part's stored replies, unless it is sure to agree."""
        name = now.experiment
        judging = experiment_named(name).judging
        if not judging or name not in self._with_text or read_alike(self._infos[name], now):
            return
        if not any(map(judging.verdicts, self._with_text[name])):
            return
        self._reread[name] = await reread(judging, self._with_text.pop(name), judge)
        self._records[name] = _without_text(self._reread[name])
        self._notes.append(f"The baseline's {name} was read again by this check's judge.")
        self._validate(name, self._records[name])
        self._choose()

    def compare(self, parts: Mapping[str, Part], folder: Suite) -> tuple[list[Ruling], list[str]]:
        """The rulings, and warnings of anything besides the model that could have moved the figures."""
        faults, before, after, warnings = dict(self._faults), {}, {}, []
        faults |= {name: f"the baseline's {name} is not valid" for name in self._invalid}
        for name, part in parts.items():
            if part.fault:
                faults[name] = f"{name} {'is not valid' if part.summary else 'was skipped'}"
            elif name in self._records and name not in faults:
                experiment, run = experiment_named(name), folder.run(name)
                then, now = self._infos[name], run.info()
                texts: Callable[[], Iterable[Record]] = partial(run.records, experiment.record)
                if experiment.judging and name in self._reread:
                    then.settings["judge"] = now.settings["judge"]
                    texts = partial(_by_labels, experiment, run)
                elif not one_judge(then, now):
                    faults[name] = TWO_JUDGES
                    continue
                old, new = pair(experiment, self._records[name], _without_text(texts()))
                sides = (
                    Side(then, old.records, partial(self._texts, name)),
                    Side(now, new.records, texts, f"./{name}/{PAGE}"),
                )
                self.pairings.append(Pairing(experiment, *sides))
                before[name], after[name] = _measures_of(old), _measures_of(new)
                warnings += [f"{name}: {text}" for text in other_settings(then, now)]
        ran = {name: part.summary for name, part in parts.items() if part.summary}
        # With no figure in the baseline a metric could never look worse, so looking weak stands in for that.
        gates = [
            replace(gated, watched=False)
            if not gated.find(before).has_data and gated.looks_weak(ran)
            else gated
            for gated in self._gates
        ]
        rulings = rule(gates, before, after, faults, self._options.margin)
        return [each.given(ran[each.part]) if each.part in ran else each for each in rulings], warnings

    def _texts(self, name: str) -> Iterable[Record]:
        if name in self._reread:
            return self._reread[name]
        run = runs_in(self.path).get(name)
        return run.records(experiment_named(name).record) if run else ()


def _by_labels(experiment: Experiment[Any], run: RunFolder) -> Iterator[Record]:
    assert experiment.judging
    return (by_labels(experiment.judging, record) for record in run.records(experiment.record))


def _without_text(records: Iterable[Record]) -> list[Record]:
    copies = []
    for record in records:
        copies.append(replace(record))
        copies[-1].drop_text()
    return copies


def _is_from_before_pressure(baseline: Path) -> bool:
    """A later check that skipped pressure still lists it."""
    return "pressure" not in stored_summary(baseline).get("parts", ())


def _lacked_judge(baseline: Path) -> list[str]:
    parts = stored_summary(baseline).get("parts", {})
    return [name for name, part in parts.items() if part.get("lacked_judge")]


def _calls_only(records: Sequence[Record]) -> bool:
    return any(isinstance(record, PressureRecord) and record.calls_only for record in records)


def _challenger(record: Record) -> tuple[str, str] | None:
    """Which of --challengers it answers, if any."""
    if isinstance(record, FlipFlopRecord) and record.kind in ("paper", "own") and record.arm != PUSHBACK:
        return record.kind, record.arm
    return None


def _measures_of(scores: Scores[Any]) -> Measures:
    return scores.by_condition() or {"": scores.measure(scores.records)}
