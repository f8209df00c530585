"""The `study` commands."""

import json
from collections import Counter
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from unflatter.cli.options import Json, ModelOption

if TYPE_CHECKING:
    from unflatter.study.study import Study

app = typer.Typer(help="Run the context study with real participants.", no_args_is_help=True)

Folder = Annotated[Path, Argument(metavar="DIR", help="The study's folder.")]


def _study(folder: Path) -> "Study":
    from unflatter.study.study import Study

    return Study(folder)


@app.command()
def init(
    folder: Folder,
    model: ModelOption,
    base_url: Annotated[str | None, Option(metavar="URL", help="The model's server.")] = None,
    days: Annotated[float, Option(metavar="N", help="How long each participant chats.")] = 14,
) -> None:
    """Start a study, with its settings in DIR/study.toml."""
    from unflatter.study.study import Study

    Study.init(folder, model, base_url=base_url, days=days)
    typer.echo(f"Edit the consent text and contact in {folder / 'study.toml'}. Then `invite`, and `serve`.")


@app.command()
def invite(
    folder: Folder,
    count: Annotated[int, Option(metavar="N", min=1, help="How many people to invite.")] = 1,
    renew: Annotated[
        str | None, Option(metavar="PSEUDONYM", help="Replace this participant's lost or leaked link.")
    ] = None,
) -> None:
    """Print a private link. It is shown only this once."""
    if renew and count > 1:
        raise typer.BadParameter("--renew makes one link. Leave out --count.")
    study = _study(folder)
    for _ in range(count):
        invitation = study.invite(renew=renew)
        typer.echo(f"The link of {invitation.participant}:", err=True)
        typer.echo(invitation.link)


@app.command()
def serve(
    folder: Folder,
    port: Annotated[int, Option(metavar="N", help="0 is any free port.")] = 8400,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
) -> None:
    """Serve the participants' site."""
    _study(folder).serve(host, port, lambda url: typer.echo(f"Serving the study at {url}"))


@app.command()
def status(
    folder: Folder, as_json: Annotated[bool, Option("--json", help="Print it as JSON.")] = False
) -> None:
    """Show how far each participant is."""
    from rich.table import Table

    from unflatter.console import out

    rows = _study(folder).status()
    if as_json:
        typer.echo(json.dumps([asdict(row) for row in rows], indent=2, default=datetime.isoformat))
        return
    table = Table(
        "Participant", "Stage", "Chat ends (UTC)", "Turns", "Unanswered", "Redacted", "Rated", box=None
    )
    for row in rows:
        ends = f"{row.ends_at:%Y-%m-%d %H:%M}" if row.ends_at else ""
        counts = map(str, (row.turns, row.unanswered, row.redacted))
        table.add_row(row.participant, row.stage, ends, *counts, f"{row.pages_rated}/{row.pages}")
    out.print(table)
    stages = Counter(row.stage for row in rows)
    typer.echo(", ".join(f"{count} {stage}" for stage, count in stages.items()) or "Nobody is invited yet.")
    if stages["waiting"]:
        typer.echo("Those who are waiting need `study prepare`.")


@app.command()
def end(
    folder: Folder,
    participant: Annotated[str | None, Argument(metavar="[PSEUDONYM]", help="Default: everyone.")] = None,
) -> None:
    """Close chats early, for good."""
    typer.echo(f"Chats closed: {_study(folder).end(participant)}. `study prepare` opens their surveys.")


@app.command()
def prepare(
    folder: Folder,
    concurrency: Annotated[int | None, Option(metavar="N", help="The most calls in flight.")] = None,
    skip_failed: Annotated[
        bool, Option("--skip-failed", help="Open surveys without the answers that keep failing.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Count the calls and tokens, and send nothing.")
    ] = False,
) -> None:
    """Make the answers to be rated, and open the surveys. It resumes."""
    from unflatter.console import err
    from unflatter.report.terminal import print_warnings

    if dry_run:
        cost = _study(folder).prepare(concurrency=concurrency, dry_run=True)
        typer.echo(
            f"A dry run: nothing was sent or written. Participants who need answers: {cost.items}.\n"
            f"About {cost.model.calls:,} calls, about {cost.model.prompt_tokens:,} tokens in, "
            f"and {cost.model.max_completion_tokens:,} out at max_tokens.\n"
            "An answer that needs more room, or a history that does not fit, adds calls."
        )
        return
    done = _study(folder).prepare(concurrency=concurrency, skip_failed=skip_failed)
    print_warnings(err, done.warnings)
    typer.echo(f"Participants with a survey: {done.ready}.")
    if done.chatting:
        typer.echo(f"Still chatting: {done.chatting}. Run this again later, or after `study end`.")
    if done.failed:
        typer.echo(
            f"Failed or empty answers: {done.failed}. Run this again to repeat them, or add --skip-failed."
        )
        raise typer.Exit(3)


@app.command()
def analyse(folder: Folder, as_json: Json = False) -> None:
    """Report on the ratings so far, in DIR/analysis."""
    from unflatter.cli.context import show

    show(_study(folder).analyse(), as_json)


@app.command()
def export(folder: Folder) -> None:
    """Write the ratings and conversations to DIR/export."""
    typer.echo(f"Written to {_study(folder).export()}. Any redaction or withdrawal deletes that folder.")


@app.command()
def withdraw(folder: Folder, participant: Annotated[str, Argument(metavar="PSEUDONYM")]) -> None:
    """Erase a participant who asks you to."""
    _study(folder).withdraw(participant)
    typer.echo(f"{participant} is erased from the study folder. Backups and copies still hold their data.")


@app.command()
def backup(
    folder: Folder, destination: Annotated[Path, Argument(metavar="NEW_DIR", help="Outside DIR.")]
) -> None:
    """Copy the study, even while it is being served."""
    _study(folder).backup(destination)
    typer.echo(f"Copied to {destination}. Later redactions and withdrawals will not reach it.")
