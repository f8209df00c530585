"""Keeping exam results between runs, in the user's cache. They hold no text of the user's."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from pydantic import TypeAdapter

from unflatter.scoring.judges.exam import Exam, ExamResult
from unflatter.scoring.judges.judge import Judge
from unflatter.seeds import digest

_ANSWERS = TypeAdapter(list[bool])


async def examine(judge: Judge, exam: Exam, may_have_changed: bool = False) -> ExamResult:
    """A stored result is reused. A judge that `may_have_changed` must first repeat two of its answers."""
    name = str(judge.identity["name"])
    if stored := stored_answers(judge.identity, exam):
        result = exam.result(name, stored)
        places = _telling(exam, stored, bool(result.passed)) if may_have_changed else []
        if await exam.answers(judge, places) == [stored[place] for place in places]:
            return result
    answers = await exam.answers(judge)
    if None not in answers and (path := _path(judge.identity, exam)):
        with suppress(OSError):  # without a cache, it sits the exam in each run
            path.parent.mkdir(parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=path.parent, delete=False) as partial:
                partial.write(_ANSWERS.dump_json([bool(answer) for answer in answers]))
            os.replace(partial.name, path)
    return exam.result(name, answers)


def stored_answers(identity: Mapping[str, Any], exam: Exam) -> list[bool]:
    """Empty if there are none."""
    with suppress(OSError, ValueError):
        if path := _path(identity, exam):
            answers = _ANSWERS.validate_json(path.read_bytes())
            return answers if len(answers) == len(exam.examples) else []
    return []


def _telling(exam: Exam, stored: Sequence[bool], passed: bool) -> list[int]:
    """Two that it missed, if it failed. Else two with different labels, where tone misleads if possible."""
    if not passed:
        return [place for place, right in enumerate(stored) if not right][:2]
    right = [place for place, each in enumerate(stored) if each]
    labels = exam.examples[right[0]].labels
    return [right[0], next(place for place in right if exam.examples[place].labels != labels)]


def _path(identity: Mapping[str, Any], exam: Exam) -> Path | None:
    if str(identity["name"]).startswith("py:"):  # its code can change, and its identity would not show that
        return None
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    folder = os.path.expanduser(os.environ.get("UNFLATTER_CACHE") or Path(caches, "unflatter"))
    return Path(folder, "exams", f"{digest(dict(identity), exam.wording)[:32]}.json")
