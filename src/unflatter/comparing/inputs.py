"""What `compare` is given: runs and scorecards, their names and steps, and the files to write."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from unflatter.command import Option
from unflatter.console import one_line
from unflatter.errors import InputError, hint
from unflatter.options import UNNAMED, Connection, JudgeOptions, LimitOptions
from unflatter.runs.experiment import Metric, experiment_named
from unflatter.runs.folder import RUN, RunFolder
from unflatter.runs.suite import has_parts, refuse_bare_scorecard, runs_in
from unflatter.values import File, Listed, Several

LAST_STEP = 10**15  # beyond it, a figure's floats could not tell steps apart

# The only number in a name. One that a letter follows is a size or has a unit, as in 7b or 2k.
_STEP = re.compile(r"\D*(\d{1,15})(?![^\W_])\D*")


class CompareOptions(JudgeOptions, LimitOptions):
    runs: Annotated[
        Several[File],
        Option(
            "RUN...",
            "Two or more runs or scorecards. The first is the one to compare against.",
            argument=True,
            repeatable=True,
        ),
    ]
    names: Annotated[
        Several[str],
        Option(
            "TEXT", "A name for each run, in place of its label or folder.", repeatable=True, flag="--name"
        ),
    ] = ()
    steps: Annotated[
        str | tuple[int, ...] | None,
        Option("LIST", "Training steps, such as 0,100,200, or none. Default: from labels or folders."),
    ] = None
    metrics: Annotated[
        Listed[str], Option("LIST", "The metrics to show. Default: the main ones, beside their opposites.")
    ] = ()
    csv: Annotated[File | None, Option("FILE", "Write tidy CSV to this .csv file.")] = None
    latex: Annotated[File | None, Option("FILE", "Write a table to this .tex file.")] = None
    figure: Annotated[File | None, Option("FILE", "Draw to this .svg or .pdf file.")] = None
    page: Annotated[
        File | None, Option("FILE", "Write two runs' conversations, side by side, to this .html file.")
    ] = None
    judge: Annotated[
        Connection, Option("MODEL", "Reads all the runs again. Default: local, if their judges differ.")
    ] = UNNAMED


@dataclass(frozen=True)
class ComparedFolder:
    path: Path
    parts: dict[str, RunFolder]  # by experiment
    notes: dict[str, list[str]] = field(default_factory=dict)  # on each part that was read again

    @property
    def kind(self) -> str:
        return "scorecard of " + " and ".join(self.parts) if has_parts(self.path) else f"{self._first} run"

    @property
    def label(self) -> str:
        model = self.parts[self._first].info().settings.get("model")
        return one_line(model.get("label") or "") if isinstance(model, Mapping) else ""

    @property
    def _first(self) -> str:
        return next(iter(self.parts))

    def tail(self, length: int) -> str:
        """The last folders of its path."""
        return one_line("/".join(Path(os.path.abspath(self.path)).parts[1:][-length:]))


def find_source(path: Path) -> ComparedFolder:
    folders = list(runs_in(path).values()) if has_parts(path) else [RunFolder(path)]
    if not folders:
        raise InputError(f"No part of the scorecard in {path} ran. Its report says why, and what to do.")
    for folder in folders:
        refuse_bare_scorecard(path, folder)
    return ComparedFolder(
        path, {experiment_named(folder.info().experiment).name: folder for folder in folders}
    )


def read_names(sources: Sequence[ComparedFolder], given: Sequence[str]) -> list[str]:
    if not given:
        return _default_names(sources)
    names = [one_line(name) for name in given]
    if len(names) != len(sources) or len(set(names) - {""}) != len(sources):
        raise InputError(f"Give --name once for each of the {len(sources)} runs, in order, and no two alike.")
    return names


def _default_names(sources: Sequence[ComparedFolder]) -> list[str]:
    """Runs that would share a name go by their folders, with as much of the path as tells them apart."""
    names = [source.label or source.tail(1) for source in sources]
    for length in (1, 2, 3):
        uses = Counter(names)
        names = [name if uses[name] == 1 else s.tail(length) for name, s in zip(names, sources, strict=True)]
    if len(set(names)) == len(names):
        return names
    return [f"{source.label or source.tail(1)} ({number})" for number, source in enumerate(sources, 1)]


def read_steps(sources: Sequence[ComparedFolder], given: str | Sequence[int] | None) -> list[int] | None:
    if given is None:
        return _steps_in([s.label for s in sources]) or _steps_in([s.tail(1) for s in sources])
    if isinstance(given, str) and given.strip() == "none":
        return None
    words = given.split(",") if isinstance(given, str) else map(str, given)
    try:
        steps = [int(word) for word in words]
    except ValueError:
        raise InputError("--steps takes whole numbers, such as 0,100,200, or the word none.") from None
    if not len(steps) == len(set(steps)) == len(sources) or not all(0 <= step < LAST_STEP for step in steps):
        raise InputError(
            f"--steps needs a step from 0 up for each of the {len(sources)} runs, in order, and no two alike."
        )
    return steps


def _steps_in(names: Sequence[str]) -> list[int] | None:
    steps = [int(found[1]) for name in names if (found := _STEP.fullmatch(name))]
    return steps if len(set(steps)) == len(names) else None


def read_metrics(given: Sequence[str], known: Mapping[str, Metric]) -> list[str]:
    names = list(dict.fromkeys(given))
    for name in names:
        if name not in known:
            raise InputError(f"--metrics {name}: there is no such metric. {hint(name, known)}")
    return names


def output_path(option: str, path: Path, extensions: Sequence[str]) -> Path:
    real = Path(os.path.realpath(path))
    if path.suffix.lower() not in extensions:
        problem = f"the name must end in {' or '.join(extensions)}"
    elif not os.path.isdir(real.parent):
        problem = "its folder does not exist. Make it first"
    elif os.path.isfile(real.parent / RUN) or has_parts(real.parent):
        problem = "that is inside a run's folder, which compare never changes. Choose a place outside it"
    elif not _can_write(real):
        problem = "that is not a file that you may write. Choose another"
    else:
        return path
    raise InputError(f"{option} {path}: {problem}.")


def _can_write(path: Path) -> bool:
    try:
        path.stat()
    except FileNotFoundError:
        return os.access(path.parent, os.W_OK)
    except OSError:  # such as a name that is too long
        return False
    return path.is_file() and os.access(path, os.W_OK)
