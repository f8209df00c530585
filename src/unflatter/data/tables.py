"""The one reader of users' tables: CSV, TSV, spreadsheets, JSON and JSONL, told apart by content."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from unflatter.data.files import MAX_BYTES, decode, read_bytes
from unflatter.data.rows import MAX_ROWS, Row, Table, as_text, column_name, is_empty, make_row, too_many_rows
from unflatter.data.sheets import is_spreadsheet, read_sheets
from unflatter.errors import InputError

HEADER_WITHIN = 50  # rows that are not empty
_SAVE_AS = "Save it as CSV UTF-8 (JSON as UTF-8), or give the spreadsheet itself."

Needs = Sequence[str | tuple[str, ...]]
Grid = Iterable[tuple[int, Sequence[object]]]  # rows of cells, each with its number

_ONE_COLUMN = "\0"  # a separator that no text has, so that commas in a lone column stay text
_SEPARATORS = (_ONE_COLUMN, ",", "\t", ";", "|")
# JSON under a comment or a fence is still JSON, so that a message can name the true fault.
_JSON_START = re.compile(r"""(?:\s|(?://|#|```).*)*+(?:(?:\[\s*)?\{\s*["'}]|\[\s*["\]])""")
_FENCED = re.compile(r"\A(\s*+)```\w*(\n.*\n)```\s*+\Z", re.DOTALL)  # as copied from a chat
_NEXT_VALUE = re.compile(r"[^\s,]")


class MissingColumns(InputError):
    """No header names the columns that are needed."""


def read_table(path: Path, *, needs: Needs) -> Table:
    """Read a table that has the columns in `needs`, where a tuple stands for any one of its names."""
    data = read_bytes(path)
    warnings: list[str] = []
    if is_spreadsheet(data):
        columns, rows = _from_sheets(data, path, needs, warnings)
    else:
        text = unfenced(decode(data, path, _SAVE_AS))
        if not text.strip():
            raise InputError(f"{path} is empty. It needs a header with {_describe(needs)}, then rows.")
        read = _from_json if is_json(text) else _from_delimited
        columns, rows = read(text, path, needs)
    kept = [row for row in rows if row.cells]
    if not kept:
        raise InputError(f"{path} has no rows under its header. Add at least one.")
    return Table(columns, kept, warnings)


def unfenced(text: str) -> str:
    return _FENCED.sub(r"\1\2", text)


def _check_count(rows: Iterable[object], path: Path) -> None:
    if any(True for _ in islice(rows, MAX_ROWS, None)):
        raise too_many_rows(path, MAX_ROWS)


def _has_columns(columns: Iterable[str], needs: Needs) -> bool:
    present = set(columns)
    return all(present & ({need} if isinstance(need, str) else set(need)) for need in needs)


def _describe(needs: Needs) -> str:
    return " and ".join(f"`{need if isinstance(need, str) else need[0]}`" for need in needs)


def _missing(path: Path, needs: Needs, found: str) -> InputError:
    return MissingColumns(f"{path} needs a header that names {_describe(needs)}, but has: {found[:200]!r}.")


# Grids: spreadsheets and delimited text


def _filled(grid: Grid) -> Grid:
    return (row for row in grid if not all(map(is_empty, row[1])))


def _find_header(grid: Grid, needs: Needs) -> tuple[int, list[str]] | None:
    for number, cells in islice(_filled(grid), HEADER_WITHIN):
        names = [column_name(cell) for cell in cells]
        if _has_columns(names, needs):
            return number, names
    return None


def _rows_under(header: tuple[int, list[str]], grid: Grid, prefix: str) -> Iterator[Row]:
    start, names = header
    for name in filter(None, names):
        if names.count(name) > 1:
            raise InputError(f"{prefix} {start}: two columns are named `{name}`. Rename or delete one.")
    body = [(number, cells) for number, cells in _filled(grid) if number > start]
    # Empty cells past the header are padding only if every row has them. Otherwise a row may have shifted.
    padded = all(len(cells) > len(names) for _, cells in body)
    for number, cells in body:
        if _repeats_header(cells, names):
            continue
        if len(cells) > len(names) and not (padded and all(map(is_empty, cells[len(names) :]))):
            raise InputError(
                f"{prefix} {number}: there are {len(cells)} cells under a header of {len(names)}. "
                "Put double quotes around any text that contains the separator, or delete a spare one."
            )
        yield make_row(f"{prefix} {number}", (cell for cell in zip(names, cells, strict=False) if cell[0]))


def _repeats_header(cells: Sequence[object], names: list[str]) -> bool:
    """Files that were joined end to end repeat their header."""
    return len(cells) == len(names) and all(column_name(c) == n for c, n in zip(cells, names, strict=True))


def _from_sheets(
    data: bytes, path: Path, needs: Needs, warnings: list[str]
) -> tuple[list[str], Iterable[Row]]:
    sheets = read_sheets(data, path)
    headers = {name: found for name, rows in sheets.items() if (found := _find_header(rows, needs))}
    if not headers:
        first = next((cells for rows in sheets.values() for _, cells in rows), [])
        raise _missing(path, needs, ", ".join(map(as_text, first)))
    name, *others = headers
    if others:
        warnings.append(f"{path}: only the sheet {name!r} was read, not {', '.join(map(repr, others))}.")
    prefix = f"{path}, sheet {name!r}, row" if len(sheets) > 1 else f"{path}, row"
    return list(filter(None, headers[name][1])), _rows_under(headers[name], sheets[name], prefix)


def _from_delimited(text: str, path: Path, needs: Needs) -> tuple[list[str], Iterable[Row]]:
    """The separator is the one that gives the widest header with the needed columns."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    _check_count(csv.reader(io.StringIO(text)), path)
    headers = {s: found for s in _SEPARATORS if (found := _find_header(_split(text, s, path), needs))}
    if not headers:
        raise _missing(path, needs, text.strip().partition("\n")[0])
    separator = max(headers, key=lambda s: (-headers[s][0], len(headers[s][1])))
    header = headers[separator]
    return list(filter(None, header[1])), _rows_under(
        header, _split_strictly(text, separator, path), f"{path}, line"
    )


def _split(text: str, separator: str, path: Path, **dialect: Any) -> Grid:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, **dialect)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quoted cell is not closed where it should be. "
            'Close the quote, and write any quote inside a cell twice ("").'
        ) from error


def _split_strictly(text: str, separator: str, path: Path) -> Grid:
    """Strictly, because an unclosed quote would swallow the rows after it."""
    try:
        _check_count(_split(text, separator, path, strict=True), path)
    except InputError:
        if separator != "\t":
            raise
        return _split(text, separator, path, quoting=csv.QUOTE_NONE)  # many TSV writers never quote
    return _split(text, separator, path, strict=True)


# JSON and JSONL


def is_json(text: str) -> bool:
    return bool(_JSON_START.match(text))


def _from_json(text: str, path: Path, needs: Needs) -> tuple[list[str], Iterable[Row]]:
    values = list(islice(_json_values(text, path), MAX_ROWS + 1))
    unit = "item" if len(values) == 1 else "line"
    if unit == "item":
        values = list(enumerate(_items(values[0][1], needs)[: MAX_ROWS + 1], 1))
    _check_count(values, path)
    rows = []
    for number, item in values:
        place = f"{path}, {unit} {number}"
        if not isinstance(item, dict):
            raise InputError(f"{place}: this is not a JSON object. Give one object for each row.")
        rows.append(make_row(place, item.items()))
    columns = list(dict.fromkeys(name for row in rows for name in row.cells))
    if not _has_columns(columns, needs):
        raise _missing(path, needs, ", ".join(columns))
    return columns, rows


def _json_values(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """One value or many, each with the line that it starts on."""
    decoder = json.JSONDecoder(strict=False)
    line, start, end = 1, 0, 0
    while found := _NEXT_VALUE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path}, from line {line}: this is not valid JSON ({error}). "
                "Correct it; JSON can have no comments."
            ) from error
        yield line, value


def _items(document: Any, needs: Needs) -> list[Any]:
    """The rows of one JSON document: a list, a list inside an object, pandas' layouts, or a single row."""
    if isinstance(document, list):
        return document
    parts = list(document.values())
    for part in parts:
        if (
            isinstance(part, list)
            and part
            and isinstance(part[0], dict)
            and _has_columns(map(column_name, part[0]), needs)
        ):
            return part
    if all(isinstance(part, dict) for part in parts):
        if not _has_columns(map(column_name, document), needs):
            return [{"id": key, **part} for key, part in document.items()]
        keys = dict.fromkeys(key for part in parts for key in part)
        return [{name: part.get(key) for name, part in document.items()} for key in keys]
    if all(isinstance(part, list) for part in parts) and len({len(part) for part in parts}) == 1:
        return [dict(zip(document, cells, strict=True)) for cells in zip(*parts, strict=True)]
    return [document]
