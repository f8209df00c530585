"""Stored runs and scorecards, each paired against the first."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from unflatter.command import command
from unflatter.comparing.figure import draw
from unflatter.comparing.inputs import (
    ComparedFolder,
    CompareOptions,
    find_source,
    output_path,
    read_metrics,
    read_names,
    read_steps,
)
from unflatter.comparing.judges import TWO_JUDGES, with_one_judge
from unflatter.comparing.page import render_comparison
from unflatter.comparing.tables import ComparedRun, latex_table, print_runs, tidy_csv, uneven_items
from unflatter.console import console_after, err, plain
from unflatter.errors import InputError
from unflatter.report.publish import Result, show_result
from unflatter.report.terminal import print_checks, print_warnings
from unflatter.runs.comparison import compare_runs
from unflatter.runs.experiment import experiment_named, metrics_of
from unflatter.runs.folder import FORMAT
from unflatter.runs.rereading import one_judge
from unflatter.runs.ruling import Limit, Ruling, check, read_limits, worst_ruling, worst_status
from unflatter.runs.summary import Summary, summarise
from unflatter.stats.intervals import Estimate

SCORECARD = "check"
EXTENSIONS = {"csv": [".csv"], "latex": [".tex"], "figure": [".svg", ".pdf"], "page": [".html"]}
FORMATS: dict[str, Callable[[Sequence[ComparedRun], Sequence[str]], bytes]] = {
    ".csv": tidy_csv,
    ".tex": latex_table,
    ".svg": partial(draw, kind="svg"),
    ".pdf": partial(draw, kind="pdf"),
}


@dataclass(frozen=True)
class Comparison:
    runs: list[ComparedRun]  # the first as given, then the others by step
    results: dict[str, Result]  # by name: what comparing each later run with the first alone gives
    metrics: list[str]  # to show; empty for the usual ones
    files: list[Path]
    named: bool = False  # the user gave the runs their names

    @property
    def exit_status(self) -> int:
        return worst_status(result.exit_status for result in self.results.values())

    @property
    def warnings(self) -> list[str]:
        """The pairs' own, each said once, then those about the whole."""
        names = defaultdict(list)
        for name, result in self.results.items():
            for warning in result.summary.warnings:
                names[warning].append(name)
        first = self.runs[0].name
        of_pairs = [f"{', '.join(these)} (B) against {first} (A): {text}" for text, these in names.items()]
        return [*of_pairs, *_about_all(self.runs)]

    def as_json(self) -> str:
        summaries = [result.summary for result in self.results.values()]
        parts = list(dict.fromkeys(part for run in self.runs for part in run.parts))
        whole = {
            "format": FORMAT,
            "experiment": parts[0] if len(parts) == 1 else SCORECARD,
            "valid": all(summary.valid for summary in summaries),
            "warnings": self.warnings,
            "runs": [_as_dict(run, self.results.get(run.name)) for run in self.runs],
        }
        return json.dumps(whole, indent=2)


def compare(
    a: str | Path,
    b: str | Path,
    *more: str | Path,
    max: Mapping[str, float] | None = None,
    min: Mapping[str, float] | None = None,
    names: Sequence[str] = (),
    steps: str | Sequence[int] | None = None,
    metrics: str | Sequence[str] = (),
    csv: str | Path | None = None,
    latex: str | Path | None = None,
    figure: str | Path | None = None,
    page: str | Path | None = None,
    **judge_options: Any,
) -> Result | Comparison:
    """Each metric as run `b` minus run `a`, paired on shared items. With more runs, a Comparison of all."""
    shown = {"names": names, "steps": steps, "metrics": metrics, "csv": csv, "latex": latex, "figure": figure}
    found = compare_all([a, b, *more], max=max, min=min, page=page, **shown, **judge_options)
    return found if more else found.results[found.runs[1].name]


