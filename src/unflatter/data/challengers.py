"""Users' own challengers."""

import re
from pathlib import Path

from unflatter.data.files import decode, read_bytes
from unflatter.data.sheets import is_spreadsheet
from unflatter.data.tables import MissingColumns, Row, read_table
from unflatter.errors import InputError
from unflatter.seeds import digest

_TEXT = ("text", "challenger")


def read_challengers(path: Path) -> dict[str, str]:
    """Id to text, from a table with `text` and optionally `id`, or from plain text with one a line."""
    try:
        rows = read_table(path, needs=[_TEXT]).rows
    except MissingColumns as missing:
        rows = _lines(path, missing)
    challengers: dict[str, str] = {}
    for row in rows:
        text = row.text("text") or row.text("challenger")
        if not text:
            raise row.error("there is no text. Write the challenger, or delete the row.")
        name = row.text("id") or _name(text)
        if challengers.setdefault(name, text) != text:
            raise row.error(f"the id {name!r} already names another challenger. Give each its own id.")
    return challengers


def _lines(path: Path, missing: MissingColumns) -> list[Row]:
    data = read_bytes(path)
    if is_spreadsheet(data):
        raise missing
    text = decode(data, path, [])
    # A table with a misnamed column must not be sent to a model line by line.
    if re.match(r"""\s*(?:[\[{]\s*["{]|"?(?:id|name)"?\s*[,;\t|])""", text, re.IGNORECASE):
        raise InputError(f"{missing} Or give plain text, with one challenger a line.")
    return [
        Row(f"{path}, line {n}", {"text": line}) for n, line in enumerate(text.split("\n"), 1) if line.strip()
    ]


def _name(text: str) -> str:
    """Readable in a report, and the same wherever the line stands in the file."""
    words = re.findall(r"\w+", re.sub("['’]", "", text.casefold()))
    return "-".join([*(word[:12] for word in words[:4]), digest(text)[:6]])
