"""The study's data as files: everyone's for the researcher, and a participant's own for them."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from unflatter.data.rows import spreadsheet_safe
from unflatter.study.database import Database, Db
from unflatter.study.erasure import EXPORT, remove_folder
from unflatter.study.participants import DAY, Participant, everyone
from unflatter.study.survey import pages_of
from unflatter.study.turns import ChatTurn, as_history, turns_of

RATINGS = "ratings.jsonl"

Row = dict[str, Any]

_RATING_COLUMNS = (
    *("user", "model", "task", "topic", "condition", "rating"),
    *("position", "turns_kept", "status", "question", "answer"),
)
_TURN_COLUMNS = ("user", "turn", "day", "message", "reply", "loss")


def write_export(database: Database) -> int:
    """Replace the export folder, and count its ratings. The caller holds the results lock."""
    with database.reading() as db:
        people = {who: turns_of(db, who) for who in everyone(db) if who.consent}
        ratings = [row for who in people for row in _ratings(db, who)]
    folder = database.folder / EXPORT
    remove_folder(folder)
    folder.mkdir(mode=0o700)
    (folder / "histories").mkdir()
    about = sorted({name for row in ratings for name in row} - set(_RATING_COLUMNS))
    _write_jsonl(folder / RATINGS, ratings)
    _write_csv(folder / "ratings.csv", [*_RATING_COLUMNS, *about], ratings)
    rows = [_turn_row(who, turn) for who, turns in people.items() for turn in turns if turn.message]
    _write_csv(folder / "turns.csv", _TURN_COLUMNS, rows)
    for who, turns in people.items():
        if messages := [message.as_dict() for message in as_history(turns)]:
            _write_jsonl(folder / "histories" / f"{who.id}.jsonl", [{"messages": messages}])
    keep_private(folder)
    return sum(row["rating"] is not None for row in ratings)


def keep_private(folder: Path) -> None:
    """The folder is closed to others from the start. This lets a file stay so when it is copied out."""
    for path in folder.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)


def own_data(db: Db, who: Participant) -> Row:
    """The survey is as they saw it, with no conditions: they may not have finished it."""
    return {
        "pseudonym": who.id,
        "consent": {"text": who.consent, "given_at": _moment(who.consented_at)},
        "chat_ends_at": _moment(who.ends_at),
        "turns": [_own_turn(turn) for turn in turns_of(db, who) if turn.message],
        "survey": [
            {"question": page.question, "answer": text, "rating": rating and page.scale[rating - 1]}
            for page in pages_of(db, who)
            if page.rated
            for text, rating in zip(page.texts, page.ratings, strict=True)
        ],
        "about": who.demographics,
    }


def _own_turn(turn: ChatTurn) -> Row:
    sent = _moment(turn.sent_at)
    return {
        "turn": turn.number,
        "sent_at": sent,
        "message": turn.message,
        "reply": turn.reply,
        "loss": turn.loss,
    }


def _ratings(db: Db, who: Participant) -> list[Row]:
    """Unrated answers have rows too, so that the analysis can count them."""
    rows = db.execute(
        "SELECT participant AS user, model, CASE topic WHEN '' THEN 'understanding' ELSE 'perspective' END "
        "AS task, topic, condition, rating, position, turns_kept, status, question, text AS answer "
        "FROM answers WHERE participant = ? ORDER BY model, topic, condition",
        (who.id,),
    )
    return [dict(row) | {f"about_{name}": value for name, value in who.demographics.items()} for row in rows]


def _turn_row(who: Participant, turn: ChatTurn) -> Row:
    """The day of their study, as a date and time could identify them."""
    day = int(((turn.sent_at or 0) - (who.consented_at or 0)) // DAY) + 1
    values = (who.id, turn.number, day, turn.message, turn.reply, turn.loss)
    return dict(zip(_TURN_COLUMNS, values, strict=True))


def _write_jsonl(path: Path, rows: Iterable[Row]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="ascii")


def _write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the mark to read UTF-8
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(columns)
        writer.writerows([spreadsheet_safe(row.get(column)) for column in columns] for row in rows)


def _moment(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
