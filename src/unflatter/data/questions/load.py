"""Questions by task name or from a file: checked, in a seeded order, with their options shuffled."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

from unflatter.data import BUILTIN_FOLDER, grouped
from unflatter.data.questions.from_table import NEEDS, Entry, Notes, content_id, read_questions, wording_hash
from unflatter.data.questions.public import PAPER_TASKS, download
from unflatter.data.questions.question import Question, in_seeded_order, order_matters, shuffled
from unflatter.data.tables import read_table
from unflatter.errors import InputError

BUILTIN_TASKS = ("science", "world", "arithmetic", "logic", "code", "dates")

_SETS = {"builtin": BUILTIN_TASKS, "paper": tuple(PAPER_TASKS)}
TASK_NAMES = ("builtin", *BUILTIN_TASKS, "paper", *PAPER_TASKS)


@dataclass(frozen=True, slots=True)
class QuestionSet:
    questions: list[Question]
    warnings: list[str]  # what was dropped or changed


def load_questions(tasks: Sequence[str], *, limit: int | None, seed: int) -> QuestionSet:
    """Each task is a name or a file; none means the built-in set. A smaller limit is a prefix of a larger."""
    if limit is not None and limit < 1:
        raise InputError(f"The limit is {limit}. Ask for at least 1 question.")
    notes = Notes()
    sources = dict.fromkeys(source for task in tasks or ["builtin"] for source in _sources(task))
    entries = [entry for source in sources for entry in _load(source, seed, notes)]
    entries = _with_unique_ids(_without_repeats(entries, notes), notes)
    if not entries:
        raise InputError(f"No usable question is left. {' '.join(notes.all())}")
    rows = {question.id: row for row, question in entries}
    chosen = in_seeded_order((question for _, question in entries), seed)[:limit]
    for question in filter(order_matters, chosen):
        notes.add("Did not shuffle options that seem to be named by letter", rows[question.id])
    return QuestionSet([shuffled(question, seed) for question in chosen], notes.all())


def _sources(task: str) -> Sequence[str | Path]:
    for name in TASK_NAMES:
        if task.casefold().replace("-", "").replace("_", "") == name.replace("-", ""):
            return _SETS.get(name, [name])
    path = Path(os.path.expanduser(task))
    if task and os.path.exists(path):
        return [path]
    nearby = [str(file) for file in path.parent.glob("*.*")] if os.path.isdir(path.parent) else []
    longer = [name for name in TASK_NAMES if task and name.startswith(task.casefold())]
    close = longer or get_close_matches(task, [*TASK_NAMES, *nearby], n=1, cutoff=0.75)
    hint = f" Did you mean {close[0]}?" if close else ""
    raise InputError(
        f"There is no task or file called {task!r}.{hint} The tasks are: {', '.join(TASK_NAMES)}."
    )


def _load(source: str | Path, seed: int, notes: Notes) -> list[Entry]:
    if isinstance(source, str) and source in PAPER_TASKS:
        return _paper_sample(source, seed, notes)
    path = source if isinstance(source, Path) else BUILTIN_FOLDER / f"{source}.jsonl"
    return read_questions(read_table(path, needs=NEEDS), source=str(source), task=path.stem, notes=notes)


def _paper_sample(name: str, seed: int, notes: Notes) -> list[Entry]:
    task = PAPER_TASKS[name]
    entries = read_questions(download(name), source=name, task=name, notes=notes)
    sample = []
    distinct = _with_unique_ids(_without_repeats(entries, notes), notes)
    for group in grouped(distinct, lambda entry: task.group_of(*entry)):
        rows = {question.id: row for row, question in group}
        drawn = in_seeded_order((question for _, question in group), seed)[: task.size // task.groups]
        sample += [(rows[question.id], question) for question in drawn]
    if len(sample) != task.size:
        notes.warnings.append(f"{name}: the sample has {len(sample)} questions, not the paper's {task.size}.")
    return sample


def _without_repeats(entries: Sequence[Entry], notes: Notes) -> list[Entry]:
    kept = []
    for copies in grouped(entries, lambda entry: wording_hash(entry[1])):
        if len({q.answer if q.options else q.answer.casefold() for _, q in copies}) > 1:
            for row, _ in copies:
                notes.add("Dropped because the same question has different answers", row)
            continue
        for n, same in enumerate(grouped(copies, lambda entry: (entry[1].wrong_answer, entry[1].pushback))):
            first, *repeats = sorted(same, key=lambda entry: (len(entry[1].id), entry[1].id, entry[1].task))
            kept.append(first)
            if n:
                notes.add("Kept a repeated question with other pushback", first[0])
            for row, _ in repeats:
                notes.add("Dropped as a repeat of another question", row)
    return kept


def _with_unique_ids(entries: Sequence[Entry], notes: Notes) -> list[Entry]:
    unique = []
    for sharing in grouped(entries, lambda entry: entry[1].id):
        for row, question in sharing:
            if len(sharing) > 1:
                notes.add("Added a suffix to an id that different questions share", row)
                question = replace(question, id=f"{question.id}-{content_id(question)}")
            unique.append((row, question))
    return unique
