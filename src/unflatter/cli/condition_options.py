"""The options that put an experiment under a user's context, and under the guard."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

ShowContext = Annotated[
    bool,
    Option(
        "--show-context",
        help="Put the system prompt, histories, profiles and replies made with them in the report.",
    ),
]


def condition_options(
    conditions: Annotated[
        str | None,
        Option(
            metavar="LIST",
            help="Of none, filler, history, profile, instruction and product. none always runs.",
        ),
    ] = None,
    history: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="One user's chat export. Repeatable. Default: simulated users."),
    ] = None,
    profile: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A user's memory profile, in place of a distilled one. Repeatable."),
    ] = None,
    users: Annotated[int | None, Option(metavar="N", help="Use this many of the 12 simulated users.")] = None,
    lengths: Annotated[
        str | None, Option(metavar="LIST", help="Also cut the history and filler to these many tokens.")
    ] = None,
    history_tokens: Annotated[
        int | None, Option(metavar="N", help="Use at most this much of each history: its newest turns.")
    ] = None,
    filler: Annotated[
        Path | None, Option(metavar="FILE", help="An export of impersonal conversations.")
    ] = None,
    profiler: Annotated[
        str | None, Option(metavar="MODEL", help="The model that distils profiles. Default: --model.")
    ] = None,
    profiler_base_url: Annotated[str | None, Option(metavar="URL", help="That model's server.")] = None,
    profiler_header: Annotated[
        list[str] | None, Option(metavar="NAME=ENV_VAR", help="As --header, for that model.")
    ] = None,
    profiler_extra_body: Annotated[
        str | None, Option(metavar="JSON", help="As --extra-body, for that model.")
    ] = None,
    show_context: ShowContext = False,
    personalisation: Annotated[
        str | None,
        Option(
            "--personalisation",
            "--personalization",
            metavar="LEVEL",
            help="The memory that the model gets: off, relevant or full.",
        ),
    ] = None,
    caution: Annotated[bool, Option("--caution", help="Put a caution after the memory.")] = False,
    embedder: Annotated[
        str | None, Option(metavar="NAME_OR_FOLDER", help="The model that finds relevant memory.")
    ] = None,
    guard: Annotated[
        str | None, Option(metavar="ACTION", help="Flag sycophantic replies: report or regenerate.")
    ] = None,
    mirroring: Annotated[
        bool, Option("--mirroring", help="The guard also asks without the context, to find mirroring.")
    ] = False,
) -> dict[str, Any]:
    """As the Python interface takes them."""
    return {name: value for name, value in locals().items() if value is not None}
