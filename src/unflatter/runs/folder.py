"""A run folder: its files, its lock, and the settings that it is bound to."""

import json
import logging
import os
import platform
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any, BinaryIO, Self

from filelock import FileLock, Timeout
from pydantic import BaseModel, TypeAdapter, ValidationError

from unflatter.errors import InputError
from unflatter.runs.contexts import UserFacts, UserText
from unflatter.runs.experiment import R
from unflatter.runs.journal import Journal, Usage
from unflatter.runs.privacy import SYSTEM_SETTINGS
from unflatter.runs.readers import Reader

FORMAT = 1
RUN = "run.json"
CALLS = "calls.sqlite"
RECORDS = "records.jsonl"
CONTEXTS = "contexts.jsonl"
LABELS = "labels.json"
SUMMARY = "summary.json"
PAGE = "report.html"
JOURNAL = (f"{CALLS}-wal", f"{CALLS}-shm", CALLS)
# In an order in which they are safe to remove.
FILES = (*JOURNAL, LABELS, RECORDS, CONTEXTS, SUMMARY, PAGE, RUN)
OWNER_ONLY = 0o600

RESUMING = "Reusing the replies stored in %s. If the model has changed behind its name, use a new --out."


class RunInfo(BaseModel):
    """The content of run.json."""

    format: int = FORMAT
    experiment: str
    settings: dict[str, Any]  # all that changes the results
    versions: dict[str, str] = {}
    warnings: list[str] = []  # about the input
    stopped: str | None = None  # why the run was given up
    usage: dict[str, Usage] = {}
    users: dict[str, UserFacts] = {}
    # By role, the tokens that a reply was found to need. None in a run that began with fixed caps.
    room: dict[str, int] | None = None
    judges: list[Reader] = []  # by question; empty if no verdict was needed, or a classifier gave them

    def settings_to_keep(self, now: "RunInfo") -> dict[str, Any]:
        """Those that a later run in its folder must have. One that lacked a judge can go on with any."""
        lacked = any(reader.not_measured for reader in self.judges)
        return self.settings | ({"judge": now.settings.get("judge")} if lacked else {})

    @property
    def has_real_users(self) -> bool:
        return any(not user.simulated for user in self.users.values())

    def has_source_of(self, other: Self) -> bool:
        """Whether both are about the same file, though its content may have changed."""
        ours, theirs = ((r.experiment, r.settings.keys(), r.settings.get("model")) for r in (self, other))
        return ours == theirs

    @classmethod
    def new(cls, experiment: str, settings: Mapping[str, Any], warnings: Sequence[str]) -> Self:
        stored = json.loads(json.dumps(settings))  # so that it compares equal to what a folder holds
        return cls(
            experiment=experiment, settings=stored, versions=_versions(), warnings=list(warnings), room={}
        )