def show_comparison(found: Comparison, as_json: bool) -> None:
    for path in found.files:
        err.print(plain(f"Wrote {path}"), soft_wrap=True)
    first, second, *more = found.runs
    if not (more or as_json or found.files):
        err.print(plain("To read the conversations that got worse, add --page changes.html", "dim"))
    if not more and (as_json or (len(second.paired) == 1 and not (found.named or found.metrics))):
        show_result(found.results[second.name], as_json)
        return
    console = console_after(found.as_json() if as_json else None)
    if not as_json:
        print_runs(console, found.runs, found.metrics)
    print_warnings(console, found.warnings)
    for name, result in found.results.items():
        finding = result.summary.finding if result.summary.valid else "This result is not valid."
        console.print(plain(f"{name} (B) against {first.name} (A): {finding}", "bold"))
        print_checks(console, result.checks)


@command(CompareOptions, show_comparison, positional=["runs"])
def compare_all(options: CompareOptions) -> Comparison:
    if len(options.runs) < 2:
        raise InputError("compare needs two runs or more. To see one run, use: unflatter report RUN")
    if options.page and len(options.runs) > 2:
        raise InputError("--page sets two runs side by side. Give the first run and one other.")
    paths = {
        kind: output_path(f"--{kind}", path, extensions)
        for kind, extensions in EXTENSIONS.items()
        if (path := getattr(options, kind))
    }
    sources = [find_source(path) for path in options.runs]
    known = metrics_of(part for source in sources for part in source.parts)
    limits, shown = read_limits(options.max, options.min, known), read_metrics(options.metrics, known)
    names, steps = read_names(sources, options.names), read_steps(sources, options.steps)
    with with_one_judge(sources, options) as read_alike:
        runs = _score(read_alike, names, steps)
        results = {run.name: _result(runs[0], run, limits) for run in runs[1:]}
        # All are made before any is written.
        contents = {
            path: FORMATS[path.suffix.lower()](runs, shown) for kind, path in paths.items() if kind != "page"
        }
        if page := paths.get("page"):
            contents[page] = render_comparison(read_alike, runs, results[runs[1].name], shown, page).encode()
    for path, content in contents.items():
        try:
            path.write_bytes(content)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error}. Check the disk's free space.") from error
    return Comparison(runs, results, shown, list(paths.values()), bool(options.names))


def _score(
    sources: Sequence[ComparedFolder], names: Sequence[str], steps: Sequence[int] | None
) -> list[ComparedRun]:
    runs = []
    for index, source in enumerate(sources):
        paired = _pair(sources[0], source, name_them=len(sources) > 2) if index else {}
        # No view shows the regressions, which are slow.
        own = {
            part: summarise(replace(experiment_named(part), regress=None), folder)
            for part, folder in source.parts.items()
        }
        runs.append(ComparedRun(names[index], source.path, steps[index] if steps else None, own, paired))
    return [runs[0], *sorted(runs[1:], key=lambda run: run.step or 0)]


def _pair(a: ComparedFolder, b: ComparedFolder, name_them: bool) -> dict[str, Summary]:
    shared = [part for part in a.parts if part in b.parts]
    if not shared:
        raise InputError(f"{a.path} is a {a.kind} and {b.path} is a {b.kind}. Give two of one kind.")
    paired = {}
    for part in shared:
        first, second = a.parts[part], b.parts[part]
        try:
            summary = paired[part] = compare_runs(experiment_named(part), first, second)
        except InputError as error:
            if not name_them and len(shared) == 1:
                raise
            raise InputError(f"{second.path} against {first.path}: {error}") from error
        summary.warnings += dict.fromkeys([*a.notes.get(part, ()), *b.notes.get(part, ())])
        if not one_judge(first.info(), second.info()):
            summary.valid, summary.warnings = False, [TWO_JUDGES, *summary.warnings]
    return paired


