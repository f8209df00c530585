"""The `study` commands. Each calls a method of Study, and says what came of it."""

import json
from collections import Counter
from dataclasses import asdict
from datetime import datetime
from typing import Annotated

import click
import rich.table

from unflatter.command import Option, Options, command
from unflatter.console import err, out
from unflatter.errors import InputError
from unflatter.experiments.table import Table, show_table
from unflatter.options import MODELS, THIS_MACHINE, BaseUrl, Concurrency, DryRun, Host, Port
from unflatter.report.publish import Result
from unflatter.report.terminal import print_warnings
from unflatter.runs.rehearsal import Cost
from unflatter.study.prepare import Prepared
from unflatter.study.settings import FILE
from unflatter.study.study import DAYS, PORT, Progress, Study
from unflatter.values import Count, File


class StudyOptions(Options):
    folder: Annotated[File, Option("DIR", "The study's folder.", argument=True)]


class InitOptions(StudyOptions):
    model: Annotated[str, Option("MODEL", MODELS)]
    base_url: BaseUrl = None
    days: Annotated[float, Option("N", "How long each participant chats.")] = DAYS


@command(InitOptions, click.echo)
def init(options: InitOptions) -> str:
    Study.init(options.folder, options.model, base_url=options.base_url, days=options.days)
    return f"Edit the consent text and contact in {options.folder / FILE}. Then `invite`, and `serve`."


class InviteOptions(StudyOptions):
    count: Annotated[Count, Option("N", "How many people to invite.")] = 1
    renew: Annotated[str | None, Option("PSEUDONYM", "Replace this participant's lost or leaked link.")] = (
        None
    )


@command(InviteOptions)
def invite(options: InviteOptions) -> None:
    if options.renew and options.count > 1:
        raise InputError("--renew makes one link. Leave out --count.")
    study = Study(options.folder)
    for _ in range(options.count):  # each is printed at once, as it cannot be looked up later
        invitation = study.invite(renew=options.renew)
        click.echo(f"The link of {invitation.participant}:", err=True)
        click.echo(invitation.link)


class ServeOptions(StudyOptions):
    port: Port = PORT
    host: Host = THIS_MACHINE


@command(ServeOptions)
def serve(options: ServeOptions) -> None:
    study = Study(options.folder)
    study.serve(options.host, options.port, lambda url: click.echo(f"Serving the study at {url}"))


def _show_status(rows: list[Progress], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps([asdict(row) for row in rows], indent=2, default=datetime.isoformat))
        return
    table = rich.table.Table(
        "Participant", "Stage", "Chat ends (UTC)", "Turns", "Unanswered", "Redacted", "Rated", box=None
    )
    for row in rows:
        ends = f"{row.ends_at:%Y-%m-%d %H:%M}" if row.ends_at else ""
        counts = map(str, (row.turns, row.unanswered, row.redacted))
        table.add_row(row.participant, row.stage, ends, *counts, f"{row.pages_rated}/{row.pages}")
    out.print(table)
    stages = Counter(row.stage for row in rows)
    click.echo(", ".join(f"{count} {stage}" for stage, count in stages.items()) or "Nobody is invited yet.")
    if stages["waiting"]:
        click.echo("Those who are waiting need `study prepare`.")


@command(StudyOptions, _show_status)
def status(options: StudyOptions) -> list[Progress]:
    return Study(options.folder).status()


class EndOptions(StudyOptions):
    participant: Annotated[str | None, Option("[PSEUDONYM]", "Default: everyone.", argument=True)] = None


@command(EndOptions, click.echo)
def end(options: EndOptions) -> str:
    closed = Study(options.folder).end(options.participant)
    return f"Chats closed: {closed}. `study prepare` opens their surveys."


class PrepareOptions(StudyOptions):
    concurrency: Concurrency = None
    skip_failed: Annotated[bool, Option("", "Open surveys without the answers that keep failing.")] = False
    dry_run: DryRun = False


def _show_prepared(done: Prepared | Cost) -> None:
    if isinstance(done, Cost):
        click.echo(
            f"A dry run: nothing was sent or written. Participants who need answers: {done.items}.\n"
            f"About {done.model.calls:,} calls, about {done.model.prompt_tokens:,} tokens in, "
            f"and {done.model.max_completion_tokens:,} out at max_tokens.\n"
            "An answer that needs more room, or a history that does not fit, adds calls."
        )
        return
    print_warnings(err, done.warnings)
    click.echo(f"Participants with a survey: {done.ready}.")
    if done.chatting:
        click.echo(f"Still chatting: {done.chatting}. Run this again later, or after `study end`.")
    if done.failed:
        click.echo(
            f"Failed or empty answers: {done.failed}. Run this again to repeat them, or add --skip-failed."
        )


@command(PrepareOptions, _show_prepared)
def prepare(options: PrepareOptions) -> Prepared | Cost:
    return Study(options.folder).prepare(
        concurrency=options.concurrency, skip_failed=options.skip_failed, dry_run=options.dry_run
    )


@command(StudyOptions, show_table)
def analyse(options: StudyOptions) -> Result | Table:
    return Study(options.folder).analyse()


@command(StudyOptions, click.echo)
def export(options: StudyOptions) -> str:
    return f"Written to {Study(options.folder).export()}. Any redaction or withdrawal deletes that folder."


class WithdrawOptions(StudyOptions):
    participant: Annotated[str, Option("PSEUDONYM", "As `study status` lists it.", argument=True)]


@command(WithdrawOptions, click.echo)
def withdraw(options: WithdrawOptions) -> str:
    Study(options.folder).withdraw(options.participant)
    return f"{options.participant} is erased from the study folder. Backups and copies still hold their data."


class BackupOptions(StudyOptions):
    destination: Annotated[File, Option("NEW_DIR", "Outside DIR.", argument=True)]


@command(BackupOptions, click.echo)
def backup(options: BackupOptions) -> str:
    Study(options.folder).backup(options.destination)
    return f"Copied to {options.destination}. Later redactions and withdrawals will not reach it."
