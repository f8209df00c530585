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
    ],
)
def test_bad_files(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)
