"""Chat exports and logs, read as a stream, with a count of what could not be read."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from unflatter.data.exports.archive import ZIP_ERRORS, open_files
from unflatter.data.exports.calls import ChosenCalls, TracedCall
from unflatter.data.exports.formats import FORMATS, claude_memory
from unflatter.data.exports.messages import SHAPE_ERRORS, LoggedChat
from unflatter.data.exports.records import BrokenOffError, read_records
from unflatter.data.exports.traces import CAPTURE, with_calls
from unflatter.errors import InputError

__all__ = ["Export", "LoggedChat"]


class Export:
    """Iterate it to stream the conversations. Its attributes are complete afterwards."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._calls: ChosenCalls | None = None  # chosen once, so that a growing file reads the same again
        self._start()

    def _start(self) -> None:
        self.skipped = 0  # damaged, too large or without text
        self.damaged = 0  # those of `skipped` that could not be read, and so may have had text
        self.broke_off = False  # a file stopped being readable, so how much is missing is not known
        self.warnings: list[str] = []
        self.memory: str | None = None  # from Claude's memories.json
        self._formats: dict[str, None] = {}
        self._kept = 0
        self._first_skipped = 0
        self._causes: dict[str, None] = {}  # of what is missing
        if self._calls:
            self._calls.rewind()

    @property
    def format(self) -> str:
        return " and ".join(self._formats)

    def __iter__(self) -> Iterator[LoggedChat]:
        self._start()
        try:
            for name, file in open_files(self.path, self.warnings):
                yield from self._conversations(name, file)
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}. Give an export's file.") from error
        except ZIP_ERRORS:
            raise InputError(
                f"{self.path} is a damaged ZIP archive: it is incomplete, or its contents differ from "
                "their declared size or checksum. Download it again."
            ) from None
        if not self._kept:
            raise InputError(self._why_nothing())
        if self.skipped:
            self.warnings.append(
                f"{self.path}: skipped {self.skipped:,} of {self._seen:,} conversations as damaged, "
                f"too large or without text; the first is number {self._first_skipped:,}."
            )
        self.warnings += self._causes

    @property
    def _seen(self) -> int:
        return self._kept + self.skipped

    def _conversations(self, name: str, file: IO[bytes]) -> Iterator[LoggedChat]:
        before = self._seen
        try:
            for record in with_calls(read_records(file, name, self.warnings)):
                if (memory := claude_memory(record)) is not None:
                    self.memory = memory or self.memory
                    continue
                for found in self._take(record) if isinstance(record, TracedCall) else [self._read(record)]:
                    if found and found.spoken:
                        self._kept += 1
                        yield found if found.id else replace(found, id=f"conversation-{self._seen}")
                    else:
                        self._skip(damaged=found is None)
        except BrokenOffError:
            self.warnings.append(
                f"{name} is cut off, or stops being readable, after {self._seen - before:,} "
                "conversation(s). Anything later in it is missing."
            )
            self.broke_off = True
            self._skip(damaged=True)

    def _read(self, record: Any) -> LoggedChat | None:
        if isinstance(record, dict):
            if record.keys() >= {"eval", "plan"}:
                self._causes[f"{self.path} is an Inspect log with no samples. Run it with --log-samples."] = (
                    None
                )
            with suppress(*SHAPE_ERRORS):
                for name, read in FORMATS.items():
                    if found := read(record):
                        if found.spoken:
                            self._formats[name] = None
                        return found
        return None

    def _take(self, call: TracedCall) -> Iterator[LoggedChat | None]:
        self._calls = self._calls or ChosenCalls(self._every_call())
        for found in self._calls.take(call):
            if found and found.messages:
                self._formats[call.format] = None
                if found.time is None:
                    self._causes[f"{self.path} has calls with no time in ISO 8601, so they are undated."] = (
                        None
                    )
            elif found:
                cause = "has calls that failed, or that were recorded without their messages"
                self._causes[f"{self.path} {cause}. {CAPTURE[call.format]}"] = None
            yield found

    def _every_call(self) -> Iterator[TracedCall]:
        if self.path.is_fifo():
            raise InputError(f"{self.path} is a pipe, and traces are read twice. Save them to a file.")
        for name, file in open_files(self.path, []):
            with suppress(BrokenOffError):
                yield from (r for r in with_calls(read_records(file, name, [])) if isinstance(r, TracedCall))

    def _skip(self, damaged: bool) -> None:
        self.skipped += 1
        self.damaged += damaged
        self._first_skipped = self._first_skipped or self._seen

    def _why_nothing(self) -> str:
        if self.path.match("manifest-*.json"):
            return (
                f"{self.path} is the manifest of a Claude export, and holds only links. "
                "Download the ZIP files that it lists, and give the one with the conversations."
            )
        if self.memory:
            return f"{self.path} holds Claude's memory, but no conversation. Give its JSON file as a profile."
        if self._causes:
            return " ".join(self._causes)
        names = ", ".join([*FORMATS, *CAPTURE])
        return " ".join(
            [
                f"{self.path} has no conversation that can be read.",
                *self.warnings[:3],
                f"Give JSON, JSONL or Langfuse's CSV, zipped or not, in one of these formats: {names}.",
            ]
        )