class Folder:
    """A folder that one process at a time writes to."""

    def __init__(self, path: str | Path, private: bool = False) -> None:
        """A `private` folder's files are for their owner alone."""
        self.path = Path(path).expanduser()
        self.private = private

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes out. The system releases the lock however this one ends."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path / ".lock", blocking=False):
                yield
        except Timeout:
            raise InputError(
                f"Another process is writing to {self.path}. Wait for it, or choose another --out."
            ) from None
        except (OSError, sqlite3.OperationalError) as error:
            raise InputError(
                f"Cannot write to {self.path}: {error}. Check that it is a folder that you may write to, "
                "on a disk with free space, and run the same command again. Finished calls are kept."
            ) from error
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{self.path / CALLS} is damaged ({error}). Move it away to make its calls again."
            ) from error

    def write(self, name: str, text: str, private: bool = False) -> None:
        with self._writing(name, private) as file:
            file.write(text.encode())

    @contextmanager
    def _writing(self, name: str, private: bool = False) -> Iterator[BinaryIO]:
        """A file that takes its name only once it is whole."""
        partial = self.path / f".{name}.partial"
        mode = OWNER_ONLY if private or self.private else 0o666
        partial.unlink(missing_ok=True)  # one that a killed run left would keep its permissions
        try:
            with open(partial, "wb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
                yield file
            partial.replace(self.path / name)
        finally:
            partial.unlink(missing_ok=True)


class RunFolder(Folder):
    suite: Path | None = None  # the folder of the suite that it belongs to, for its page to lead back to

    @contextmanager
    def start(self, info: RunInfo) -> Iterator[Journal]:
        """Begin a run in the locked folder, or resume the one that it holds."""
        if not (self.path / RUN).exists():
            self._refuse_to_overwrite()
            self.write_info(info)
        before = self.info()
        if self.private:
            (self.path / CALLS).touch(OWNER_ONLY)  # sqlite gives its side files the same permissions
            self.restrict()
        with closing(Journal(self.path / CALLS)) as journal:
            # A run that got no reply, say for a mistyped address, has nothing to mix up or lose.
            lost_its_calls = (self.path / RECORDS).exists() and not journal.usage()  # it was passed on
            if journal.is_empty() and not lost_its_calls:
                for name in (RECORDS, CONTEXTS, SUMMARY, PAGE):
                    (self.path / name).unlink(missing_ok=True)
                self.write_info(info)
            else:
                self.refuse_other_settings(before, info)
                logging.getLogger("unflatter").warning(RESUMING, self.path)
            yield journal

    def fill(self, info: RunInfo, kind: type[R], records: Iterable[R]) -> None:
        """Store records that took no calls. They replace only those that came from the same source."""
        if not (self.path / RUN).exists():
            self._refuse_to_overwrite()
        elif (self.path / CALLS).exists() or not self.info().has_source_of(info):
            raise InputError(
                f"{self.path} holds another run, or another file's results. Choose another --out."
            )
        if self.private:
            self.restrict()
        self.write_info(info)
        with self.keeping(kind) as keep:
            keep(records)

    def restrict(self) -> None:
        """Make the files that are there already private."""
        for name in FILES:
            with suppress(FileNotFoundError):
                (self.path / name).chmod(OWNER_ONLY)

    def clear(self) -> None:
        for name in FILES:
            (self.path / name).unlink(missing_ok=True)

    def info(self) -> RunInfo:
        path = self.path / RUN
        if not path.is_file():
            raise InputError(f"{self.path} is not a run folder: it has no {RUN}. Give a run's --out folder.")
        try:
            stored = json.loads(path.read_bytes())
            refuse_later_format(path, stored["format"])
            return RunInfo.model_validate(stored)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"{path} is damaged or is not unflatter's. Use another folder.") from error

    def write_info(self, info: RunInfo) -> None:
        self.write(RUN, info.model_dump_json(indent=2) + "\n")

    def records(self, kind: type[R]) -> Iterator[R]:
        if not (self.path / RECORDS).is_file():
            raise InputError(f"The run in {self.path} has not finished. Run its command again to resume it.")
        adapter = TypeAdapter(kind)
        with (self.path / RECORDS).open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    if line.strip():
                        yield adapter.validate_json(line)
                except ValidationError as error:
                    raise InputError(
                        f"Line {number} of {self.path / RECORDS} is damaged ({error.errors()[0]['msg']}). "
                        "Run the command that made it again, to rebuild it from the stored calls."
                    ) from error

    @contextmanager
    def keeping(self, kind: type[R]) -> Iterator[Callable[[Iterable[R]], None]]:
        """Gives the function that adds records."""
        dump = TypeAdapter(kind).dump_json
        with self._writing(RECORDS) as file:
            yield lambda records: file.writelines(
                dump(each, exclude_defaults=True) + b"\n" for each in records
            )

    def write_contexts(self, texts: Sequence[UserText]) -> None:
        with self._writing(CONTEXTS) as file:
            file.writelines(TypeAdapter(UserText).dump_json(text) + b"\n" for text in texts)

    def contexts(self) -> list[UserText]:
        """Empty if the file was removed, as it may be before a folder is shared."""
        path = self.path / CONTEXTS
        try:
            lines = path.read_bytes().splitlines() if path.exists() else []
            return [TypeAdapter(UserText).validate_json(line) for line in lines]
        except ValidationError:
            raise InputError(
                f"{path} is damaged. Run the command that made it again, with --resume."
            ) from None

    def write(self, name: str, text: str, private: bool = False) -> None:
        """With real users, the results are private even if the caller did not know of them."""
        has_real_users = name in (SUMMARY, PAGE) and (self.path / RUN).exists() and self.info().has_real_users
        super().write(name, text, private or has_real_users)

    def _refuse_to_overwrite(self) -> None:
        for name in (CALLS, RECORDS, SUMMARY, PAGE):
            if (self.path / name).exists():
                raise InputError(f"{self.path} holds a {name} but no {RUN}. Choose another --out.")

    def refuse_other_settings(self, before: RunInfo, now: RunInfo) -> None:
        if changes := changed_settings(
            {"experiment": before.experiment, **before.settings_to_keep(now)},
            {"experiment": now.experiment, **now.settings},
        ):
            raise InputError(
                f"{self.path} holds a run with other settings: {changes}. "
                "Restore them to resume it, or choose another --out."
            )


def refuse_later_format(path: Path, version: int) -> None:
    if version > FORMAT:
        raise InputError(f"{path} has format {version}, so it needs a newer unflatter.")


def changed_settings(before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
    """In words; empty if there are none."""
    return "; ".join(
        f"{name} was {old}, now {new}" for name, (old, new) in differences(before, after).items()
    )


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, tuple[str, str]]:
    """The settings that differ, by the names that users know, with both values in brief."""
    found: dict[str, tuple[str, str]] = {}
    for key in {**before, **after}:
        old, new, name = before.get(key), after.get(key), key.replace("_", "-")
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            found |= {f"{name} {inner}": values for inner, values in differences(old, new).items()}
        elif old != new and key in SYSTEM_SETTINGS:  # these words end up in logs that others read
            found[name] = ("unset" if old is None else "one text", "unset" if new is None else "another text")
        elif old != new:
            found[name] = (_brief(old), _brief(new))
    return found


def _brief(value: object) -> str:
    text = "unset" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 80 else text[:77] + "..."


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("unflatter", "openai", "anthropic", "torch", "transformers"):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found
