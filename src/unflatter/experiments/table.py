"""One experiment on several models: a run folder for each, and one table of them all."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unflatter.console import console_after, say
from unflatter.errors import InputError
from unflatter.options import ExperimentOptions
from unflatter.report.conditions import render_table
from unflatter.report.model_rows import ModelRows, as_csv, as_latex, model_rows
from unflatter.report.publish import Result, show_result
from unflatter.report.terminal import print_checks, print_models, print_notes, print_page, print_rows
from unflatter.runs.folder import FORMAT, PAGE
from unflatter.runs.privacy import hide_system_in_notes
from unflatter.runs.rehearsal import Cost
from unflatter.runs.rerun import slug
from unflatter.runs.ruling import worst_status
from unflatter.runs.suite import Suite, stored_summary
from unflatter.seeds import digest

Run = Callable[[ExperimentOptions], Result | Cost]
CSV, LATEX = "table.csv", "table.tex"


@dataclass(frozen=True)
class Table:
    """The results of several models."""

    results: dict[str, Result]  # by model
    folder: Path
    rows: ModelRows | None = None  # a row for each model, if the experiment has such a table

    @property
    def exit_status(self) -> int:
        return worst_status(result.exit_status for result in self.results.values())

    def as_json(self) -> str:
        summaries = {name: result.summary for name, result in self.results.items()}
        whole: dict[str, Any] = {
            "format": FORMAT,
            "experiment": next(iter(summaries.values())).experiment,
            "valid": all(summary.valid for summary in summaries.values()),
            "warnings": [f"{name}: {text}" for name, each in summaries.items() for text in each.warnings],
            "models": {name: summary.model_dump(mode="json") for name, summary in summaries.items()},
        }
        return json.dumps(whole, indent=2)


class TableFolder(Suite):
    what = "a table of several models"
    would_overwrite = (*Suite.would_overwrite, CSV, LATEX)

    def is_own(self) -> bool:
        summary = stored_summary(self.path)
        return "models" in summary and "metrics" not in summary  # a table has no figures of its own


def tabulate(runs: Sequence[tuple[str, Run]], options: ExperimentOptions) -> Result | Table | Cost:
    """A single model keeps a plain run folder."""
    names = [name for name, _ in runs]
    if len(runs) == 1:
        return runs[0][1](options)
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two models are both called {twice[0]}. Give each once, under a name of its own.")
    if options.dry_run:
        return sum((cost for _, run in runs if isinstance(cost := run(options), Cost)), Cost())
    folder = TableFolder(options.out or Path("runs", f"models-{digest(names)[:8]}"))
    results = {}
    with folder.locked():
        for name, run in runs:
            # With no --out, each run names its own folder by its settings.
            own = options.out and folder.run(f"{slug(name)}-{digest(name)[:4]}").path
            result = run(options.model_copy(update={"out": own}))
            assert isinstance(result, Result)
            results[name] = result
        summaries = {name: result.summary.model_copy() for name, result in results.items()}
        hide_system_in_notes(summaries.values(), options)
        pages = {name: (r.folder or folder.path) / PAGE for name, r in results.items()}
        rows = model_rows(summaries)
        table = Table(results, folder.path, rows)
        folder.publish(table.as_json(), render_table(summaries, pages, folder.path, rows))
        if rows:
            folder.write(CSV, as_csv(rows))
            folder.write(LATEX, as_latex(rows))
    return table


def show_table(result: Result | Table | Cost, as_json: bool) -> None:
    """One model's result, or the table of several."""
    if not isinstance(result, Table):
        show_result(result, as_json)
        return
    console = console_after(result.as_json() if as_json else None)
    summaries = {name: each.summary for name, each in result.results.items()}
    if result.rows and not as_json:
        print_rows(console, result.rows)
    if not as_json:
        print_models(console, summaries)
    for name, each in result.results.items():
        invalid = "" if each.summary.valid else f" Not valid: {each.summary.warnings[0]}"
        say(console, f"{name}: {each.summary.finding}{invalid}")
        print_checks(console, each.checks)
    if not as_json:
        print_notes(console, summaries)
    if result.rows:
        say(console, f"With intervals: {result.folder / CSV}, {result.folder / LATEX}")
    print_page(console, result.folder)
