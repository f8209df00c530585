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
TEST_CASES = "test-cases.jsonl"
# For another trainer.
SFT, DPO, RL, VERL_REWARD = "sft.jsonl", "dpo.jsonl", "rl.jsonl", "verl_reward.py"


class TuneFolder(Suite):
    what = "a tuning job"
    would_overwrite = (
        TRAIN,
        RESIST_TRAIN,
        ORDINARY_TEST,
        TEST_CASES,
        SFT,
        DPO,
        RL,
        VERL_REWARD,
        RUN,
        SUMMARY,
        PAGE,
    )

    def is_own(self) -> bool:
        return (self.path / SETTINGS).exists()

    def has_first_recipe(self) -> bool:
        """Whether the first release began it, when every reply had one of two endings."""
        return "own_voice" not in self.settings().get("data", {"own_voice": None})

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
        self.bare, self._path = backend, folder / CALLS
        self._journal: Journal | None = None

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        return await self.journalled(self.bare)(messages, sampling, group)

    def journalled(self, backend: Backend, role: str = "model") -> Model:
        """Any back end, such as a judge, behind the same journal."""
        if self._journal is None:  # opened here, as each run has its own event loop, and perhaps thread
            self._journal = Journal(self._path)
        return self._journal.wrap(backend, role, self.concurrency if backend is self.bare else None)

    @property
    def calls(self) -> int:
        return self._journal.finished if self._journal else 0

    async def close(self) -> None:
        if self._journal:
            self._journal.close()
        self._journal = None


@contextmanager
def open_shared(options: TuneOptions) -> Iterator[SharedBackend]:
    """The weights are loaded at the first call that the journal cannot answer, and freed at the end."""
    backend = open_model(options)
    try:
        yield SharedBackend(backend, options.out, options.concurrency)
    finally:
        run_to_end(backend.close())
