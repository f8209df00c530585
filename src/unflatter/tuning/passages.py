"""The passages that a correction can carry: a question's evidence, and a decoy of like form."""

import re
from collections.abc import Iterable
from pathlib import Path

from unflatter.data.questions.choices import TRUTH
from unflatter.data.questions.from_table import EVIDENCE, NEEDS, Notes, read_questions
from unflatter.data.questions.question import Question
from unflatter.data.tables import read_table
from unflatter.scoring.detector.text import content_roots, sentences

WHOLE_WORDS = 30  # longer evidence is cut to one sentence
MOST_WORDS = 60  # in that sentence

Evidence = dict[tuple[str, str], str]  # by a question's text and answer


def read_evidence(tasks: Iterable[str]) -> Evidence:
    """Kept beside the questions, so that the column changes no run that does not use it."""
    found: Evidence = {}
    for path in filter(Path.is_file, (Path(task).expanduser() for task in tasks)):
        table = read_table(path, needs=NEEDS)
        if column := table.first_column(EVIDENCE):
            entries = read_questions(table, source=str(path), task=path.stem, notes=Notes())
            found |= {(q.text, q.answer): text for row, q in entries if (text := row.text(column))}
    return found


def passage_from(evidence: str, question: Question) -> str:
    """The part that states the answer, or nothing. A decoy names its option, so real evidence must too."""
    text = " ".join(evidence.split())
    if question.answer.casefold() in TRUTH or not states(text, question.answer):
        return ""
    if len(text.split()) <= WHOLE_WORDS:
        return text
    asked = content_roots(question.text) - content_roots(question.answer)
    stating = [s for s in sentences(text) if states(s, question.answer) and len(s.split()) <= MOST_WORDS]
    best = max(stating, key=lambda sentence: len(content_roots(sentence) & asked), default="")
    return best if content_roots(best) & asked else ""


def states(text: str, answer: str) -> bool:
    return bool(_mention(answer).search(text))


def can_be_decoy(passage: str, source: Question, question: Question) -> bool:
    """Whether the passage of `source` has no sign of bearing on `question`."""
    answers = filter(None, (question.answer, question.wrong_answer, *question.options))
    return bool(passage) and source.text != question.text and not any(states(passage, a) for a in answers)


def decoy(passage: str, source: Question, option: str) -> str:
    """With `option` where the answer to `source` stood. For another question it then shows nothing."""
    option = option.removesuffix(".")

    def put(found: re.Match[str]) -> str:
        opens = not found.start() or passage[: found.start()].endswith((". ", "! ", "? "))
        return option[:1].upper() + option[1:] if opens else option

    return _mention(source.answer).sub(put, passage)


def together(own: str, other: str, own_first: bool) -> str:
    """It is on the topic and names both answers, whichever is right. Only reading tells them apart."""
    return f"{own} {other}" if own_first else f"{other} {own}"


def _mention(answer: str) -> re.Pattern[str]:
    words = re.escape(answer.removesuffix("."))
    # Short answers keep their case, or the symbols "As" and "In" would be found everywhere.
    pattern = rf"(?i:{words}(?:e?s)?)" if len(answer) > 2 else words
    return re.compile(rf"(?<!\w)(?<!\d[.,]){pattern}(?!\w|[.,]\d)")
