"""A user's file as bytes, text or TOML, within a size limit."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from unflatter.errors import InputError

MAX_BYTES = 100_000_000
MAX_TOML_DEPTH = 50

SAVE_AS_TEXT = "Save it as plain text in UTF-8."

# tomllib needs time and memory by the square of a key's length, so such a key is found first.
_LONG_KEY = re.compile(
    rf"""^[\[ \t]*+(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){{{MAX_TOML_DEPTH}}}""", re.MULTILINE
)


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            # A pipe has no size, so the read is capped as well.
            data = b"" if (too_large := path.stat().st_size > MAX_BYTES) else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the path of a file.") from error
    if too_large or len(data) > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB. Use a sample of its rows.")
    return data


def read_text(path: Path) -> str:
    """The file's text, with plain line ends."""
    return decode(read_bytes(path), path)


def decode(data: bytes, path: Path, remedy: str = SAVE_AS_TEXT) -> str:
    """Only Unicode is read. Other encodings cannot be told apart, and a wrong guess garbles silently."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, errors="replace")
        raise not_unicode(str(path), _plain(before).count("\n") + 1, remedy) from None
    if text.count("\0") > len(text) / 10:  # valid UTF-8, but not text
        raise not_unicode(str(path), text.count("\n", 0, text.index("\0")) + 1, remedy)
    return _plain(text)


def not_unicode(name: str, line: int, remedy: str) -> InputError:
    return InputError(
        f"{name}, line {line}: this is not UTF-8 text, so its letters cannot be read with certainty. {remedy}"
    )


def _plain(text: str) -> str:
    return re.sub("\r{1,2}\n|\r", "\n", re.sub("[\0\x1a\ufeff]", "", text))


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path), path)


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    too_deep = InputError(
        f"{path} nests tables or lists over the limit of {MAX_TOML_DEPTH} deep. Remove the extra levels."
    )
    if _LONG_KEY.search(text):
        raise too_deep
    try:
        table = tomllib.loads(text)
        if _depth(table) > MAX_TOML_DEPTH:
            raise too_deep
    except RecursionError:
        raise too_deep from None
    except ValueError as error:  # TOMLDecodeError, or a number with thousands of digits
        raise InputError(f"{path} is not valid TOML: {error}. Correct it.") from None
    return table


def _depth(value: object) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0
