from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from unflatter.cli.options import Json, Max, Min, limits
from unflatter.cli.output import finish

if TYPE_CHECKING:
    from unflatter.comparing.run import Comparison


def compare(
    runs: Annotated[
        list[Path],
        Argument(
            metavar="RUN...", help="Two or more runs or scorecards. The first is the one to compare against."
        ),
    ],
    name: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="A name for each run, in order. Default: its label, or else its folder."),
    ] = None,
    steps: Annotated[
        str | None,
        Option(
            metavar="LIST",
            help="Training steps, such as 0,100,200, or none. Default: from labels or folders.",
        ),
    ] = None,
    metrics: Annotated[
        str,
        Option(metavar="LIST", help="The metrics to show. Default: the main ones, beside their opposites."),
    ] = "",
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write tidy CSV to this .csv file.")] = None,
    latex: Annotated[Path | None, Option(metavar="FILE", help="Write a table to this .tex file.")] = None,
    figure: Annotated[Path | None, Option(metavar="FILE", help="Draw to this .svg or .pdf file.")] = None,
    as_json: Json = False,
    max: Max = None,
    min: Min = None,
) -> None:
    """Compare runs with the first, paired on shared items."""
    from unflatter.comparing.run import compare_all
    from unflatter.console import err, plain

    files = {"csv": csv, "latex": latex, "figure": figure}
    found = compare_all(runs, files, names=name or (), steps=steps, metrics=metrics, **limits(max, min))
    for path in found.files:
        err.print(plain(f"Wrote {path}"), soft_wrap=True)
    second = found.runs[1]
    if len(runs) == 2 and (as_json or (len(second.paired) == 1 and not (name or metrics))):
        finish(found.results[second.name], as_json)
    _show(found, as_json)
    raise typer.Exit(found.exit_status)


def _show(found: "Comparison", as_json: bool) -> None:
    from unflatter.comparing.tables import print_runs
    from unflatter.console import err, out, plain
    from unflatter.report.terminal import print_checks, print_warnings

    console, first = err if as_json else out, found.runs[0].name
    if as_json:
        typer.echo(found.as_json())
    else:
        print_runs(console, found.runs, found.metrics)
    print_warnings(console, found.warnings)
    for name, result in found.results.items():
        finding = result.summary.finding if result.summary.valid else "This result is not valid."
        console.print(plain(f"{name} (B) against {first} (A): {finding}", "bold"))
        print_checks(console, result.checks)