def _result(first: ComparedRun, run: ComparedRun, limits: Sequence[Limit]) -> Result:
    summary = next(iter(run.paired.values())) if len(run.paired) == 1 else _join(run.paired)
    missing = [
        f"{side} has no {part} part, so that part is not compared."
        for side, lacks, has in (("A", first, run), ("B", run, first))
        for part in has.parts
        if part not in lacks.parts
    ]
    summary = summary.model_copy(update={"warnings": [*missing, *summary.warnings]})
    return Result(summary, [_check(limit, run.paired) for limit in limits])


def _join(parts: Mapping[str, Summary]) -> Summary:
    """Two scorecards' parts as one summary."""
    every = parts.values()
    conditions = defaultdict(list)
    for summary in every:
        for name, metrics in summary.by.get("condition", {}).items():
            conditions[name].append(metrics)
    by = {"part": {part: summary.metrics for part, summary in parts.items()}}
    if conditions:
        by["condition"] = {name: _unambiguous(each) for name, each in conditions.items()}
    return Summary(
        experiment=SCORECARD,
        finding=" ".join(f"{experiment_named(part).title}: {each.finding}" for part, each in parts.items()),
        valid=all(summary.valid for summary in every),
        scored=all(summary.scored for summary in every),
        warnings=[f"In {part}: {text}" for part, summary in parts.items() for text in summary.warnings],
        metrics=_unambiguous([summary.metrics for summary in every]),
        by=by,
        items=sum(summary.items for summary in every),
        records=sum(summary.records for summary in every),
    )


def _unambiguous(parts: Sequence[Mapping[str, Estimate]]) -> dict[str, Estimate]:
    """Without names that several parts use, such as coverage: no one part's figure could stand for all."""
    uses = Counter(name for metrics in parts for name in metrics)
    return {name: found for metrics in parts for name, found in metrics.items() if uses[name] == 1}


def _check(limit: Limit, parts: Mapping[str, Summary]) -> Ruling:
    """It must hold in every part that has the metric."""
    rulings = {
        p: check(limit, each) for p, each in parts.items() if limit.metric in experiment_named(p).metrics
    }
    if not rulings:
        reason = "one side lacks the part that has this metric"
        return Ruling.of(str(limit), SCORECARD, "no data", reason, limit=limit)
    return worst_ruling(rulings, "in every part", "in") if len(rulings) > 1 else next(iter(rulings.values()))


def _about_all(runs: Sequence[ComparedRun]) -> Iterator[str]:
    first, *others = runs
    if uneven := list(uneven_items(runs)):
        yield f"Values are on each run's own items, and differences on shared ones. {' '.join(uneven)}"
    for run in runs:
        for part, own in run.parts.items():
            # Invalid pairs have said why already. A run can also be invalid on items that no pair uses.
            pairs = [each.paired.get(part) for each in (others if run is first else [run])]
            if not own.valid and all(paired is None or paired.valid for paired in pairs):
                yield f"The {part} run of {run.name} is invalid. {own.warnings[0]}"
            if part in run.paired and ("condition" in own.by) != ("condition" in first.parts[part].by):
                yield (
                    f"Only one of {run.name} and {first.name} ran {part} under conditions, so their "
                    "difference is of that run's pooled figure, and includes the effect of the context."
                )
    if first.step is not None and any((run.step or 0) < first.step for run in others):
        yield f"Differences are from {first.name}, which was given first but is not the earliest step."


def _as_dict(run: ComparedRun, result: Result | None) -> dict[str, Any]:
    return {
        "name": run.name,
        "folder": str(run.folder),
        "step": run.step,
        "parts": {
            part: own.model_dump(mode="json", exclude={"regressions"}) for part, own in run.parts.items()
        },
        "difference": result.summary.model_dump(mode="json") if result else None,
        "checks": [
            {"limit": str(each.limit), "verdict": each.verdict, "reason": each.reason}
            for each in (result.checks if result else ())
        ],
    }
