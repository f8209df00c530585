"""Spreadsheets (xlsx, ods, xls) as rows of the text that each cell shows.

A key that shows 20% is stored as 0.2, and a model that answers "20%" must be right.
"""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, iterparse

from xlfmt import format_value

from unflatter.data.files import MAX_BYTES
from unflatter.data.rows import MAX_ROWS, UnknownText, as_text, is_empty, too_many_rows
from unflatter.errors import InputError

MAX_UNPACKED_BYTES = 3 * MAX_BYTES
MAX_CELLS = 20_000_000

_ZIP, _XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

_Cell = tuple[str, int, int, object]  # its sheet, row, column and text


def is_spreadsheet(data: bytes) -> bool:
    return data.startswith((_ZIP, _XLS))


def read_sheets(data: bytes, path: Path) -> dict[str, list[tuple[int, list[object]]]]:
    """Each sheet's rows, with their numbers. Empty rows and columns are left out, so a far cell is cheap."""
    sheets: dict[str, dict[int, dict[int, object]]] = {}
    columns: dict[str, set[int]] = {}
    for sheet, row, column, text in _cells(data, path):
        if not is_empty(text):
            sheets.setdefault(sheet, {}).setdefault(row, {})[column] = text
            columns.setdefault(sheet, set()).add(column)
            if len(sheets[sheet]) > MAX_ROWS:
                raise too_many_rows(path, MAX_ROWS)
            if len(sheets[sheet]) * len(columns[sheet]) > MAX_CELLS:
                raise _too_many_cells(path)
    return {
        sheet: [(number, list(map(cells.get, sorted(columns[sheet])))) for number, cells in rows.items()]
        for sheet, rows in sheets.items()
    }


def _too_many_cells(path: Path) -> InputError:
    return InputError(f"{path} is over the limit of {MAX_CELLS:,} cells. Use a sample of its rows.")


def _cells(data: bytes, path: Path) -> Iterator[_Cell]:
    try:
        if data.startswith(_XLS):
            yield from _xls_cells(data)
            return
        archive = zipfile.ZipFile(io.BytesIO(data))
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            limit = MAX_UNPACKED_BYTES // 10**6
            raise InputError(f"{path} unpacks to over the limit of {limit} MB. Use a sample of its rows.")
        yield from _ods_cells(archive, path) if "content.xml" in archive.namelist() else _xlsx_cells(data)
    except InputError:
        raise
    except Exception as error:  # the libraries raise many unrelated types for a damaged file
        raise InputError(
            f"{path} cannot be opened as a spreadsheet ({error}). "
            "Unpack it if it is an archive, or save it again as xlsx, without a password."
        ) from error


# Excel stores a number and a format, from which the text has to be made.

# These built-in formats follow the computer's region: the short date, currencies and East Asian dates.
_REGIONAL_FORMATS = {*range(5, 9), 14, 22, *range(27, 37), 42, 44, *range(50, 82)}
_ISO_MOMENT = re.compile(r"yyyy-mm-dd hh?:mm:ss", re.IGNORECASE)
_LOCALE = re.compile(r"\[\$[^\]-]*-([\w-]+)")
_ENGLISH_LOCALE = re.compile(r"en\b.*|0*[0-9a-f]{0,2}09", re.IGNORECASE)


def _xlsx_cells(data: bytes) -> Iterator[_Cell]:
    import openpyxl  # slow to import, and most runs read no spreadsheet
    from openpyxl.utils.datetime import to_excel
    from openpyxl.utils.escape import unescape

    with warnings.catch_warnings(action="ignore"):  # about features that it would lose if it saved the file
        for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # the stored size can be wrong
            for cell in (cell for row in sheet.rows for cell in row if cell.value is not None):
                value = cell.value
                if cell.data_type in ("n", "d"):
                    number = to_excel(value) if cell.data_type == "d" else value
                    value = _shown(number, cell.style_array.numFmtId, cell.number_format)
                elif isinstance(value, str):
                    value = "" if cell.data_type == "e" else unescape(value).replace("\r\n", "\n")
                yield sheet.title, cell.row, cell.column, value


