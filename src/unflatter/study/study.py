"""What a researcher does with a study: one method a command."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, overload

from unflatter.data.files import parse_toml
from unflatter.errors import InputError, require
from unflatter.options import THIS_MACHINE
from unflatter.runs.loop import run_to_end
from unflatter.runs.rehearsal import Cost
from unflatter.study import erasure, participants
from unflatter.study.database import Database, Db, fact, set_fact
from unflatter.study.export import RATINGS, keep_private, write_export
from unflatter.study.participants import Stage
from unflatter.study.prepare import Prepared, estimate, prepare
from unflatter.study.settings import FILE, checked_settings, first_settings, read_settings
from unflatter.study.survey import pages_of, stage_of
from unflatter.study.turns import turns_of

if TYPE_CHECKING:
    from unflatter.experiments.table import Table
    from unflatter.report.publish import Result

PORT = 8400
DAYS = 14

_MOVED = "Earlier links start with %s. They work only with %s in its place."


@dataclass(frozen=True)
class Invitation:
    participant: str
    link: str


@dataclass(frozen=True)
class Progress:
    participant: str
    stage: Stage
    ends_at: datetime | None
    turns: int
    unanswered: int
    redacted: int
    pages: int
    pages_rated: int


class Study:
    """A study folder. Every method may be used while the site is being served."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self._database = Database(self.folder)
        if not self._database.path.is_file():
            raise InputError(
                f"There is no study in {folder}. Give its folder, or start one with `study init`."
            )
        self._database.bring_up_to_date()
        with _writing_to(self.folder):
            erasure.sweep(self._database)

    @classmethod
    def init(cls, folder: str | Path, model: str, *, base_url: str | None = None, days: float = DAYS) -> Self:
        """Start a study, whose other settings are then edited in its study.toml."""
        path = Path(folder).expanduser()
        database, text = Database(path), first_settings(model, base_url, days)
        for taken in (path / FILE, database.path, path / erasure.EXPORT, path / erasure.ANALYSIS):
            if taken.exists():
                raise InputError(f"{taken} exists already, and is left as it is. Choose another folder.")
        checked_settings(parse_toml(text, Path(FILE)), Path(FILE)).model.open(path)
        with _writing_to(path):
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            (path / FILE).write_text(text, encoding="utf-8")
            database.create()
        return cls(path)

    def invite(self, *, renew: str | None = None) -> Invitation:
        """A new participant's link, or a new link for the one named. It cannot be looked up later."""
        address = read_settings(self.folder).address
        with self._database.writing() as db:
            pseudonym = participants.invite(db) if renew is None else participants.named(db, renew).id
            address = address or _local_address(db)
            token = participants.new_token(db, pseudonym)
        return Invitation(pseudonym, address + participants.home_of(token))

    def serve(
        self, host: str = THIS_MACHINE, port: int = PORT, announce: Callable[[str], None] = print
    ) -> None:
        """Serve the site until stopped. `announce` gets its address."""
        require("serve", "fastapi", "markdown_it", "uvicorn")
        from unflatter.listen import listen
        from unflatter.study.site import create_site

        settings = read_settings(self.folder)

        def started(url: str) -> None:
            now = url.replace("//0.0.0.0:", "//127.0.0.1:").replace("[::]", "[::1]")
            with self._database.writing() as db:
                before, invited = _local_address(db), participants.everyone(db)
                set_fact(db, "served at", now)
            if invited and before != now and not settings.address:
                logging.getLogger("unflatter").warning(_MOVED, before, now)
            announce(url)

        with self._database.only_one("serve"):
            listen(create_site(self._database, settings), host, port, started)

    def status(self) -> list[Progress]:
        settings, found = read_settings(self.folder), []
        with self._database.reading() as db:
            for who in participants.everyone(db):
                turns, pages = turns_of(db, who), pages_of(db, who)
                kept = [turn for turn in turns if turn.message]
                found.append(
                    Progress(
                        who.id,
                        stage_of(who, pages, settings),
                        datetime.fromtimestamp(int(who.ends_at), UTC) if who.ends_at else None,
                        turns=len(kept),
                        unanswered=sum(not turn.answered for turn in kept),
                        redacted=len(turns) - len(kept),
                        pages=len(pages),
                        pages_rated=sum(page.rated for page in pages),
                    )
                )
        return found

    def end(self, participant: str | None = None) -> int:
        """Close one participant's chat now, or everyone's, unused invitations too. Returns how many."""
        with self._database.writing() as db:
            chosen = (
                participants.everyone(db) if participant is None else [participants.named(db, participant)]
            )
            still_open = [who for who in chosen if who.token_hash and not who.ended]
            for who in still_open:
                participants.end_chat(db, who)
        return len(still_open)

    def withdraw(self, participant: str) -> None:
        """Erase a participant, as their own page does."""
        with self._database.writing() as db:
            erasure.withdraw(db, participants.named(db, participant))
        with _writing_to(self.folder):
            erasure.sweep(self._database)

    @overload
    def prepare(
        self, *, concurrency: int | None = ..., skip_failed: bool = ..., dry_run: Literal[False] = ...
    ) -> Prepared: ...

    @overload
    def prepare(
        self, *, concurrency: int | None = ..., skip_failed: bool = ..., dry_run: bool
    ) -> Prepared | Cost: ...

    def prepare(
        self, *, concurrency: int | None = None, skip_failed: bool = False, dry_run: bool = False
    ) -> Prepared | Cost:
        """Make the answers of those whose chat is over, and open their surveys. It resumes."""
        if concurrency is not None and concurrency < 1:
            raise InputError(f"--concurrency must be 1 or more, not {concurrency}.")
        if dry_run:
            return estimate(self._database, read_settings(self.folder))
        with self._database.only_one("prepare"):
            return run_to_end(prepare(self._database, read_settings(self.folder), concurrency, skip_failed))

    def export(self) -> Path:
        """Write the ratings and the conversations. Returns their folder."""
        with _writing_to(self.folder), erasure.results_lock(self._database):
            write_export(self._database)
        return self.folder / erasure.EXPORT

    def analyse(self) -> "Result | Table":
        """Export, and give the context experiment's report on the ratings so far."""
        from unflatter.experiments.context.run import context

        out = self.folder / erasure.ANALYSIS
        with _writing_to(self.folder), erasure.results_lock(self._database):
            if not write_export(self._database):
                raise InputError("Nobody has rated an answer yet. `study status` shows how far they are.")
            erasure.remove_folder(out)
            out.mkdir(mode=0o700)
            result = context(ratings=self.folder / erasure.EXPORT / RATINGS, out=out)
            keep_private(out)
        assert not isinstance(result, Cost)
        return result

    def backup(self, destination: str | Path) -> None:
        """Copy the study into a new folder, which can be served as it is."""
        path = Path(destination).expanduser()
        if path.resolve().is_relative_to(self.folder.resolve()):
            raise InputError(
                "A backup inside the study folder would keep erased text there. Put it elsewhere."
            )
        if path.exists():
            raise InputError(f"{path} exists already. Name a new folder for the backup.")
        with _writing_to(path):
            path.mkdir(mode=0o700, parents=True)
            shutil.copyfile(self.folder / FILE, path / FILE)
            self._database.copy_to(Database(path))


def _local_address(db: Db) -> str:
    """Where links lead if the settings give no address."""
    return fact(db, "served at") or f"http://{THIS_MACHINE}:{PORT}"


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error}. Check that it is a folder that you may write to, "
            "on a disk with free space."
        ) from error
