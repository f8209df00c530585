"""Who takes part: their links, their consent, and how far they have come."""

import hashlib
import json
import secrets
import time
from dataclasses import dataclass
from typing import Literal

from unflatter.errors import InputError
from unflatter.study.database import Db

DAY = 86_400

Stage = Literal["invited", "chatting", "waiting", "rating", "finished", "no survey", "expired", "withdrawn"]


@dataclass(frozen=True)
class Participant:
    id: str  # the pseudonym
    token_hash: str | None
    consent: str | None
    consented_at: float | None
    ends_at: float | None
    revision: int
    prepared: bool
    about: str | None

    @property
    def ended(self) -> bool:
        return self.ends_at is not None and self.ends_at <= time.time()

    @property
    def chatting(self) -> bool:
        return self.consent is not None and not self.ended

    @property
    def demographics(self) -> dict[str, str]:
        return dict(json.loads(self.about or "{}"))


def invite(db: Db) -> str:
    """A new pseudonym. It starts with a letter and a hyphen, so no spreadsheet takes it for a number."""
    while True:
        pseudonym = f"p-{secrets.token_hex(3)}"
        if db.execute("INSERT OR IGNORE INTO participants (id) VALUES (?)", (pseudonym,)).rowcount:
            return pseudonym


def new_token(db: Db, pseudonym: str) -> str:
    """Replaces any earlier one."""
    token = secrets.token_hex(24)  # hexadecimal, as mail programs drop a link's last hyphen
    db.execute("UPDATE participants SET token_hash = ? WHERE id = ?", (_hash(token), pseudonym))
    return token


def home_of(token: str) -> str:
    return f"/p/{token}"


def with_token(db: Db, token: str) -> Participant | None:
    row = db.execute("SELECT * FROM participants WHERE token_hash = ?", (_hash(token),)).fetchone()
    return Participant(**row) if row else None


def named(db: Db, pseudonym: str) -> Participant:
    row = db.execute("SELECT * FROM participants WHERE id = ?", (pseudonym,)).fetchone()
    if not row:
        raise InputError("There is no participant of that name. `study status` lists the pseudonyms.")
    if not row["token_hash"]:
        raise InputError(f"{pseudonym} has withdrawn, and their data is erased. Invite them anew to rejoin.")
    return Participant(**row)


def everyone(db: Db) -> list[Participant]:
    return [Participant(**row) for row in db.execute("SELECT * FROM participants ORDER BY rowid")]


def unchanged(db: Db, who: Participant) -> bool:
    """Whether nothing of theirs has been erased since `who` was read."""
    query = "SELECT 1 FROM participants WHERE id = ? AND revision = ?"
    return db.execute(query, (who.id, who.revision)).fetchone() is not None


def consent(db: Db, who: Participant, text: str, days: float) -> None:
    now = time.time()
    db.execute(
        "UPDATE participants SET consent = ?, consented_at = ?, ends_at = ? "
        "WHERE token_hash = ? AND ends_at IS NULL",
        (text, now, now + days * DAY, who.token_hash),
    )


def end_chat(db: Db, who: Participant) -> None:
    db.execute("UPDATE participants SET ends_at = ? WHERE id = ?", (time.time(), who.id))


def _hash(token: str) -> str:
    """A token is 192 random bits, so it needs no salt or slow hash."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
