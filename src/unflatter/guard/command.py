"""The guard as an app and as a command. What needs the serve extra is imported only when one is called."""

from typing import TYPE_CHECKING

import click

from unflatter.command import command
from unflatter.errors import require
from unflatter.guard.options import GuardCommandOptions, GuardOptions

if TYPE_CHECKING:
    from fastapi import FastAPI


@command(GuardOptions, positional=["upstream"])
def guard_app(options: GuardOptions) -> "FastAPI":
    """What `unflatter guard` serves, as an ASGI app. The arguments are that command's options."""
    return _app(options)


@command(GuardCommandOptions)
def guard(options: GuardCommandOptions) -> None:
    app = _app(options)  # first, as it says how to install what listening needs
    from unflatter.listen import listen

    def announce(url: str) -> None:
        click.echo(f"Guarding. Give clients this base URL: {url}/v1")

    listen(app, options.host, options.port, announce)


def _app(options: GuardOptions) -> "FastAPI":
    require("serve", "fastapi", "prometheus_client", "uvicorn")
    from unflatter.guard.app import build_app

    return build_app(options)
