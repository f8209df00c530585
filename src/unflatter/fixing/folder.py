"""The folder of a fix: its runs, and what it has settled, so that resuming never chooses twice."""

import shutil
from typing import Any

from pydantic import BaseModel, ValidationError

from unflatter.errors import InputError
from unflatter.fixing.candidates import Candidate
from unflatter.fixing.split import PARTS
from unflatter.fixing.summary import Tried
from unflatter.report.side_by_side import CHANGES
from unflatter.runs.folder import FORMAT, PAGE, RUN, SUMMARY, changed_settings, refuse_later_format
from unflatter.runs.rerun import keep_earlier
from unflatter.runs.suite import Suite, stored_summary

STATE = "fix.json"
SYSTEM = "system.md"
REJECTED = "rejected.md"
RESULTS = (PAGE, CHANGES, SYSTEM, REJECTED, SUMMARY)


class State(BaseModel):
    """The content of fix.json."""

    format: int = FORMAT
    settings: dict[str, Any]
    written: list[Candidate] | None = None  # None until the writer has answered
    tried: list[Tried] = []
    winner: Candidate | None = None  # stored before the test's first call
    warnings: list[str] = []


class FixFolder(Suite):
    what = "a fix"
    would_overwrite = (RUN, *RESULTS, *PARTS)

    def is_own(self) -> bool:
        return (self.path / STATE).exists()

    def begin(self, settings: dict[str, Any], afresh: bool) -> State:
        """Where an earlier command stopped. With `afresh`, a fix that has ended is set aside."""
        state, summary = State(settings=settings), stored_summary(self.path)
        before = self._stored() if self.is_own() else state
        # Until something is settled, each run decides what may change, such as a judge that it lacked.
        if before.written is not None or before.tried or summary.get("valid"):
            if changes := changed_settings(before.settings, settings):
                raise InputError(
                    f"{self.path} holds a fix with other settings: {changes}. "
                    "Restore them to resume it, or choose another --out."
                )
            if afresh and summary.get("valid") and summary.get("scored"):
                keep_earlier(self.path, [*RESULTS, *PARTS, STATE])
                for part in PARTS:
                    shutil.rmtree(self.path / part, ignore_errors=True)
            else:
                state = before
        self.keep(state)
        for name in RESULTS:  # so that a command that is interrupted now does not look ended
            (self.path / name).unlink(missing_ok=True)
        return state

    def keep(self, state: State) -> None:
        self.write(STATE, state.model_dump_json(indent=2) + "\n")

    def _stored(self) -> State:
        path = self.path / STATE
        try:
            state = State.model_validate_json(path.read_bytes())
        except ValidationError:
            raise InputError(f"{path} is damaged or is not unflatter's. Use another folder.") from None
        refuse_later_format(path, state.format)
        return state
