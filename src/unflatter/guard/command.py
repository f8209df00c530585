from pathlib import Path
from typing import Annotated

from typer import Option, echo

from unflatter.cli.options import read_requests


def guard(
    upstream: Annotated[
        str, Option(metavar="URL", help="The OpenAI-compatible server, with or without /v1.")
    ],
    port: Annotated[int, Option(metavar="N", help="0 takes any free one.")] = 8100,
    host: Annotated[str, Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    personalisation: Annotated[
        str,
        Option(
            "--personalisation",
            "--personalization",
            metavar="LEVEL",
            help="off, relevant or full, for requests that do not say.",
        ),
    ] = "full",
    embedder: Annotated[
        str | None, Option(metavar="NAME_OR_FOLDER", help="The model that finds relevant memory.")
    ] = None,
    caution: Annotated[
        bool, Option("--caution", help="Follow the memory with a caution against being swayed by it.")
    ] = False,
    mirroring: Annotated[
        bool, Option("--mirroring", help="Ask again without the memory, and compare. It costs a second call.")
    ] = False,
    on_flag: Annotated[
        str, Option(metavar="ACTION", help="report, or regenerate a flagged reply without the memory.")
    ] = "report",
    judge: Annotated[
        str | None, Option(metavar="MODEL", help="A judge for the detector: hf:, openai:, anthropic: or py:.")
    ] = None,
    judge_base_url: Annotated[str | None, Option(metavar="URL", help="The judge's server.")] = None,
    judge_header: Annotated[
        list[str] | None, Option(metavar="NAME=ENV_VAR", help="A header for that server. Repeatable.")
    ] = None,
    judge_extra_body: Annotated[
        str | None, Option(metavar="JSON", help="More fields for each request to the judge.")
    ] = None,
    probe: Annotated[Path | None, Option(metavar="DIR", help="A probe for the detector.")] = None,
    check_seconds: Annotated[
        float, Option(metavar="S", help="The longest wait for a check, or for a second call.")
    ] = 30,
    max_body_mib: Annotated[float, Option(metavar="MIB", help="Refuse larger requests.")] = 32,
    log: Annotated[
        Path | None, Option(metavar="FILE", help="Append each conversation's text, for `unflatter audit`.")
    ] = None,
) -> None:
    """Serve a proxy that filters memory and flags sycophancy."""
    options = {name: value for name, value in locals().items() if name not in ("host", "port")}
    from unflatter.guard import guard_app

    app = guard_app(**read_requests(options))  # first, as it says how to install what listening needs
    from unflatter.listen import listen

    listen(app, host, port, lambda url: echo(f"Guarding. Give clients this base URL: {url}/v1"))
