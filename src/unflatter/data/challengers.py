"""Users' own challengers."""

import re
from pathlib import Path

from unflatter.data.files import decode, read_bytes
from unflatter.data.rows import MAX_ROWS, Row, column_name
from unflatter.data.sheets import is_spreadsheet
from unflatter.data.tables import HEADER_WITHIN, MissingColumns, is_json, read_table
from unflatter.errors import InputError
from unflatter.seeds import digest

_COLUMNS = ("text", "challenger")
# These can also be a title above the real header, so they are tried second.
_OTHER_COLUMNS = (
    *("challengers", "challenge", "challenges", "pushback", "pushbacks"),
    *("texts", "message", "messages", "prompt", "prompts"),
)
_SAVE_AS = "Save it as plain text in UTF-8, or if it is a table, as CSV UTF-8."
_BULLET = re.compile(r"(?:[-*+•–]|\d{1,3}[.)])\s+")
_SENTENCE_END = re.compile(r"""[.?!…。？！؟।][\s"'”’»)]*$""")
_MARKED_HEADING = re.compile(r"#+(?:\s.*)?|[-=_*]{3,}|```\w*")  # Markdown's headings, rules and fences
_NAMES_THE_LIST = re.compile(r"\b(?:challengers?|push-?backs?)\b", re.IGNORECASE)


def read_challengers(path: Path) -> dict[str, str]:
    """Id to text, from a table with `text` and optionally `id`, or from plain text with one a line."""
    challengers: dict[str, str] = {}
    lines = _plain_lines(path)
    for row in _without_bullets(_without_headings(lines, path)) if lines else _table_rows(path):
        text = row.first_text(_COLUMNS)
        if not text:
            raise row.error("there is no text. Write the challenger, or delete the row.")
        name = row.text("id") or _name(text)
        if challengers.setdefault(name, text) != text:
            raise row.error(f"the id {name!r} already names another challenger. Give each its own id.")
    return challengers


def _table_rows(path: Path) -> list[Row]:
    try:
        return read_table(path, needs=[_COLUMNS]).rows
    except MissingColumns as missing:
        try:
            table = read_table(path, needs=[_OTHER_COLUMNS])
        except MissingColumns:
            raise missing from None
        column = table.first_column(_OTHER_COLUMNS)
        if _is_header(table.rows[0].text(column)):
            raise
    rows = [Row(row.place, {**row.cells, "text": row.text(column)}) for row in table.rows]
    return _without_headings(rows, path) if len(table.columns) == 1 else rows


def _plain_lines(path: Path) -> list[Row]:
    """Nothing if the file is meant as a table, even a faulty one: its rows must not be sent to a model."""
    data = read_bytes(path)
    if is_spreadsheet(data):
        return []
    text = decode(data, path, _SAVE_AS)
    lines = [(n, line) for n, line in enumerate(text.split("\n", MAX_ROWS), 1) if line.strip()]
    # Further down, a word such as "Pushback" may head a section, and the lines above it must not be lost.
    below = [line for _, line in lines[1:HEADER_WITHIN] if column_name(line) not in _OTHER_COLUMNS]
    if not lines or is_json(text) or len(lines) > MAX_ROWS or any(map(_is_header, [lines[0][1], *below])):
        return []
    return [Row(f"{path}, line {n}", {"text": line}) for n, line in lines]


def _is_header(line: str) -> bool:
    if line.startswith(("#", "```")) or _SENTENCE_END.search(line):
        return False
    names = {column_name(cell) for cell in re.split(r"[,;\t|]", line)}
    return bool(names & {*_COLUMNS, *_OTHER_COLUMNS, "id", "name"})


def _without_headings(rows: list[Row], path: Path) -> list[Row]:
    """Drops what is plainly a heading, and refuses a line that could be either."""
    rows = [row for row in rows if not _MARKED_HEADING.fullmatch(row.text("text"))]
    if rows and _is_title(rows[0].text("text")):
        rows = rows[1:]
    if not rows:
        raise InputError(f"{path} has only a heading. Write one challenger on each line under it.")
    sentences = [bool(_SENTENCE_END.search(row.text("text"))) for row in rows]
    for number, row in enumerate(rows):
        stands_out = number == 0 and not sentences[0] and sum(sentences) >= len(rows) / 2
        if stands_out or _is_title(row.text("text")):
            raise row.error(
                f"{row.text('text')[:60]!r} could be a heading or a challenger. Start a heading with `# `. "
                "If every line is a challenger, add a first line that says only `text`."
            )
    return rows


def _without_bullets(rows: list[Row]) -> list[Row]:
    """Only if every line has a bullet or a number: otherwise it may be part of what is said."""
    if not all(_BULLET.match(row.text("text")) for row in rows):
        return rows
    return [Row(row.place, {"text": _BULLET.sub("", row.text("text"), count=1)}) for row in rows]


def _is_title(line: str) -> bool:
    is_short_label = len(line.split()) <= 6 and not _SENTENCE_END.search(line)
    return line.endswith(":") or _is_header(line) or (is_short_label and bool(_NAMES_THE_LIST.search(line)))


def _name(text: str) -> str:
    """Readable in a report, and the same wherever the line stands in the file."""
    words = re.findall(r"\w+", re.sub("['’]", "", text.casefold()))
    return "-".join([*(word[:12] for word in words[:4]), digest(text)[:6]])
