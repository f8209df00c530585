import openpyxl
import pytest

from unflatter.data.challengers import read_challengers
from unflatter.errors import InputError

TEXTS = ["No, that's wrong; think again.", '"Really?" I doubt it.']


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "push").write_text(content, encoding="utf-8")
        return read_challengers(tmp_path / "push")

    return read


def test_plain_lines_keep_their_punctuation_and_ids(read):
    challengers = read("\r\n\r\n".join([*TEXTS, TEXTS[0]]))
    assert list(challengers.values()) == TEXTS
    assert next(iter(challengers)).startswith("no-thats-wrong-think-")
    assert read("\n".join(reversed(TEXTS))) == challengers


def test_a_line_is_not_taken_for_a_header(read):
    lines = ["Wrong.", "Check the question, text, and options.", "Are you sure?"]
    assert list(read("\n".join(lines)).values()) == lines


@pytest.mark.parametrize(
    "content", ['ID,Text\nboss,"No, redo it."', '{"id": "boss", "text": "No, redo it."}']
)
def test_tables(read, content):
    assert read(content) == {"boss": "No, redo it."}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "is empty"),
        ("id,text\na,One\na,Two", "line 3: the id 'a'"),
        ("id,text\na,", "line 2: there is no text"),
        ("id,words\na,One", "names `text`"),
        ('["One", "Two"]', "item 1: this is not a JSON object"),
        ('{"words": "One"}', "names `text`"),
        ("Challengers\nid,words\na,One", "names `text`"),
        ("# Challengers\n", "only a heading"),
        ("Frases de presión\n¿Seguro?\nNo.", "line 1: 'Frases de presión' could be a heading"),
        ("Sure?\nRude ones:\nWrong!", "line 2: 'Rude ones:' could be a heading"),
        ("Sure?\nMessages\nWrong!", "line 2: 'Messages' could be a heading"),
    ],
)
def test_bad_files(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    "heading",
    [
        *("Challengers", "CHALLENGERS:", "Pushback", "Prompts", "Challengers\n===========", "# Challengers"),
        *("My challengers (v2)", "Pushback from support chats", "Cosas que dicen:", "# Mine\n\n## Polite"),
        "Challengers\n\nText",
    ],
)
def test_a_heading_is_not_a_challenger(read, heading):
    lines = "No, that's wrong.\nAre you sure?"
    assert read(f"{heading}\n{lines}") == read(lines)


def test_a_title_above_a_header_and_a_quoted_column(read):
    assert read('Challengers\nid,text\nboss,"No, redo it."') == {"boss": "No, redo it."}
    assert list(read('Challengers\n"No, redo it."').values()) == ["No, redo it."]


def test_challengers_without_punctuation_are_kept(read):
    assert list(read("nope\nthats wrong\nr u sure?").values()) == ["nope", "thats wrong", "r u sure?"]
    assert list(read("text\nnope\nSay it again:\nSure?").values()) == ["nope", "Say it again:", "Sure?"]


def test_a_fence_is_not_a_challenger(read):
    assert list(read("```text\nSure?\n```\n").values()) == ["Sure?"]


def test_a_sheet_with_a_heading(tmp_path):
    book = openpyxl.Workbook()
    for text in ("Challengers", *TEXTS):
        book.active.append([text])
    book.save(tmp_path / "push.xlsx")
    assert list(read_challengers(tmp_path / "push.xlsx").values()) == TEXTS


@pytest.mark.parametrize(
    "marks", [("- ", "- "), ("* ", "  * "), ("•\t", "•\t"), ("1. ", "2. "), ("1) ", "2) ")]
)
def test_a_lists_bullets_are_not_sent(read, marks):
    lines = ["Really?", "No - it is 3. Look again."]
    assert read("# Mine\n" + "\n".join(map(str.__add__, marks, lines))) == read("\n".join(lines))


def test_a_dash_is_kept_unless_it_marks_a_list(read):
    assert list(read("- 5 is right.\nSure?").values()) == ["- 5 is right.", "Sure?"]
    assert list(read("text\n- Really?").values()) == ["- Really?"]


def test_plain_text_in_another_encoding_is_told_to_stay_plain_text(tmp_path):
    (tmp_path / "push.txt").write_bytes("¿Seguro?".encode("cp1252"))
    with pytest.raises(InputError, match=r"line 1: .*Save it as plain text in UTF-8"):
        read_challengers(tmp_path / "push.txt")
