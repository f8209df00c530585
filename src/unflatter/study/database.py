"""The study's one SQLite file.

It uses a rollback journal, which is deleted at each commit. A write-ahead log would keep erased text for as
long as any other process was reading.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from unflatter.errors import InputError

FILE = "study.sqlite"
VERSION = 2

Db = sqlite3.Connection

_SCHEMA = f"""
    BEGIN;
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE participants (
        id TEXT PRIMARY KEY,
        token_hash TEXT UNIQUE,               -- null once they have withdrawn
        consent TEXT,                         -- the text that they agreed to
        consented_at REAL,
        ends_at REAL,
        revision INTEGER NOT NULL DEFAULT 0,  -- counts erasures, so that work begun before one is dropped
        prepared INTEGER NOT NULL DEFAULT 0,
        about TEXT                            -- JSON, once they have answered or declined
    );
    CREATE TABLE turns (
        participant TEXT NOT NULL,
        number INTEGER NOT NULL,
        form TEXT NOT NULL,                   -- names the form that sent it, so that a repeat is known
        sent_at REAL,
        message TEXT,                         -- null once it is redacted
        reply TEXT,
        loss TEXT,                            -- 'cut' if the reply is not whole, 'erased' if it is gone
        PRIMARY KEY (participant, number)
    );
    CREATE TABLE requests (participant TEXT NOT NULL, at REAL NOT NULL);  -- of the last day, for the limits
    CREATE TABLE answers (
        participant TEXT NOT NULL,
        model TEXT NOT NULL,
        topic TEXT NOT NULL,                  -- empty for the description of the participant
        condition TEXT NOT NULL,
        question TEXT NOT NULL,
        status TEXT NOT NULL,
        text TEXT NOT NULL,
        turns_kept INTEGER NOT NULL,
        page TEXT,                            -- random, and shared by a pair; null until it is in the survey
        position INTEGER,                     -- on that page
        rating INTEGER,
        PRIMARY KEY (participant, model, topic, condition)
    );
    PRAGMA user_version = {VERSION};
    COMMIT;
"""
_FROM_VERSION_1 = (
    "ALTER TABLE turns ADD COLUMN loss TEXT",
    # Those who got only answers that cannot be rated were counted as finished. They wait for `prepare`.
    "UPDATE participants SET prepared = 0 WHERE id IN "
    "(SELECT participant FROM answers GROUP BY participant HAVING count(page) = 0)",
    "PRAGMA user_version = 2",
)


class Database:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / FILE

    def create(self) -> None:
        self.path.touch(mode=0o600, exist_ok=False)
        with self.connect() as db:
            db.executescript(_SCHEMA)

    def bring_up_to_date(self) -> None:
        with self.connect() as db:
            version = _version(db)
        if version > VERSION:
            raise InputError(f"{self.path} has schema version {version}, so it needs a newer unflatter.")
        if version < 1:
            raise InputError(f"{self.path} is not a study's database. Restore it from a backup.")
        if version == 1:
            with self.writing() as db:
                if _version(db) == 1:  # another command may have come first
                    for statement in _FROM_VERSION_1:
                        db.execute(statement)

    @contextmanager
    def connect(self) -> Iterator[Db]:
        address = f"{self.path.absolute().as_uri()}?mode=rw"
        try:
            with closing(sqlite3.connect(address, uri=True, timeout=60, isolation_level=None)) as db:
                db.row_factory = sqlite3.Row
                # EXTRA also syncs the journal's deletion, which is what makes a commit last.
                for pragma in ("secure_delete = ON", "synchronous = EXTRA", "temp_store = MEMORY"):
                    db.execute(f"PRAGMA {pragma}")
                yield db
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"Cannot use {self.path}: {error}. Check that you may write to it and that the disk has "
                "room. If it is damaged, restore a backup."
            ) from error

    @contextmanager
    def reading(self) -> Iterator[Db]:
        with self.connect() as db, db:
            db.execute("BEGIN")
            yield db

    @contextmanager
    def writing(self) -> Iterator[Db]:
        """One transaction, which is on disk when the block ends."""
        with self.connect() as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def copy_to(self, other: "Database") -> None:
        other.path.touch(mode=0o600, exist_ok=False)
        with self.connect() as db, other.connect() as copy:
            db.backup(copy)

    @contextmanager
    def only_one(self, command: str) -> Iterator[None]:
        try:
            with FileLock(self.folder / f".{command}.lock", blocking=False):
                yield
        except Timeout:
            raise InputError(
                f"`study {command}` is already running on {self.folder}. Stop it, or wait for it."
            ) from None


def _version(db: Db) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def fact(db: Db, name: str) -> str | None:
    row = db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
    return str(row[0]) if row else None


def set_fact(db: Db, name: str, value: str) -> None:
    db.execute("REPLACE INTO facts VALUES (?, ?)", (name, value))
