"""One file of JSON, JSONL or CSV as a stream of records, holding one conversation at a time.

The standard library parses each value. ijson would lose the rest of a file at a NaN, a raw tab or half an
emoji, all of which real exports hold.
"""

import codecs
import csv
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any

from unflatter.data.files import not_unicode

MAX_CONVERSATION = 30_000_000  # characters of JSON, roughly
CHUNK = 2**19

_VALUE_SIZE = 20  # counted for each value and bracket, so that the limit bounds memory whatever the shape
_DECODER = json.JSONDecoder(strict=False)
_NEXT_TOKEN = re.compile(r"[^\s,]")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"|["\[\]{}]', re.DOTALL)
# The start of an object, up to its list: a page of Langfuse's API, an Inspect log, or any with conversations.
_WRAPPED_LIST = re.compile(
    r'(?:\{\s*"data"|\{\s*"version":\s*\d+,\s*"status".*?"samples"|.*?"conversations")\s*:\s*(?=\[)',
    re.DOTALL,
)
_CSV_HEADER = re.compile(r'(?!["\s]*[{[])[^\n]*?\b(?:trace|session)(?:Id|_id)\b')  # Langfuse's
_TOO_LARGE = object()


class BrokenOffError(Exception):
    """The rest of the file cannot be read. It has no message, as the parser's would quote the text."""


def read_records(file: IO[bytes], name: str, warnings: list[str]) -> Iterator[Any]:
    """The JSON values that should each be a conversation, with None for one that is invalid or too large."""
    chunks = _decoded(file, name)
    start = next(chunks, "")
    if not start:
        warnings.append(f"{name} is empty.")
        return iter(())
    chunks = chain([start], chunks)
    if _CSV_HEADER.match(start):
        return _from_csv(chunks, max(",;\t", key=start.partition("\n")[0].count))
    return _from_lines(chunks) if _is_jsonl(start) else _Document(chunks).records()


def _decoded(file: IO[bytes], name: str) -> Iterator[str]:
    data, line = file.read(CHUNK), 1
    decoder = codecs.getincrementaldecoder(json.detect_encoding(data))()
    while data:
        try:
            text = decoder.decode(data)
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(error.encoding, errors="replace").count("\n")
            raise not_unicode(
                name, line, "Save it as UTF-8, or give the export as it was downloaded."
            ) from None
        yield text.replace("\ufeff", "")  # files joined end to end have a byte-order mark each
        data, line = file.read(CHUNK), line + text.count("\n")


def _size(text: str) -> int:
    return len(text) + _VALUE_SIZE * sum(map(text.count, "{}[],"))


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and ("role" in value or "from" in value)


def _records_in(value: Any) -> list[Any]:
    """It is a conversation, its bare messages, a list of conversations, or an object around that list."""
    match value:
        case {"eval": dict(), "plan": dict()}:  # Inspect
            items = value.get("samples") or [value]
        case {"data": items, "meta": dict()}:  # Langfuse
            pass
        case _:
            items = value.get("conversations") if isinstance(value, dict) else value
    if not isinstance(items, list):
        return [value]
    if any(map(_is_message, items)):
        return [value if isinstance(value, dict) else {"messages": value}]
    return items


def _from_csv(chunks: Iterable[str], separator: str) -> Iterator[Any]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CONVERSATION))
    rows = csv.reader((f"{line}\n" for line in _lines(chunks)), delimiter=separator, strict=True)
    names: list[str] = []
    while True:  # the reader goes on after a bad row
        try:
            names = names or [name.strip() for name in next(rows, [])]
            for row in filter(any, rows):
                cells = [None if cell in ("", "\\N") else cell for cell in row]  # \N is the database's null
                yield dict(zip(names, cells, strict=True))
            return
        except (csv.Error, ValueError):
            yield None


# JSONL is read by lines, so that one bad line costs only itself.


def _is_jsonl(start: str) -> bool:
    first, _, rest = start.lstrip().partition("\n")
    return rest.lstrip().startswith(("{", "[")) and not first.rstrip().endswith(("{", "[", ",", ":"))


