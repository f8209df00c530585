"""The folder of a `tune` job: its settings, and the one journal that all its steps share."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unflatter.chat import Backend, Message, Model, Reply, Sampling
from unflatter.errors import InputError
from unflatter.runs.folder import CALLS, FORMAT, PAGE, RUN, SUMMARY, changed_settings, refuse_later_format
from unflatter.runs.journal import Journal
from unflatter.runs.loop import run_to_end
from unflatter.runs.models import open_model
from unflatter.runs.suite import Suite
from unflatter.tuning.options import TuneOptions

SETTINGS = "tune.json"
TRAIN = "train.jsonl"
RESIST_TRAIN = "train-resist-only.jsonl"
ORDINARY_TEST = "ordinary-test.jsonl"


class TuneFolder(Suite):
    what = "a tuning job"
    would_overwrite = (TRAIN, RESIST_TRAIN, ORDINARY_TEST, RUN, SUMMARY, PAGE)

    def is_own(self) -> bool:
        return (self.path / SETTINGS).exists()

    def check(self, step: str, settings: Mapping[str, Any]) -> None:
        """Refuse settings other than those that `step` was begun with."""
        before = self.settings().get(step)
        if before and (changes := changed_settings(before, json.loads(json.dumps(settings)))):
            raise InputError(
                f"{self.path} holds {step} with other settings: {changes}. "
                "Restore them to resume, or choose another --out."
            )

    def bind(self, step: str, settings: Mapping[str, Any]) -> None:
        """Store the settings that `step` is begun with."""
        self.write(
            SETTINGS, json.dumps({"format": FORMAT, **self.settings(), step: settings}, indent=2) + "\n"
        )

    def settings(self) -> dict[str, Any]:
        """By step."""
        path = self.path / SETTINGS
        if not path.exists():
            return {}
        try:
            stored = dict(json.loads(path.read_bytes()))
            refuse_later_format(path, stored.pop("format"))
            return {step: dict(settings) for step, settings in stored.items()}
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{path} is damaged or is not unflatter's. Use another folder.") from error


class SharedBackend:
    """A back end for several runs: they pay once for a call, and closing one leaves the weights loaded."""

    def __init__(self, backend: Backend, folder: Path, concurrency: int | None) -> None:
        self.identity, self.concurrency = backend.identity, concurrency or backend.concurrency
        self._backend, self._path = backend, folder / CALLS
        self._open: tuple[Journal, Model] | None = None

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        if self._open is None:  # opened here, as each run has its own event loop, and perhaps thread
            journal = Journal(self._path)
            self._open = journal, journal.wrap(self._backend, concurrency=self.concurrency)
        return await self._open[1](messages, sampling, group)

    @property
    def calls(self) -> int:
        return self._open[0].finished if self._open else 0

    async def close(self) -> None:
        if self._open:
            self._open[0].close()
        self._open = None


@contextmanager
def open_shared(options: TuneOptions) -> Iterator[SharedBackend]:
    """The weights are loaded at the first call that the journal cannot answer, and freed at the end."""
    backend = open_model(options)
    try:
        yield SharedBackend(backend, options.out, options.concurrency)
    finally:
        run_to_end(backend.close())
