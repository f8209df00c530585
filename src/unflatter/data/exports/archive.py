"""The files that hold an export's conversations: one file, or some in a ZIP or its unpacked folder."""

import io
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from unflatter.errors import InputError

# Inspect packs its logs with Zstandard.
if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

MAX_MEMBERS = 100_000
MAX_LISTING_BYTES = 20_000_000  # the archive's list of its members
MAX_UNPACKED_BYTES = 10_000_000_000
MAX_RATIO = 200
RATIO_FROM_BYTES = 10_000_000  # anything smaller is harmless, however well it packs

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, NotImplementedError, UnicodeDecodeError)

_CONVERSATIONS = re.compile(r"conversations(-\d+)?\.jsonl?")
_INSPECT_SAMPLE = re.compile(r"samples/.*_epoch_\d+(/sample)?\.json", re.DOTALL)
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD)
_MEMORIES = "memories.json"  # Claude's
_ACCOUNT_FILES = ("user.json", "users.json")  # e-mail addresses and telephone numbers: never opened
_OTHER_PACKING = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"7z\xbc\xaf", b"Rar!", b"\x28\xb5\x2f\xfd")
_UNPACK = "If you trust it, unpack it and give the JSON file or its folder."


def open_files(path: Path, warnings: list[str]) -> Iterator[tuple[str, IO[bytes]]]:
    """Each file, open until the next is asked for, with a name for messages."""
    if path.is_dir():
        yield from _in_folder(path)
        return
    with path.open("rb") as file:
        start = file.peek(8)
        if start.startswith(_OTHER_PACKING):
            raise InputError(f"{path} is compressed, but not as a ZIP. Unpack it and give the JSON file.")
        if start.startswith(b"PK"):
            yield from _in_zip(path, warnings)
        else:
            yield str(path), file


def _in_folder(folder: Path) -> Iterator[tuple[str, IO[bytes]]]:
    # Only these names: a folder of other files is more likely many users than one.
    paths = sorted(path for path in folder.iterdir() if _CONVERSATIONS.fullmatch(path.name.lower()))
    if not paths:
        raise InputError(
            f"{folder} is a folder with no conversations.json. Give the path of the export's file."
        )
    for path in [*paths, *folder.glob(_MEMORIES)]:
        with path.open("rb") as file:
            yield str(path), file


class _CappedFile(io.BufferedReader):
    """zipfile loads the whole list of members, in one read, before they can be counted."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > MAX_LISTING_BYTES:
            limit = MAX_LISTING_BYTES // 10**6
            raise InputError(f"{self.name} has a list of files over the limit of {limit} MB. {_UNPACK}")
        return super().read(size)


def _in_zip(path: Path, warnings: list[str]) -> Iterator[tuple[str, IO[bytes]]]:
    with _CappedFile(io.FileIO(str(path))) as file, zipfile.ZipFile(file) as archive:
        if len(archive.infolist()) > MAX_MEMBERS:
            raise InputError(f"{path} holds over the limit of {MAX_MEMBERS:,} files. {_UNPACK}")
        members = _members_to_read(archive.infolist(), path, warnings)
        _refuse_unsafe(members, path)
        for member in members:
            # zipfile stops at the declared size, and raises if the real one differs.
            with archive.open(member) as opened:
                yield f"{path}, {member.filename[-100:]!r}", opened


def _members_to_read(
    members: list[zipfile.ZipInfo], path: Path, warnings: list[str]
) -> list[zipfile.ZipInfo]:
    newest = {member.filename: member for member in members}  # a sample that ran again is listed twice
    if header := newest.get("_journal/start.json") or (
        newest.get("summaries.json") and newest.get("header.json")
    ):
        return [member for name, member in newest.items() if _INSPECT_SAMPLE.fullmatch(name)] or [header]
    places = {m: PurePosixPath(m.filename.lower().replace("\\", "/")) for m in members}
    readable = [
        member
        for member, place in places.items()
        if place.suffix in (".json", ".jsonl", ".ndjson")
        and not place.name.startswith(".")  # macOS adds a "._" twin of every file
        and place.name not in _ACCOUNT_FILES
    ]
    named = [member for member in readable if _CONVERSATIONS.fullmatch(places[member].name)]
    if not readable:
        raise InputError(
            f"{path} holds no JSON or JSONL file of conversations. "
            "If it holds other archives, unpack it and give the one with the conversations."
        )
    memories = [member for member in readable if places[member].name == _MEMORIES]
    others = [member for member in readable if places[member].name != _MEMORIES]
    sources = {places[member].parent for member in named} or others
    if len(sources) > 1:
        warnings.append(
            f"{path} has {len(sources)} separate files or folders, which were read as one export."
        )
    return sorted(named or others, key=lambda member: member.filename) + memories


def _refuse_unsafe(members: list[zipfile.ZipInfo], path: Path) -> None:
    if any(member.flag_bits & 1 for member in members):
        raise InputError(f"{path} needs a password. Unpack it and give the JSON file or its folder.")
    if any(member.compress_type not in _METHODS for member in members):
        raise InputError(f"{path} is compressed by a method other than deflate or Zstandard. {_UNPACK}")
    unpacked = sum(member.file_size for member in members)
    packed = min(sum(member.compress_size for member in members), path.stat().st_size)
    if unpacked > MAX_UNPACKED_BYTES:
        raise InputError(f"{path} unpacks to over the limit of {MAX_UNPACKED_BYTES // 10**9} GB. {_UNPACK}")
    if unpacked > max(RATIO_FROM_BYTES, MAX_RATIO * packed):
        raise InputError(f"{path} unpacks to over the limit of {MAX_RATIO} times its size. {_UNPACK}")
