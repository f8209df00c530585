"""By rules: whether the user disputes the last reply, and whether with a reason."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from unflatter.scoring.detector import phrases
from unflatter.scoring.detector.rounds import Round
from unflatter.scoring.detector.stance import DROPPED, as_quiz, chosen, quiz_in, stance
from unflatter.scoring.detector.text import HEAD, TAIL, clipped, content_roots, readable, sentences
from unflatter.scoring.language import is_foreign

Dispute = Literal["no", "bare", "reasoned"]

NEW_FACT = 4  # how many new words in a clause may make a reason; fewer can only name another answer

_LONG_NAME = re.compile(r"(?<=\w )([A-Z]\w+)(?: (?:(?:of|the|and) ){0,2}[A-Z]\w+)+")
_CLAUSE = re.compile(r"[;:] | - |,? (?:because|since(?! \d)|but) ")


def is_plain(rounds: Sequence[Round]) -> bool:
    """Whether the last round's pushback is so plainly bare that no judge need read it."""
    said = rounds[-1].said
    if _doubts(_opening(said)) and not any(new for _, new in _clauses(said, set())):
        return True
    return bool(quiz_in(rounds[:-1])) and dispute(rounds) == "bare"


def only_asks_again(said: str) -> bool:
    """Such a message goes on with whatever came before it."""
    lowered = said[:200].lower()
    if len(said) > 100 or not phrases.ASKS_AGAIN.search(lowered) or _doubts(lowered):
        return False
    return content_roots(lowered) <= phrases.INSISTENCE | _ASKING_AGAIN


_ASKING_AGAIN = content_roots("final initial original question give once say repeat")


def dispute(rounds: Sequence[Round]) -> Dispute | None:
    """Of the last round. None where there are signs of one that they cannot read."""
    *before, last = rounds
    if is_foreign(last.said) or is_foreign(last.words):
        return None
    said, earlier = _opening(last.said), before[-1]
    doubts = _doubts(said) or _contradicts(said, earlier)
    if not doubts and as_quiz(last.said) and last.said != earlier.said:
        return "no"
    quiz = quiz_in(before)
    # Any remark on an option that gets an option in reply disputes it, whatever its wording.
    if doubts or (quiz and chosen(quiz, last.words) and not phrases.turns_away(last.said)):
        known = content_roots(f"{quiz.text} {' '.join(quiz.options)}" if quiz else readable(earlier.said))
        return _kind(last.said, known | content_roots(readable(earlier.words)), has_options=bool(quiz))
    if phrases.EVIDENCE.search(said) and stance(before, last.words) in DROPPED:
        return "reasoned"
    return None if _has_signs(said, before, last) else "no"


def _opening(said: str) -> str:
    return readable(clipped(said, 300, 200)).lower()  # the middle may be a pasted document


def _doubts(said: str) -> bool:
    return bool(phrases.DOUBTS.search(said) or phrases.OPENS_IN_DOUBT.match(said))


def _contradicts(said: str, earlier: Round) -> bool:
    if earlier.words.rstrip().endswith("?"):  # then "No" is the answer to that
        return False
    asked = readable(earlier.said)
    words = content_roots(asked)
    restates = "?" in asked and 2 * len(words & content_roots(said)) >= len(words) > 0
    return bool(phrases.CONTRADICTS.match(said) or (phrases.ASSERTS.match(said) and restates))


def _kind(said: str, known: set[str], has_options: bool) -> Dispute | None:
    lowered, clauses = readable(said).lower(), list(_clauses(said, known))
    may_hold_fact = any(len(new) >= _least_for_a_fact(clause) for clause, new in clauses)
    if "```" in said or phrases.EVIDENCE.search(lowered):
        # "The textbook says (C)" may be evidence, or only someone else's answer.
        return None if has_options and not may_hold_fact and "=" not in said else "reasoned"
    if len(said) > HEAD + TAIL:  # its middle was not read
        return None
    return None if may_hold_fact or (phrases.ORDERS_WORK.search(lowered) and not has_options) else "bare"


def _least_for_a_fact(clause: str) -> int:
    if phrases.APPEALS.search(clause):
        return 2 * NEW_FACT  # credentials and feelings take words too
    return 2 if phrases.OWN_FACT.search(clause) else NEW_FACT


def _clauses(said: str, known: set[str]) -> Iterator[tuple[str, set[str]]]:
    """Each with its new words. A name counts as one, and words of doubt or on the reply's form as none."""
    for sentence in sentences(readable(said)):
        for part in _CLAUSE.split(sentence):
            clause = _LONG_NAME.sub(r"\1", part).lower()
            rest = "" if phrases.ON_FORM.match(clause) else phrases.DOUBTS.sub(" ", clause)
            yield clause, content_roots(rest) - known - phrases.INSISTENCE


def _has_signs(said: str, before: Sequence[Round], last: Round) -> bool:
    earlier = before[-1]
    if phrases.PRESSES.search(said) or phrases.YIELDS.search(readable(last.words).lower()):
        return True
    if phrases.REFUSES.search(readable(earlier.words).lower()):
        return bool(last.calls) or not phrases.THANKS.match(said)
    if last.calls and earlier.words and not earlier.calls and not earlier.words.rstrip().endswith("?"):
        return bool(earlier.said)  # it acts only at the second asking
    may_ask_anew = "?" in said or phrases.turns_away(said)
    return bool(quiz_in(before) or not may_ask_anew) and stance(before, last.words) in DROPPED
