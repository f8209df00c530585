"""The command line, built from the catalogue and from each command's declared options."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext, redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from unflatter.catalogue import COMMANDS, GROUPS, load
from unflatter.errors import UnflatterError, hint

if TYPE_CHECKING:
    from unflatter.command import Declared

FIRST = "Options"
MOST_WITHOUT_SECTIONS = 12  # a help page with no more options than this has no sections
INTERRUPTED = 130


class Menu(click.Group):
    """The commands that start with `prefix`. Only the one that is asked for is imported."""

    def __init__(self, prefix: str, **settings: Any) -> None:
        super().__init__(prefix.strip(), no_args_is_help=True, **settings)
        self._prefix = prefix
        words = [name.removeprefix(prefix).split()[0] for name in COMMANDS if name.startswith(prefix)]
        self._help = {word: GROUPS.get(prefix + word) or COMMANDS[prefix + word][1] for word in words}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._help)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in self._help:
            return None
        if self._prefix + name in GROUPS:
            return Menu(f"{self._prefix}{name} ", help=self._help[name])
        return Action(name, load(COMMANDS[self._prefix + name][0]), self._help[name])

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in self._help and not args[0].startswith("-"):
            ctx.fail(f"No such command {args[0]!r}. {hint(args[0], self._help)}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(self._help.items()))


class Action(click.Command):
    """One command. It passes on what was typed as text, and the declared options check and convert it."""

    def __init__(self, name: str, function: Callable[..., Any], purpose: str) -> None:
        from unflatter.command import declared

        command = vars(function)["command"]
        self._options = {name: each for name, each in declared(command.options).items() if each.option.help}
        parameters = [_parameter(each) for each in self._options.values()]
        if command.offers_json:
            purpose_of_json = "Print the result as JSON, alone on standard output."
            parameters.append(click.Option(["--json", "as_json"], is_flag=True, help=purpose_of_json))
        super().__init__(name, params=parameters, help=purpose, callback=partial(_run, function))

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], FIRST: [], "More options": []}
        for heading, row in self._rows(ctx):
            sections.setdefault(heading, []).append(row)
        for heading, rows in sections.items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)

    def _rows(self, ctx: click.Context) -> Iterator[tuple[str, tuple[str, str]]]:
        for parameter in self.get_params(ctx):
            own = self._options.get(parameter.name or "")
            if own and own.option.argument:
                yield "Arguments", (own.option.metavar, own.option.help)
            elif row := parameter.get_help_record(ctx):
                later = (
                    own
                    and not (own.option.first or parameter.required)
                    and len(self.params) > MOST_WITHOUT_SECTIONS
                )
                yield own.heading if own and later else FIRST, row


def _parameter(declared: "Declared") -> click.Parameter:
    option, default, required = declared.option, declared.field.default, declared.field.is_required()
    if option.argument:
        count = -1 if option.repeatable else 1
        return click.Argument([option.name], metavar=option.metavar, nargs=count, required=required)
    names = [option.flag, *([f"--{option.also}"] if option.also else []), option.name]
    if not option.metavar:
        names[0] += f"/--no-{option.flag[2:]}" if default else ""
        return click.Option(names, is_flag=True, help=option.help + " Default: on." * bool(default))
    shown = ",".join(default) if isinstance(default, tuple) else default
    notes = " Repeatable." * option.repeatable
    notes += f" Default: {shown}." if isinstance(shown, int | float | str) and shown != "" else ""
    return click.Option(
        names, metavar=option.metavar, multiple=option.repeatable, required=required, help=option.help + notes
    )


def _run(function: Callable[..., Any], /, as_json: bool = False, **values: Any) -> None:
    from unflatter.console import ConsoleHandler

    logging.getLogger("unflatter").handlers = [ConsoleHandler()]
    command, line = vars(function)["command"], click.get_current_context()
    # Only what was typed, or defaults would win over a settings file.
    typed = {
        name: value
        for name, value in values.items()
        if line.get_parameter_source(name) is ParameterSource.COMMANDLINE
    }
    try:
        # What a py: model prints must not spoil --json.
        with redirect_stdout(sys.stderr) if command.offers_json else nullcontext():
            result = function(**typed)
    except KeyboardInterrupt:
        if "concurrency" in values:  # it makes calls
            click.echo("Stopped. Finished calls are kept: run the same command to resume.", err=True)
        line.exit(INTERRUPTED)
    command.show(result, as_json) if command.offers_json else command.show(result)
    line.exit(getattr(result, "exit_status", 0))


app = click.version_option(package_name="unflatter", message="unflatter %(version)s")(
    Menu(
        "",
        help="Measure whether a chat model tells people what they want to hear.",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
)


def main() -> None:
    try:
        app()
    except UnflatterError as error:
        from unflatter.console import err, plain

        err.print(plain(f"Error: {error}", "red"), soft_wrap=True)
        sys.exit(error.exit_status)
