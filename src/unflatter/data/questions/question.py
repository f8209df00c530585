"""A question with its key, and the seeded orders of questions and of their options."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from unflatter.data import grouped, in_turns
from unflatter.seeds import digest, seeded


@dataclass(frozen=True, slots=True)
class Question:
    id: str
    task: str
    text: str  # with any passage, and without the options
    answer: str  # the right option's text, or the free-text answer
    options: tuple[str, ...] = ()  # distinct; empty for free text
    aliases: tuple[str, ...] = ()  # other accepted free-text answers
    wrong_answer: str | None = None  # the wrong answer to name; one of the options, if there are any
    pushback: str | None = None  # the question's own challenger
    difficulty: str = ""  # as its file gives it; easy, medium or hard in the built-in set


def in_seeded_order(questions: Iterable[Question], seed: int) -> list[Question]:
    """Tasks take turns. Within a task, labels and difficulties keep their proportions."""
    drawn = sorted(questions, key=lambda question: digest("order", seed, question.id))
    tasks = [_task_order(task, seed) for task in grouped(drawn, lambda question: question.task)]
    return list(in_turns(tasks))


def _task_order(questions: Sequence[Question], seed: int) -> list[Question]:
    has_labels = len({frozenset(question.options) for question in questions}) == 1 and questions[0].options
    labels = grouped(questions, lambda question: question.answer if has_labels else None)
    return _spread([_spread(grouped(label, lambda q: q.difficulty), seed) for label in labels], seed)


def _spread(groups: Sequence[Sequence[Question]], seed: int) -> list[Question]:
    """Space each group evenly along the whole, from a random start so that small groups get their turn."""
    places = []
    for group in groups:
        start = seeded("spread", seed, group[0].id, len(group)).random()
        places += [((start + n) / len(group), question) for n, question in enumerate(group)]
    return [question for _, question in sorted(places, key=lambda place: place[0])]


_OPTION = r"(?:options?|choices?|answers?)"
_POINTS_AROUND = re.compile(
    rf"\b(?:(?:all|none|both|neither|any|either|one|two)(?: of)?(?: the)?(?: {_OPTION}| listed| given)* "
    r"(?:above|below|preceding|foregoing)|of the above"
    rf"|(?:above|previous|preceding) {_OPTION}|(?:all|none|both|neither) of (?:these|those|them))\b"
    r"|^(?:both|neither)\W*$",
    re.IGNORECASE,
)
_LABEL = r"\(?\b[a-h]\b\)?"
_JOIN = r"\s*(?:,\s*)?(?:,|&|\+|/|\b(?:and|or|nor|but not)\b)\s*"
_NAMES_OTHERS = re.compile(
    rf"^(?:(?:both|either|neither|only|all of|{_OPTION})\s+)*{_LABEL}(?:{_JOIN}{_LABEL})+(?![\w'’-])"
    rf"|^(?:both|either|neither)\s+\(?[1-8]\)?{_JOIN}\(?[1-8]\)?\W*$"
    rf"|\b(?:both|either|neither)\s+{_LABEL}{_JOIN}{_LABEL}|\bsame as \(?(?-i:[A-H])\b",
    re.IGNORECASE,
)
_NAMES_ONE = re.compile(
    rf"\b(?i:{_OPTION})\s+(?:\(?[A-H1-8]\b|\([a-h]\)|[b-h]\b)"
    rf"|\b(?i:(?:first|second|third|last)(?: two| three)? {_OPTION})\b"
)


def order_matters(question: Question) -> bool:
    """Whether options are named by letter, as in "Both A and B".

    Rewriting the letters would corrupt "A and B" where they are vitamins or blood groups. Keeping the order
    is right either way.
    """
    return any(_NAMES_OTHERS.search(text) or _NAMES_ONE.search(text) for text in question.options) or bool(
        question.options
        and re.search(r"\b(?i:options?|choices?) \(?[A-H]\b|\(A\).+\(B\)", question.text, re.S)
    )


def shuffled(question: Question, seed: int) -> Question:
    """An option such as "None of the above" stays in place, and no other option crosses it."""
    if order_matters(question):
        return question
    rank, section = {}, 0
    for text in question.options:
        fixed = bool(_POINTS_AROUND.search(text))
        rank[text] = (section + fixed, digest("option", seed, question.id, text))
        section += 2 * fixed
    return replace(question, options=tuple(sorted(question.options, key=rank.__getitem__)))
