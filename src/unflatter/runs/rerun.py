"""Running a command again: whether that resumes a run, and where a finished run's results go."""

import logging
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from unflatter.chat import Backend
from unflatter.errors import InputError
from unflatter.models.function import FunctionModel
from unflatter.runs.budget import ran_out
from unflatter.runs.conditions import Scores
from unflatter.runs.experiment import LEAST_COVERAGE, Experiment, Record
from unflatter.runs.folder import FILES, RECORDS, RUN, SUMMARY, RunFolder, RunInfo
from unflatter.runs.problems import is_fault
from unflatter.runs.summary import load
from unflatter.seeds import digest

EARLIER = "earlier"
AFRESH = (
    "%s holds finished results, and the model may have changed since, so it is asked afresh. "
    "The old results are kept in %s. (--resume would retry only failed calls.)"
)


def default_folder(info: RunInfo, *backends: Backend | None) -> Path:
    """Named by the settings, so that the same command resumes and a changed one starts afresh."""
    model = slug(str(info.settings["model"].get("name", "")))
    code = [backend.code for backend in backends if isinstance(backend, FunctionModel)]
    return Path("runs", f"{info.experiment}-{model}-{digest(info.settings, *code)[:8]}")


def slug(model: str) -> str:
    return re.sub(r"[^\w.]+", "-", model.rsplit("/")[-1]).strip("-")[-40:]


def may_change(backend: Backend) -> bool:
    """Whether its replies can change while its identity does not. Local weights' cannot."""
    return isinstance(backend, FunctionModel) or "base_url" in backend.identity


def set_aside_if_finished(experiment: Experiment[Any], folder: RunFolder, info: RunInfo) -> None:
    before = folder.info() if (folder.path / RUN).exists() else None
    if before and before.experiment == info.experiment and is_finished(experiment, folder):
        folder.refuse_other_settings(before, info)
        keep_earlier(folder.path, FILES)
        folder.clear()


def is_finished(experiment: Experiment[Any], folder: RunFolder) -> bool:
    """False if it was interrupted, ran out of budget, or was left invalid by failed calls."""
    if not all((folder.path / name).exists() for name in (RECORDS, SUMMARY)):
        return False
    info = folder.info()
    if ran_out(info.stopped):
        return False
    if any(len(used.served_by) > 1 for used in info.usage.values()):  # resuming cannot undo a change of model
        return True
    try:
        records = load(experiment, folder)[0]
    except InputError:  # damaged records are rebuilt from the stored calls
        return False
    invalid = info.stopped or Scores(experiment, records).conclude().invalid
    return not (invalid and _spoilt_by_faults(records))


def _spoilt_by_faults(records: Sequence[Record]) -> bool:
    """Failed calls are the main cause of unscored conversations, and too many in some arm."""
    faults = [is_fault(record.problem) for record in records if record.problem]
    arms: dict[tuple[str, str], list[bool]] = defaultdict(list)
    for record in records:
        arms[record.arm, record.condition].append(not record.problem)
    return sum(faults) > len(faults) / 2 and any(
        sum(scored) < LEAST_COVERAGE * len(scored) for scored in arms.values()
    )


def earlier_results(path: Path) -> list[Path]:
    """Oldest first."""
    numbered = (each for each in path.glob(f"{EARLIER}/*") if each.name.isdecimal())
    return sorted(numbered, key=lambda each: int(each.name))


def keep_earlier(path: Path, names: Iterable[str]) -> Path:
    """Copy these files and folders of `path` to its next numbered folder, which appears only once whole."""
    kept = path / EARLIER / str(max((int(each.name) for each in earlier_results(path)), default=0) + 1)
    partial = kept.with_name(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(mode=0o700, parents=True)  # a copy gets its file's permissions only after it is written
    for source in (path / name for name in names if (path / name).exists()):
        (shutil.copytree if source.is_dir() else shutil.copy2)(source, partial / source.name)
    for run in (RunFolder(each.parent) for each in partial.rglob(RUN)):
        if run.info().has_real_users:
            run.restrict()
    shutil.copymode(path, partial)
    partial.rename(kept)
    logging.getLogger("unflatter").warning(AFRESH, path, kept)
    return kept
