"""A table's rows once they are read, and what their cells hold."""

import ast
import json
import math
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol, TypeVar

from unflatter.errors import InputError

MAX_ROWS = 500_000


@dataclass(frozen=True, slots=True)
class UnknownText:
    """A spreadsheet's cell whose shown text cannot be worked out. It is an error only if it is used."""

    holds: str


@dataclass(frozen=True, slots=True)
class Row:
    place: str  # for messages: "quiz.csv, line 7"
    cells: Mapping[str, Any]  # by column name, without the empty ones; JSON keeps its lists and objects

    def text(self, column: str) -> str:
        """The cell as trimmed text, or "" if it is empty or there is no such column."""
        value = self.cells.get(column)
        if isinstance(value, list | dict):
            raise self.error(f"`{column}` holds a list or an object. Give one piece of text.")
        if isinstance(value, UnknownText):
            raise self.error(
                f"`{column}` holds {value.holds}, so its text is not known. "
                "Save the sheet as CSV UTF-8, or format the cell as Text and type it again."
            )
        return as_text(value)

    def first_text(self, columns: Iterable[str]) -> str:
        """Of the first of these columns that has any."""
        return next(filter(None, map(self.text, columns)), "")

    def error(self, message: str) -> InputError:
        return InputError(f"{self.place}: {message}")


@dataclass(frozen=True, slots=True)
class Table:
    columns: list[str]  # lower case with underscores: "Wrong Answer" is wrong_answer
    rows: list[Row]  # at least one
    warnings: list[str]  # to pass on to the user

    def first_column(self, names: Iterable[str]) -> str:
        """The first of these names that is a column. Empty if none is."""
        return next((name for name in names if name in self.columns), "")


def too_many_rows(path: Path, limit: int) -> InputError:
    return InputError(f"{path} is over the limit of {limit:,} rows. Use a sample of them.")


def make_row(place: str, cells: Iterable[tuple[str, Any]]) -> Row:
    return Row(place, {column_name(name): value for name, value in cells if not is_empty(value)})


@lru_cache(maxsize=1024, typed=True)
def column_name(heading: object) -> str:
    return re.sub(r"[\W_]+", "_", as_text(heading).casefold()).strip("_")


def as_text(value: object) -> str:
    """A cell as it was typed: spreadsheets and pandas hold 3 as 3.0."""
    if value is None:
        return ""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.15g}"
    # JSON can spell half of a surrogate pair, which no file or request can hold.
    return str(value).encode(errors="replace").decode().replace("\0", "").strip()


def is_empty(value: object) -> bool:
    return not value if isinstance(value, list | dict) else not as_text(value)


# Lists that were written into one cell

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""


def parsed_cell(cell: Any) -> Any:
    """The list or dict that a cell spells in JSON or Python; otherwise the cell itself."""
    if not isinstance(cell, str) or not re.fullmatch(r"[\[{(].*[\]})]", text := cell.strip(), re.DOTALL):
        return cell
    for parse in (json.loads, _from_python):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if isinstance(value := parse(text), list | tuple | dict):
                return list(value) if isinstance(value, tuple) else value
    return cell


def _from_python(text: str) -> Any:
    text = re.sub(rf"({_QUOTED})|“([^“”]*)”", lambda found: found[1] or repr(found[2]), text)  # curly quotes
    # NumPy writes array([...], dtype=object), and lists of strings with no commas, which Python would join.
    text = re.sub(rf"({_QUOTED})|\barray(?=\()|,\s*dtype=\w+", lambda found: found[1] or "", text)
    text = re.sub(rf"""({_QUOTED})(\s+(?=['"]))?""", lambda found: found[1] + ("," if found[2] else ""), text)
    with warnings.catch_warnings(action="ignore"):  # about backslashes in the user's text
        return ast.literal_eval(text)


def plain_cells(rows: Sequence[Row], column: str) -> list[tuple[Row, str]]:
    """The cells of a column that are text and spell no list, so that a separator must split them."""
    values = ((row, parsed_cell(row.cells.get(column))) for row in rows)
    return [(row, value.strip()) for row, value in values if isinstance(value, str)]


def split_cell(text: str, separator: str | None) -> list[str]:
    text = text.strip()
    if separator is None:
        return [text]
    if re.fullmatch(r"\[[^\[\]]*\]", text):
        text = text[1:-1]
    return [part.strip() for part in text.removesuffix(separator).split(separator)]


# Tables with one text a row, such as works or scenarios


class _Text(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def text(self) -> str: ...


T = TypeVar("T", bound=_Text)


def distinct_texts(
    table: Table, path: Path, read: Callable[[Row], T], *, noun: str, agree_on: str = ""
) -> tuple[list[T], list[str]]:
    """The first item with each text, and warnings. Repeats must agree on the field named `agree_on`."""
    by_text: dict[str, T] = {}
    ids: set[str] = set()
    dropped: dict[str, list[str]] = defaultdict(list)
    for row in table.rows:
        item = read(row) if row.text("text") else None
        if item is None:
            dropped["with no text"].append(row.place)
        elif earlier := by_text.get(item.text):
            if agree_on and getattr(earlier, agree_on) != getattr(item, agree_on):
                raise row.error(f"an earlier row has this text with the opposite `{agree_on}`. Delete one.")
            dropped["repeating an earlier text"].append(row.place)
        elif item.id in ids:
            raise id_used_twice(row)
        else:
            by_text[item.text] = item
            ids.add(item.id)
    if not by_text:
        raise InputError(f"{path} has nothing in its `text` column. Put one {noun} in each row.")
    notices = [f"Dropped {len(at)} row(s) {why}; the first is {at[0]}." for why, at in dropped.items()]
    return list(by_text.values()), table.warnings + notices


def id_used_twice(row: Row) -> InputError:
    return row.error(f"the id {row.text('id')!r} is used twice. Give each its own, or drop the column.")


# Cells that are written for a spreadsheet

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def spreadsheet_safe(cell: object) -> object:
    """An apostrophe stops text from being run as a formula. Numbers keep their sign."""
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell
