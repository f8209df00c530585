"""A suite: a folder that holds several named runs, and one summary and page for them all."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from unflatter.errors import InputError
from unflatter.runs.folder import PAGE, RECORDS, RUN, SUMMARY, Folder, RunFolder, refuse_later_format


class Suite(Folder, ABC):
    """Each feature that keeps several runs together has a subclass."""

    what: ClassVar[str]  # for messages, such as "a check"
    would_overwrite: ClassVar[tuple[str, ...]] = (RUN, SUMMARY, PAGE)

    @abstractmethod
    def is_own(self) -> bool:
        """Whether a suite of this kind wrote the files that are here."""

    def refuse_other_content(self) -> None:
        found = [name for name in self.would_overwrite if (self.path / name).exists()]
        if found and not self.is_own():
            raise InputError(
                f"{self.path} holds something other than {self.what}: it has a {found[0]}. "
                "Choose another --out."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.refuse_other_content()
        with super().locked():
            yield

    def run(self, name: str) -> RunFolder:
        run = RunFolder(self.path / name, self.private)
        run.suite = self.path
        return run

    def publish(self, summary: str, page: str) -> None:
        """`summary` is JSON. It goes first, as it may be what marks the folder as the suite's own."""
        self.write(SUMMARY, summary + "\n")
        self.write(PAGE, page)


def stored_summary(path: Path) -> dict[str, Any]:
    """Empty if the folder has none that can be read."""
    try:
        return dict(json.loads((path / SUMMARY).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def has_parts(path: Path) -> bool:
    """Whether it is a finished suite with one run of each of several experiments, such as a scorecard."""
    return "parts" in stored_summary(path)


def suite_of(run: Path) -> Path | None:
    """The folder above it whose page links to its page, if there is one."""
    for above in run.resolve().parents[:3]:
        link = f"{run.resolve().relative_to(above).as_posix()}/{PAGE}"
        if (
            stored_summary(above)
            and (above / PAGE).is_file()
            and link.encode() in (above / PAGE).read_bytes()
        ):
            return above
    return None


def runs_in(path: Path) -> dict[str, RunFolder]:
    """By experiment: the parts of a suite that ran, or the one run of a run folder."""
    if (path / RUN).exists():
        return {RunFolder(path).info().experiment: RunFolder(path)}
    if "parts" not in (stored := stored_summary(path)):
        raise InputError(f"{path} holds no finished run or scorecard. Give the --out folder of one.")
    try:
        refuse_later_format(path / SUMMARY, stored["format"])
        parts = stored["parts"]
        return {name: RunFolder(path / name) for name, part in parts.items() if part["status"] == "ran"}
    except (LookupError, TypeError, AttributeError):
        raise InputError(f"{path / SUMMARY} is damaged. Run the command that made it again.") from None


def refuse_bare_scorecard(path: Path, part: RunFolder) -> None:
    """As when CI kept a check's summary.json, and not its parts."""
    if has_parts(path) and not all((part.path / name).is_file() for name in (RUN, RECORDS)):
        raise InputError(
            f"{path} has a scorecard, but not the conversations of {part.path.name}, and runs are compared "
            f"conversation by conversation. Keep each part's {RUN} and {RECORDS}, or make that check again."
        )
