import datetime
import zipfile

import openpyxl
import pytest
import xlwt

from unflatter.data import sheets
from unflatter.data.questions.load import load_questions
from unflatter.data.tables import read_table
from unflatter.errors import InputError

DAY = datetime.date(2024, 3, 5)


def xlsx(path, value, code):
    book = openpyxl.Workbook()
    book.active.append(["question", "answer"])
    book.active.append(["What?", value])
    book.active["B2"].number_format = code
    book.save(path)
    return path


def xls(path, value, code):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Sheet")
    for row, column, text in ((0, 0, "question"), (0, 1, "answer"), (1, 0, "What?")):
        sheet.write(row, column, text)
    sheet.write(1, 1, value, xlwt.easyxf(num_format_str=code))
    book.save(path)
    return path


def ods(path, *rows):
    spaces = (
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text")
    )
    table = (
        f'<table:table table:name="S">{row(cell("question") + cell("answer"))}{"".join(rows)}</table:table>'
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("content.xml", f"<office:document {' '.join(spaces)}>{table}</office:document>")
    return path


def row(cells, times=1):
    return f'<table:table-row table:number-rows-repeated="{times}">{cells}</table:table-row>'


def cell(text="", attributes="", times=1):
    inside = text and f"<text:p>{text}</text:p>"
    return (
        f'<table:table-cell table:number-columns-repeated="{times}" {attributes}>{inside}</table:table-cell>'
    )


def key(path):
    (question,) = load_questions([str(path)], limit=None, seed=0).questions
    return question.answer


@pytest.fixture
def path(tmp_path):
    return tmp_path / "quiz"


@pytest.mark.parametrize("save", [xlsx, xls])
@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (0.2, "0%", "20%"),
        (0.125, "0.0%", "12.5%"),
        (datetime.time(9, 30), "h:mm", "9:30"),
        (datetime.time(21, 30), r"[$-409]h:mm\ AM/PM;@", "9:30 PM"),
        (1.5, "[h]:mm", "36:00"),
        (2134, "00000", "02134"),
        (DAY, "d mmmm yyyy", "5 March 2024"),
        (DAY, r"[$-809]dd\ mmmm\ yyyy;@", "05 March 2024"),
        (DAY, r"[$-407]dd\.mm\.yyyy", "05.03.2024"),
        (DAY, "YYYY-MM-DD HH:MM:SS", "2024-03-05"),
        (1234.5, '"£"#,##0.00', "£1,234.50"),
        (0.75, "# ?/?", "3/4"),
        (123456789012345, "General", "123456789012345"),
        ("007", "0%", "007"),
        (True, "General", "True"),
    ],
)
def test_excel_keys_are_read_as_shown(path, save, value, code, shown):
    assert key(save(path, value, code)) == shown


@pytest.mark.parametrize(
    ("save", "value", "code"),
    [
        (xlsx, DAY, "mm-dd-yy"),  # each library's name for the short date
        (xls, DAY, "M/D/YY"),
        (xlsx, DAY, r"[$-F800]dddd\,\ mmmm\ dd\,\ yyyy"),
        (xls, DAY, '[$-C0A]d "de" mmmm'),
        (xlsx, 5, ";;;"),
        (xlsx, 1e300, "0.00"),
    ],
)
def test_a_cell_of_unknown_text_is_refused_only_if_it_is_used(path, save, value, code):
    assert read_table(save(path, value, code), needs=["question"]).rows[0].text("question") == "What?"
    with pytest.raises(InputError, match=r"row 2: `answer` holds .* not known.*CSV UTF-8"):
        key(path)


def test_dates_from_1904(path):
    book = openpyxl.load_workbook(xlsx(path.with_suffix(".xlsx"), DAY, "d mmmm yyyy"))
    book.epoch = openpyxl.utils.datetime.CALENDAR_MAC_1904
    book.save(path)
    assert key(path) == "5 March 2024"


@pytest.mark.parametrize(
    ("xml", "attributes", "shown"),
    [
        ("20%", 'office:value-type="percentage" office:value="0.2"', "20%"),
        ("5. März 2024", 'office:value-type="date" office:date-value="2024-03-05"', "5. März 2024"),
        ("WAHR", 'office:value-type="boolean" office:boolean-value="true"', "True"),
        ("", 'office:value-type="float" office:value="7"', "7"),
        ('a<text:s text:c="2"/><text:span>b</text:span>c</text:p><text:p>d', "", "a  bc d"),
    ],
)
def test_ods_keys_are_read_as_shown(path, xml, attributes, shown):
    assert key(ods(path, row(cell("What?") + cell(xml, attributes)))) == shown


def test_an_ods_cell_without_its_text_is_refused(path):
    with pytest.raises(InputError, match="row 2: `answer` holds a percentage"):
        key(ods(path, row(cell("What?") + cell("", 'office:value-type="percentage" office:value="0.2"'))))


def test_one_distant_cell_changes_nothing(path):
    gap, stray = row(cell(times=16384), 1_048_000), row(cell(times=16383) + cell("stray"))
    assert key(ods(path, row(cell("What?") + cell("this")), gap, stray)) == "this"
    book = openpyxl.load_workbook(xlsx(path.with_suffix(".xlsx"), "this", "General"))
    book.active["XFD1048576"] = "stray"
    book.save(path)
    assert key(path) == "this"


def test_limits_of_rows_and_cells(path, monkeypatch):
    with pytest.raises(InputError, match="limit of 20,000,000 cells"):
        key(ods(path, row(cell("x", times=16384), 1_000_000)))
    monkeypatch.setattr(sheets, "MAX_ROWS", 5)
    with pytest.raises(InputError, match="limit of 5 rows"):
        key(ods(path, row(cell("x"), 5)))
    monkeypatch.setattr(sheets, "MAX_CELLS", 3)
    with pytest.raises(InputError, match="limit of 3 cells"):
        key(xlsx(path, 1, "General"))
