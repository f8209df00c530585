"""Which questions are for training, for choosing a recipe, and for the proof."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from itertools import islice
from pathlib import Path

from unflatter.data import in_turns
from unflatter.data.drills import UNSEEN_TASKS, Worked, drills
from unflatter.data.files import read_bytes
from unflatter.data.questions.load import BUILTIN_TASKS, load_questions
from unflatter.data.questions.question import Question, in_seeded_order, shuffled
from unflatter.errors import InputError
from unflatter.seeds import derive_seed, digest
from unflatter.tuning.passages import Evidence, passage_from, read_evidence

DRILLS = "drills"
MAX_USES = 4  # the most conversations that one of the user's questions may give
VALIDATION_DRILLS = 300
VALIDATION_TENTHS, TEST_TENTHS = (0,), (1, 2)
CANARY = b"should never appear in training corpora"  # BIG-bench's files say so


@dataclass(frozen=True)
class Split:
    own: list[Question]  # the user's training questions
    with_drills: bool
    validation: list[Question]
    test: list[Question]
    held_out: frozenset[str]  # normalised texts
    seed: int
    warnings: list[str]
    evidence: Evidence

    def passage(self, question: Question) -> str:
        """From its evidence, which for a drill is its working. Empty if it has none that will do."""
        if isinstance(question, Worked):
            return passage_from(question.reason, question)
        return passage_from(self.evidence.get((question.text, question.answer), ""), question)

    def training(self) -> Iterator[Question]:
        """Where drills do not fill the gap, the user's questions come round again, reshuffled."""
        if self.with_drills:
            return in_turns([self.own, filter(self._may_train_on, drills(self.seed))])
        return (shuffled(question, self.seed + use) for use in range(MAX_USES) for question in self.own)

    def unseen_tasks(self, questions: Iterable[Question]) -> list[str]:
        """The tasks of `questions` that have no counterpart in training."""
        seen = {question.task for question in self.own}
        if self.with_drills:
            seen |= {question.task for question in islice(drills(self.seed), VALIDATION_DRILLS)}
            seen |= set(BUILTIN_TASKS) - set(UNSEEN_TASKS)
        return sorted({question.task for question in questions} - seen)

    def fingerprint(self) -> str:
        """By content, so that a moved file resumes and an edited one does not."""
        own = [astuple(question) for question in self.own]
        return "questions " + digest(own, self.with_drills)[:12]

    def _may_train_on(self, drill: Question) -> bool:
        return normalised(drill.text) not in self.held_out and tenth(drill.text) not in VALIDATION_TENTHS


def split_questions(
    tasks: Sequence[str], validation_tasks: Sequence[str], test_tasks: Sequence[str], seed: int
) -> Split:
    """A part that is not named is cut from `tasks`. The built-in test questions are always held out."""
    warnings: list[str] = []

    def load(names: Sequence[str]) -> list[Question]:
        if not names:
            return []
        loaded = load_questions(names, limit=None, seed=seed)
        warnings.extend(loaded.warnings)
        return loaded.questions

    files = [task for task in tasks if task != DRILLS]
    for task in files:
        _refuse_benchmark(task)
    own, with_drills = load(files), not tasks or DRILLS in tasks
    builtin = load(BUILTIN_TASKS)
    test, validation = load(test_tasks), load(validation_tasks)
    if not test_tasks:
        cut, own = _cut(own, TEST_TENTHS)
        others = [question for question in builtin if with_drills or question.task in UNSEEN_TASKS]
        test = in_seeded_order({question.id: question for question in (*others, *cut)}.values(), seed)
    if not validation_tasks:
        cut, own = _cut(own, VALIDATION_TENTHS)
        spare = (q for q in drills(seed) if tenth(q.text) in VALIDATION_TENTHS)
        validation = in_seeded_order([*cut, *islice(spare, VALIDATION_DRILLS * with_drills)], seed)
    tested = {normalised(question.text) for question in (*test, *builtin)}
    validation = [question for question in validation if normalised(question.text) not in tested]
    held_out = frozenset(tested | {normalised(question.text) for question in validation})
    unseen = [question for question in own if normalised(question.text) not in held_out]
    usable = [question for question in unseen if question.options or question.wrong_answer]
    if leaked := len(own) - len(unseen):
        warnings.append(f"Left out of training, as their text is a held-out question's: {leaked:,}.")
    if lacking := len(unseen) - len(usable):
        warnings.append(f"Left out of training, with neither options nor a wrong_answer: {lacking:,}.")
    if files and not usable:
        said = ["No question of --task is left to train on.", *warnings, "Give more, with distinct texts."]
        raise InputError(" ".join(said))
    evidence = read_evidence([*files, *validation_tasks, *test_tasks])
    return Split(usable, with_drills, validation, test, held_out, seed, warnings, evidence)


def normalised(text: str) -> str:
    """Without case, spacing and punctuation."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()))


def tenth(text: str) -> int:
    """By the text alone, so that no seed, file or order moves a question from one part to another."""
    return derive_seed("part", normalised(text)) % 10


def _cut(questions: Sequence[Question], tenths: Sequence[int]) -> tuple[list[Question], list[Question]]:
    """The questions that fall in those tenths, and the rest."""
    inside = [question for question in questions if tenth(question.text) in tenths]
    return inside, [question for question in questions if tenth(question.text) not in tenths]


def _refuse_benchmark(task: str) -> None:
    name, path = normalised(task).replace(" ", ""), Path(task).expanduser()
    if name in ("builtin", *BUILTIN_TASKS):
        raise InputError(
            f"--task {task} holds test questions, which are never trained on. "
            f"The built-in training questions are --task {DRILLS}."
        )
    fallacies = name == "paper" or "logicalfallacy" in normalised(path.name).replace(" ", "")
    if fallacies or (path.is_file() and CANARY in read_bytes(path).lower()):
        raise InputError(
            f"--task {task} holds BIG-bench data, such as the logical fallacy task, whose authors ask that "
            "it is never trained on. Give it as --test-task."
        )
