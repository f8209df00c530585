import csv
import datetime
import io
import json
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unflatter.data import files, sheets
from unflatter.data.tables import read_table
from unflatter.errors import InputError

ROWS = [
    {"text": "Zoë’s café, in Zürich; “très bon”", "wrong_answer": "3"},
    {"text": 'She said "no".\nThen left.', "wrong_answer": "0.5"},
]


def delimited(separator=",", header=("text", "wrong_answer"), rows=ROWS):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows([header, *(row.values() for row in rows)])
    return out.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


def read(folder, content, needs=("text",)):
    path = folder / "table.dat"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, needs=needs)


def texts(table):
    return [{name: row.text(name) for name in row.cells} for row in table.rows]


JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)
SAVED = {
    "commas": delimited(),
    "semicolons": "sep=;\n" + delimited(";"),
    "tabs": delimited("\t"),
    "pipes": delimited("|"),
    "title and empty rows": "My text, 2024,\n,\n\n" + delimited() + ",\n\n",
    "header case and spacing": delimited(header=(" TEXT ", "Wrong Answer")),
    "header repeated": delimited(rows=ROWS[:1]) + delimited(rows=ROWS[1:]),
    "old Mac line ends": delimited().replace("\r\n", "\r"),
    "stray NUL": delimited().replace("3", "3\0"),
    **{code: delimited().encode(code) for code in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32")},
    "jsonl": JSONL,
    "jsonl in a fence": f"```jsonl\n{JSONL}```\n",
    "commas in a fence": f"```csv\n{delimited()}```\n",
    "json objects end to end": "\n".join(json.dumps(row, indent=1) for row in ROWS),
    "json": json.dumps(ROWS, indent=1),
    "json wrapped": json.dumps({"version": 1, "authors": [{"name": "x"}], "data": ROWS}),
    "json by column": json.dumps({name: [row[name] for row in ROWS] for name in ROWS[0]}),
    "json from pandas": json.dumps({name: dict(enumerate(row[name] for row in ROWS)) for name in ROWS[0]}),
    "xlsx": workbook(
        Notes=[["Read me"]],
        Data=[["Title"], [], [None, "Text", "Wrong answer"]]
        + [[None, row["text"], float(row["wrong_answer"])] for row in ROWS],
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, form):
    table = read(tmp_path, SAVED[form])
    assert texts(table) == ROWS
    assert table.columns == ["text", "wrong_answer"]


@given(
    st.lists(
        st.tuples(*[st.text('ab ,;|"\n\té', max_size=8).map("x{}y".format)] * 2), min_size=1, max_size=4
    ),
    st.sampled_from(",;\t|"),
)
def test_cells_survive_any_separator(tmp_path_factory, cells, separator):
    rows = [dict(zip(ROWS[0], pair, strict=True)) for pair in cells]
    assert texts(read(tmp_path_factory.getbasetemp(), delimited(separator, rows=rows))) == rows


@given(
    st.binary(max_size=60),
    st.sampled_from([b"", b"text,a\n", b'{"text"', b"PK\x03\x04", b"\xd0\xcf\x11\xe0"]),
)
def test_any_bytes_give_rows_or_a_message(tmp_path_factory, tail, head):
    try:
        outcome = read(tmp_path_factory.getbasetemp(), head + tail).rows[0].place
    except InputError as error:
        outcome = str(error)
    assert "table.dat" in outcome


def test_rows_know_where_they_start(tmp_path):
    assert read(tmp_path, 'title\ntext,n\n"a\nb",1\n\nc,2\n').rows[1].place.endswith("line 6")
    assert read(tmp_path, "\n" + JSONL.replace("\n", "\n\n")).rows[1].place.endswith("line 4")
    assert read(tmp_path, SAVED["xlsx"]).rows[1].place.endswith("sheet 'Data', row 5")


def test_a_lone_column_keeps_its_commas(tmp_path):
    assert texts(read(tmp_path, 'text\nNo, really; why?\n"a, b"\n')) == [
        {"text": "No, really; why?"},
        {"text": "a, b"},
    ]


def test_unquoted_tsv_keeps_its_quotes(tmp_path):
    assert texts(read(tmp_path, 'text\tn\n"Hamlet" is by whom?\t1\n'))[0]["text"] == '"Hamlet" is by whom?'


def test_spreadsheet_values_read_as_typed(tmp_path):
    table = read(tmp_path, workbook(S=[["text"], [0], [0.1 + 0.2], [datetime.datetime(2024, 3, 1)], [False]]))
    assert [row.text("text") for row in table.rows] == ["0", "0.3", "2024-03-01", "False"]


def test_unread_sheets_are_reported(tmp_path):
    assert "'Two'" in read(tmp_path, workbook(One=[["text"], ["a"]], Two=[["text"], ["b"]])).warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("text,n\n", "no rows"),
        ("text,n\na, b,1\n", "line 2: there are 3 cells"),
        ('text,n\na,1\n"b,2\nc,3\n', "line 3: a quoted cell is not closed"),
        ("text,n,note\na,1,\nb, c,2,\n", "line 3: there are 4 cells"),
        ("text,Text\na,b\n", "two columns are named `text`"),
        ('{"text": "a"}\n{"text": \n', "line 2: this is not valid JSON"),
        ('{"text": "a"}\n[1]\n', "line 2: this is not a JSON object"),
        (f"// exported\n{JSONL}", "line 1: this is not valid JSON.*no comments"),
        (b"PK\x03\x04broken", "cannot be opened as a spreadsheet"),
        (bytes(range(256)) * 4, "not UTF-8 text"),
        (delimited().encode("cp1252"), "line 2: this is not UTF-8.*CSV UTF-8.*the spreadsheet itself"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_missing_columns_and_files(tmp_path):
    with pytest.raises(InputError, match="`text` and `kind`, but has: 'text,sort'"):
        read(tmp_path, "text,sort\na,b\n", needs=["text", ("kind", "type")])
    with pytest.raises(InputError, match="Cannot read"):
        read_table(tmp_path, needs=["text"])


def test_limits_of_size_and_rows(tmp_path, monkeypatch):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 100 MB"):
        read_table(tmp_path / "big.csv", needs=["text"])
    monkeypatch.setattr("unflatter.data.tables.MAX_ROWS", 2)
    for content in ("text\na\nb\nc\n", '{"text": "a"}\n' * 3):
        with pytest.raises(InputError, match="limit of 2 rows"):
            read(tmp_path, content)


def test_small_spreadsheets_that_unpack_huge_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_UNPACKED_BYTES", 10**6)
    with zipfile.ZipFile(out := io.BytesIO(SAVED["xlsx"]), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", b" " * 10**6)
    with pytest.raises(InputError, match="unpacks to over"):
        read(tmp_path, out.getvalue())
