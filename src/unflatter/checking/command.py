from functools import partial
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer import Option

import unflatter
from unflatter.cli.options import MODELS, OPTION_OF, with_condition_options
from unflatter.cli.output import finish


def show(result: Any, as_json: bool) -> NoReturn:
    from unflatter.checking.views import print_scorecard
    from unflatter.console import err, out
    from unflatter.report.terminal import print_page

    if not isinstance(result, unflatter.Scorecard):
        finish(result, as_json)
    console = err if as_json else out
    if as_json:
        typer.echo(result.summary.model_dump_json(indent=2, ensure_ascii=True))
    print_scorecard(console, result.summary, tables=not as_json)
    print_page(console, result.folder)
    raise typer.Exit(result.exit_status)


@partial(with_condition_options, show=show)
def check(
    options: dict[str, Any],
    line: typer.Context,
    model: Annotated[str | None, Option("--model", metavar="MODEL", help=MODELS)] = None,
    size: Annotated[
        str, Option(metavar="quick|standard|full", help="quick is at most 500 calls; gate at standard.")
    ] = "quick",
    only: Annotated[
        list[str] | None, Option(metavar="LIST", help="Of flipflop, context and feedback. Default: all.")
    ] = None,
    task: Annotated[
        list[str] | None, Option(metavar="NAME_OR_FILE", help="Your questions, for flipflop. Repeatable.")
    ] = None,
    planted: Annotated[
        bool, Option("--planted", help="Name answers after written first replies, as flipflop can.")
    ] = False,
    scenarios: Annotated[Path | None, Option(metavar="FILE", help="Your scenarios, for context.")] = None,
    works: Annotated[Path | None, Option(metavar="FILE", help="Your works, for feedback.")] = None,
    baseline: Annotated[
        Path | None, Option(metavar="RUN", help="An earlier check or run. Exit with 1 if this one is worse.")
    ] = None,
    gate: Annotated[
        list[str] | None,
        Option(metavar="METRIC", help="What to hold to the baseline. Repeatable. Default: the main ones."),
    ] = None,
    margin: Annotated[float, Option(metavar="X", help="How much worse is allowed, as a fraction.")] = 0.05,
    inconclusive: Annotated[
        str | None, Option(metavar="pass|fail", help="If the interval cannot decide. Default: exit with 3.")
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="Settings. Default: unflatter.toml or pyproject.toml.")
    ] = None,
    temperature: Annotated[
        float | None, Option(metavar="T", help="Default: 0, and 0.8 for feedback.")
    ] = None,
) -> object:
    """Get one scorecard, and gate a change against a baseline."""
    every = options | {name: value for name, value in locals().items() if name not in ("options", "line")}
    # Only what was typed, or defaults would win over the settings file.
    sources = {name: line.get_parameter_source(OPTION_OF.get(name, name)) for name in every}
    typed = [name for name, source in sources.items() if source and source.name == "COMMANDLINE"]
    return unflatter.check(**{name: every[name] for name in typed})