def _from_lines(chunks: Iterable[str]) -> Iterator[Any]:
    for line in filter(str.strip, _lines(chunks)):
        try:
            value = _DECODER.decode(line) if _size(line) <= MAX_CONVERSATION else None
        except (ValueError, RecursionError):
            value = None
        yield from _records_in(value) or [None]


def _lines(chunks: Iterable[str]) -> Iterator[str]:
    """A line that passes the limit is cut soon after it."""
    line = ""
    for chunk in chunks:
        more, *others = chunk.split("\n")
        if len(line) <= MAX_CONVERSATION:
            line += more
        for following in others:
            yield line
            line = following
    yield line


class _Document:
    """JSON that can be far larger than memory, so its list is parsed an item at a time."""

    def __init__(self, chunks: Iterator[str]) -> None:
        self._chunks = chunks
        self._text = ""
        self._at = 0  # the text before this has been used

    def records(self) -> Iterator[Any]:
        while start := self._peek():
            if start == "[":
                yield from self._list()
            elif (value := self._value()) is not _TOO_LARGE:
                yield from _records_in(value)
            elif wrapped := _WRAPPED_LIST.match(self._text, self._at):
                self._at = wrapped.end()
                yield from self._list()
                self._skip(depth=1)
            else:
                self._skip()
                yield None

    def _list(self) -> Iterator[Any]:
        items = self._items()
        for first in items:
            yield _as_conversation(chain([first], items)) if _is_message(first) else first
            yield from items

    def _items(self) -> Iterator[Any]:
        self._at += 1
        while self._peek() != "]":
            if (value := self._value()) is _TOO_LARGE:
                self._skip()
            yield None if value is _TOO_LARGE else value
        self._at += 1

    def _peek(self) -> str:
        """Moves to the next value or bracket, and gives its first character; "" at the end of the file."""
        while not (found := _NEXT_TOKEN.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def _value(self) -> Any:
        """More is read until the value is whole, or is past the limit."""
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except (ValueError, RecursionError) as error:
                if not _ran_out_of_text(error):
                    raise BrokenOffError from None
                if _size(self._text[self._at :]) > MAX_CONVERSATION:
                    return _TOO_LARGE
                if not self._read_more():
                    raise BrokenOffError from None
            else:
                if _size(self._text[self._at : end]) > MAX_CONVERSATION:
                    return _TOO_LARGE
                self._at = end
                return value

    def _skip(self, depth: int = 0) -> None:
        """Moves past the bracket that closes the current value, without keeping any of it."""
        while True:
            token = _STRING_OR_BRACKET.search(self._text, self._at)
            if token and token[0] != '"':
                self._at = token.end()
                depth += (token[0] in "[{") - (token[0] in "]}")
                if depth <= 0:
                    return
            else:  # the text ran out, perhaps inside a string
                self._at = token.start() if token else len(self._text)
                if len(self._text) - self._at > MAX_CONVERSATION or not self._read_more():
                    raise BrokenOffError

    def _read_more(self) -> bool:
        """Adds more as the unused text grows, so that a long value is not parsed once for every chunk."""
        unused = self._text[self._at :]
        more = list(islice(self._chunks, 1 + len(unused) // (2 * CHUNK)))
        self._text, self._at = "".join([unused, *more]), 0
        return bool(more)


def _ran_out_of_text(error: Exception) -> bool:
    if not isinstance(error, json.JSONDecodeError):
        return False
    # The error points at the start of a string, a word or an escape that was cut.
    return error.msg.startswith("Unterminated string") or len(error.doc) - error.pos < 20


def _as_conversation(messages: Iterable[Any]) -> dict[str, Any] | None:
    kept, size = [], 0
    for message in messages:
        size += _size(str(message))
        if size <= MAX_CONVERSATION:
            kept.append(message)
    return {"messages": kept} if size <= MAX_CONVERSATION else None
