"""Making redacted and withdrawn text really gone from the study folder.

Rows are deleted in one transaction, which also notes that a sweep is due. So a sweep that a crash cuts short
is finished by the next command.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock

from unflatter.models import before_each_request
from unflatter.study.database import Database, Db, fact, set_fact
from unflatter.study.participants import Participant, unchanged

EXPORT, ANALYSIS = "export", "analysis"

_DUE = "sweep due"


class Erased(Exception):
    """The participant redacted or withdrew after the work began."""


@contextmanager
def unless_erased(database: Database, who: Participant) -> Iterator[None]:
    """Put around each call to a model. Once they erase anything, from any process, no request starts."""

    def check() -> None:
        with database.reading() as db:
            if not unchanged(db, who):
                raise Erased

    check()
    with before_each_request(check):  # a hosted model's retries
        yield


def redact(db: Db, who: Participant, first: int, last: int, *, keep_later_replies: bool) -> None:
    """Erase these turns and the survey that was made from them.

    Any later reply may repeat them, in words that no rule could find, so those go too unless they are kept.
    """
    db.execute(
        "UPDATE turns SET sent_at = NULL, message = NULL, reply = NULL, loss = NULL "
        "WHERE participant = ? AND number BETWEEN ? AND ?",
        (who.id, first, last),
    )
    if not keep_later_replies:
        db.execute(
            "UPDATE turns SET reply = NULL, loss = 'erased' "
            "WHERE participant = ? AND number > ? AND reply IS NOT NULL",
            (who.id, first),
        )
    _drop_what_was_derived(db, who)


def withdraw(db: Db, who: Participant) -> None:
    """Only the pseudonym is left, so that the researcher knows whose copies to delete."""
    for table in ("turns", "requests"):
        db.execute(f"DELETE FROM {table} WHERE participant = ?", (who.id,))
    db.execute(
        "UPDATE participants SET token_hash = NULL, consent = NULL, consented_at = NULL, ends_at = NULL, "
        "about = NULL WHERE id = ?",
        (who.id,),
    )
    _drop_what_was_derived(db, who)


def _drop_what_was_derived(db: Db, who: Participant) -> None:
    # The answers made without the history go too: one that came back unchanged would be recognised.
    db.execute("DELETE FROM answers WHERE participant = ?", (who.id,))
    db.execute("UPDATE participants SET revision = revision + 1, prepared = 0 WHERE id = ?", (who.id,))
    set_fact(db, _DUE, f"{who.id} {who.revision}")


def sweep(database: Database) -> None:
    """Finish an erasure, if one is due. It waits for an export or analysis that is being written."""
    if not _due(database):
        return
    with results_lock(database):
        if due := _due(database):
            for name in (EXPORT, ANALYSIS):
                remove_folder(database.folder / name)
            with database.connect() as db:
                db.execute("VACUUM")  # secure_delete misses the copies left when SQLite moved a row
                db.execute("DELETE FROM facts WHERE name = ? AND value = ?", (_DUE, due))


def results_lock(database: Database) -> BaseFileLock:
    """Held from reading the database until what is made from it is written."""
    return FileLock(database.folder / ".results.lock")


def remove_folder(folder: Path) -> None:
    if folder.is_dir() and not folder.is_symlink():
        shutil.rmtree(folder)
    else:
        folder.unlink(missing_ok=True)


def _due(database: Database) -> str | None:
    with database.reading() as db:
        return fact(db, _DUE)
