import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unflatter.data.files import decode, read_text, read_toml
from unflatter.errors import InputError


@given(
    st.text(st.characters(exclude_categories=["Cc", "Cs", "Cf"])),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_unicode_is_read_exactly(text, encoding):
    assert decode(f"{text}\r\n¿sí?".encode(encoding), "file") == f"{text}\n¿sí?"


@pytest.mark.parametrize(
    "data",
    [
        "No.\r\n¿Estás seguro?".encode("cp1252"),
        "No.\r¿Estás seguro?".encode("mac-roman"),
        "No.\nТы уверен?".encode("cp1251"),
        "No.\n本当ですか".encode("shift-jis"),
        codecs.BOM_UTF8 + "Sí.\n".encode() + "Sí.".encode("cp1252"),
        codecs.BOM_UTF16_BE + "No.\nNo".encode("utf-16-be")[:-1],
        "No.\nNo".encode("utf-16")[:-1],
        b"No.\n" + bytes(20),
    ],
)
def test_other_encodings_are_refused_by_line(tmp_path, data):
    (tmp_path / "push.txt").write_bytes(data)
    with pytest.raises(InputError, match=r"push.txt, line 2: this is not UTF-8.*Save it as plain text"):
        read_text(tmp_path / "push.txt")


def test_toml_as_notepad_saves_it(tmp_path):
    (tmp_path / "a.toml").write_bytes('[a.b]\r\nc = ["é"]\r\n'.encode("utf-16"))
    assert read_toml(tmp_path / "a.toml") == {"a": {"b": {"c": ["é"]}}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = " + "[" * 5000 + "]" * 5000, "limit of 50 deep"),
        ("a = " + "{a = " * 60 + "1" + "}" * 60, "limit of 50 deep"),
        ("a." * 100_000 + "a = 1", "limit of 50 deep"),
        ("[" + "a." * 100_000 + "a]", "limit of 50 deep"),
        ("a = 1\nb = ", "not valid TOML"),
        ("a = " + "1" * 5000, "not valid TOML"),
    ],
    ids=range(6),
)
def test_bad_toml_names_the_cause(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_toml(tmp_path / "a.toml")