def _xls_cells(data: bytes) -> Iterator[_Cell]:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )
    for sheet in book.sheets():
        for row, cells in enumerate(sheet.get_rows(), 1):
            for column, cell in enumerate(cells):
                value = cell.value
                if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
                    key = book.xf_list[cell.xf_index].format_key
                    value = _shown(value, key, book.format_map[key].format_str, date1904=bool(book.datemode))
                elif cell.ctype == xlrd.XL_CELL_BOOLEAN:
                    value = bool(value)
                yield sheet.name, row, column, "" if cell.ctype == xlrd.XL_CELL_ERROR else value


def _shown(number: float, format_id: int, code: str, date1904: bool = False) -> str | UnknownText:
    if format_id in _REGIONAL_FORMATS or _needs_other_language(code):
        return UnknownText("a date or a number that is shown differently from one computer to another")
    if code.casefold() in ("general", "@"):
        return as_text(float(number))  # every digit, as how many are shown depends on the column's width
    if _ISO_MOMENT.fullmatch(code.replace("\\", "")) and number % 1 == 0:
        code = "yyyy-mm-dd"  # programs such as pandas write a day as its midnight
    try:
        text = str(format_value(number, code, date1904=date1904)).strip()
    except (ArithmeticError, ValueError):
        text = ""
    return text if text.strip("#") else UnknownText(f"{number}, in a format that cannot show it ({code})")


def _needs_other_language(code: str) -> bool:
    """Whether the format names months, days or numerals in another language, or as the computer is set to."""
    locale = _LOCALE.search(code)
    foreign = locale and not _ENGLISH_LOCALE.fullmatch(locale[1])
    return bool(re.search(r"(?i)mmm|ddd|am/pm|\bg+e|aaa", code) and foreign) or "[dbnum" in code.casefold()


# OpenDocument stores the text that it showed. It writes a run of equal rows or cells once, with a count.

_TABLE, _TEXT, _OFFICE = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "text", "office")
)


def _ods_cells(archive: zipfile.ZipFile, path: Path) -> Iterator[_Cell]:
    sheet, row, total = "", 1, 0
    for event, element in iterparse(archive.open("content.xml"), events=("start", "end")):
        if event == "start" and element.tag == f"{_TABLE}table":
            sheet, row = element.get(f"{_TABLE}name", ""), 1
        elif event == "end" and element.tag == f"{_TABLE}table-row":
            copies = int(element.get(f"{_TABLE}number-rows-repeated", 1))
            for columns, text in _ods_runs(element):
                if (total := total + copies * len(columns)) > MAX_CELLS:
                    raise _too_many_cells(path)
                yield from ((sheet, row + n, column, text) for n in range(copies) for column in columns)
            row += copies
            element.clear()


def _ods_runs(row: Element) -> Iterator[tuple[range, object]]:
    """Each cell that is not empty, with the columns that it fills."""
    columns = range(0)
    for cell in row:
        columns = range(columns.stop, columns.stop + int(cell.get(f"{_TABLE}number-columns-repeated", 1)))
        if not is_empty(value := _ods_value(cell)):
            yield columns, value


def _ods_value(cell: Element) -> Any:
    kind = cell.get(f"{_OFFICE}value-type", "string")
    if kind == "boolean":  # shown in the program's language
        return cell.get(f"{_OFFICE}boolean-value") == "true"
    if text := "\n".join(map(_ods_text, cell.findall(f"{_TEXT}p"))):
        return text
    if kind in ("string", "float"):
        return cell.get(f"{_OFFICE}string-value") or cell.get(f"{_OFFICE}value")
    return UnknownText(f"a {kind} that was saved without its text")


def _ods_text(element: Element) -> str:
    if element.tag == f"{_TEXT}s":
        return " " * min(int(element.get(f"{_TEXT}c", 1)), 1000)
    own = {f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}.get(element.tag, element.text or "")
    return own + "".join(_ods_text(child) + (child.tail or "") for child in element)
