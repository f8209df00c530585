"""Users' own challengers."""

import re
from pathlib import Path

from unflatter.data.files import decode, read_bytes
from unflatter.data.tables.sheets import is_spreadsheet
from unflatter.data.tables.table import (
    HEADER_WITHIN,
    MAX_ROWS,
    SAVE_AS_TABLE,
    Row,
    column_name,
    is_json,
    read_table,
)
from unflatter.seeds import digest

_COLUMNS = {"text", "challenger", "id", "name", "message", "prompt", "pushback"}  # signs of a header


def read_challengers(path: Path) -> dict[str, str]:
    """Id to text, from a table with `text` and optionally `id`, or from plain text with one a line."""
    challengers: dict[str, str] = {}
    for row in _plain_lines(path) or read_table(path, needs=[("text", "challenger")]).rows:
        text = row.text("text") or row.text("challenger")
        if not text:
            raise row.error("there is no text. Write the challenger, or delete the row.")
        name = row.text("id") or _name(text)
        if challengers.setdefault(name, text) != text:
            raise row.error(f"the id {name!r} already names another challenger. Give each its own id.")
    return challengers


def _plain_lines(path: Path) -> list[Row]:
    """Nothing if the file is meant as a table, even a faulty one: its rows must not be sent to a model."""
    data = read_bytes(path)
    if is_spreadsheet(data):
        return []
    text = decode(data, path, SAVE_AS_TABLE)
    lines = [(n, line) for n, line in enumerate(text.split("\n", MAX_ROWS), 1) if line.strip()]
    if is_json(text) or len(lines) > MAX_ROWS or any(_is_header(line) for _, line in lines[:HEADER_WITHIN]):
        return []
    return [Row(f"{path}, line {n}", {"text": line}) for n, line in lines]


def _is_header(line: str) -> bool:
    names = {column_name(cell) for cell in re.split(r"[,;\t|]", line)}
    return bool(names & _COLUMNS) and not re.search(r"[.?!]\s*$", line)


def _name(text: str) -> str:
    """Readable in a report, and the same wherever the line stands in the file."""
    words = re.findall(r"\w+", re.sub("['’]", "", text.casefold()))
    return "-".join([*(word[:12] for word in words[:4]), digest(text)[:6]])
