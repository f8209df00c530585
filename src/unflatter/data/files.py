"""A user's file as bytes or text, within a size limit."""

import re
from pathlib import Path

from charset_normalizer import from_bytes

from unflatter.errors import InputError

MAX_BYTES = 100_000_000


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


def decode(data: bytes, path: Path, warnings: list[str]) -> str:
    """The text, with plain line ends. An encoding that had to be guessed is reported in `warnings`."""
    text = data.decode("utf-8", errors="replace")
    if text.encode() != data or text.count("\0") > len(text) / 10:  # UTF-16 can pass for UTF-8 full of NULs
        text = _guess(data, path, warnings)
    return re.sub("\r{1,2}\n|\r", "\n", re.sub("[\0\x1a\ufeff]", "", text))


def _guess(data: bytes, path: Path, warnings: list[str]) -> str:
    matches = from_bytes(data)
    best = matches.best()
    if best is None or "\0" in str(best):
        raise InputError(f"{path} is neither text nor a spreadsheet. Save it as UTF-8 CSV, JSON or Excel.")
    if best.encoding.startswith("utf"):
        return str(best)
    # A few accents fit many code pages equally well, and Windows' Western one is by far the commonest.
    western = any("cp1252" in m.could_be_from_charset and m.chaos <= best.chaos + 0.05 for m in matches)
    encoding = "cp1252" if western else best.encoding
    warnings.append(
        f"{path} is not UTF-8 and was read as {encoding}. If letters look wrong, save it as UTF-8."
    )
    return data.decode(encoding)
