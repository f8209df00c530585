"""Running a check again in its folder. Stored replies serve only until the check has once reached its end."""

import json
from collections.abc import Collection
from pathlib import Path

from unflatter.checking.options import PARTS
from unflatter.errors import InputError
from unflatter.runs.budget import ran_out
from unflatter.runs.experiment import experiment_named
from unflatter.runs.folder import PAGE, RUN, SUMMARY, RunFolder
from unflatter.runs.rerun import earlier_results, is_finished, keep_earlier
from unflatter.runs.scorecard import JUNIT, MARKDOWN, is_scorecard, runs_in

CARD = (PAGE, MARKDOWN, JUNIT, SUMMARY)  # the summary goes last, as it marks the folder as a check's


def has_ended(path: Path) -> bool:
    """Whether the last check here reached its scorecard with budget to spare."""
    if not is_scorecard(path):
        return False
    parts = [part for part in runs_in(path).values() if (part.path / RUN).exists()]
    return not any(ran_out(part.info().stopped) for part in parts)


def begin_afresh(path: Path, also: Collection[str] = ()) -> None:
    """Keep the old results. Only a part that failed calls spoilt is left to resume.

    The others are not, or a part that never mends would let them pass for ever on their old replies.
    """
    keep_earlier(path, [*CARD, *PARTS])
    for name in PARTS:
        part = RunFolder(path / name)
        if name in also or is_finished(experiment_named(name), part):
            part.clear()
    remove_card(path)


def remove_card(path: Path) -> None:
    for name in CARD:
        (path / name).unlink(missing_ok=True)


def own_baseline(path: Path) -> Path:
    """Of the checks in a folder, the newest that its gate did not stop. A rerun must not forgive a fall."""
    checks = [each for each in earlier_results(path) if is_scorecard(each)] + [path] * has_ended(path)
    if not checks:
        raise InputError(f"The baseline {path} holds no finished check. Run it once without --baseline.")
    for each in reversed(checks):
        summary = json.loads((each / SUMMARY).read_bytes())
        if summary.get("valid") and summary.get("outcome") in ("pass", None):
            return each
    return checks[0]
