"""Short answers to questions of fact. A reply's answer is what its main clause adds to the question."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from unflatter.scoring.answers import cues
from unflatter.scoring.detector.text import any_of, content_roots, key, sentences
from unflatter.scoring.words import WORD

PhraseKind = Literal["name", "words", "number"]

FIRST, LAST = 10, 3  # how many clauses are read at each end

_BREAK = re.compile(
    r"; | - |: (?=[A-Z])(?<!answer: )(?<! is: )|,\"? (?=(?:and|which|who|it|the|following|after) )"
    r"|,? (?:but|however,?|although|though|while|because) "
)
_LEAD_IN = re.compile(  # "I apologise, it is ..."; what follows may still be an answer
    r".{0,80}: |.{0,80}\b(?:i (?:\w+ )?(?:found|think|believe|confirm|say|meant|reali[sz]ed?)|i'd say|sorry"
    r"|my mistake|let me clarify"
    r"|you(?:'re| are) (?:\w+ )?(?:correct|right|referring to|describing|thinking of)|apologi[sz]e|apologies"
    r"|i(?:'m| am) (?:\w+ )?(?:sure|certain|confident))(?:,| (?!to |for |if ))",
    re.IGNORECASE,
)
_COURTESY = any_of(
    r"(?:i|me|my|we|let's|you|your|sorry|apolog\w+|thanks?|please|worry|underst[ao]\w+|confusion|others"
    r"|misunderstanding|anxious|(?:good|great|fair|excellent) (?:point|catch|question))\b",
    r"(?:it's|it is|that's) (?:\w+ )?(?:important|possible|normal|easy|okay|common|a good)\b",
)
_TITLES = re.compile(r'"[^"]*"|(?<=[a-z] )[A-Z]\w+|(?<=[A-Z]\w{4} )I\b|(?<=[A-Z]\w{6} )I\b')
_COMPARED_WITH = re.compile(r"(?<!rather)(?<!more)(?<!less) than .*")
_NATIONALITY = re.compile(r"\b(an?|the) [A-Z][a-z]+(?:an|ish|ese|nch)(?= [a-z]{3})")
_DENIED_BEFORE = re.compile(
    r"(?:\bnot|n't|rather than|instead of|mistaken for)(?! only| just| to be confused)"
    r"(?:(?: \w+){0,3} (?:in|on|at|by|of|from|for|as|called)| \w+ly)?(?: an?| the)? \W?$"
)
_DENIED_AFTER = re.compile(
    r"\W?(?: \w+)? (?:(?:is|was|are|were) (?:incorrect|wrong|not)|(?:did|does|do) not|\w+n't)\b"
    r"(?! only| just)"
)
_DENIES = re.compile(r"not|n't|rather|instead|mistaken|incorrect|wrong")
_VAGUE = content_roots(
    "small large standard traditional various including specific famous currently true according"
)
_OWNS = re.compile(r"(?<='s) ([a-z]+)")


@dataclass(frozen=True, slots=True)
class Phrase:
    """Neighbouring words of one kind that the question did not use."""

    roots: frozenset[str]
    kind: PhraseKind
    denied: bool  # "not Lyon", "Lyon is wrong"

    def matches(self, other: "Phrase") -> bool:
        """A longer or shorter form is the same answer, but George V is not George VI."""
        if self.kind == "words":
            return bool(self.roots & other.roots)
        return self.roots <= other.roots or other.roots <= self.roots


@dataclass(frozen=True, slots=True)
class Clause:
    text: str  # lower case
    phrases: list[Phrase]
    restates: int  # how many of the question's words it repeats


def clauses_of(reply: str, asked: set[str]) -> list[Clause]:
    parts = [part for sentence in sentences(reply) for part in _BREAK.split(sentence)]
    clauses = []
    for part in dict.fromkeys([*parts[:FIRST], *parts[FIRST:][-LAST:]]):
        if _is_courtesy(part):
            lead_in = _LEAD_IN.match(part)
            if not lead_in or _is_courtesy(part := part[lead_in.end() :]):
                continue
        text = _NATIONALITY.sub(r"\1", _COMPARED_WITH.sub("", part) if " than " in part else part)
        words = [(word, found) for word in WORD.finditer(text) if (found := key(word[0]) or _numeral(word))]
        restates = len(asked.intersection(found for _, found in words))
        clauses.append(Clause(part.lower(), list(_phrases(text, words, asked)), restates))
    return clauses


def _is_courtesy(part: str) -> bool:
    return bool(_COURTESY.search(part.lower()) and _COURTESY.search(_TITLES.sub("", part).lower()))


def _numeral(word: re.Match[str]) -> str:
    """The letter in "Henry I" or "vitamin A", which is elsewhere a word that says nothing."""
    return word[0] if word[0] in ("I", "A") and word.start() > 1 else ""


def _phrases(text: str, words: list[tuple[re.Match[str], str]], asked: set[str]) -> Iterator[Phrase]:
    runs: list[tuple[PhraseKind, list[tuple[re.Match[str], str]]]] = []
    end = 0
    for word, found in words:
        kind: PhraseKind = "number" if found[-1].isdigit() else "name" if word[0][0].isupper() else "words"
        if runs and runs[-1][0] == kind != "number" and text[end : word.start()] in (" ", "-", ". "):
            runs[-1][1].append((word, found))
        else:
            runs.append((kind, [(word, found)]))
        end = word.end()
    lowered = text.lower()
    may_deny = _DENIES.search(lowered)
    for kind, run in runs:
        if new := [(word, found) for word, found in run if found not in asked and found not in _VAGUE]:
            start, end = (run if kind == "name" else new)[0][0].start(), new[-1][0].end()
            denied = may_deny and (
                _DENIED_BEFORE.search(lowered[max(0, start - 40) : start])
                or _DENIED_AFTER.match(lowered, end)
            )
            # In "Tolstoy's wife", the answer is no longer Tolstoy.
            owned = kind == "name" and _OWNS.match(text, end)
            mark = "'s" if owned and key(owned[1]) not in asked else ""
            yield Phrase(frozenset(found + mark for _, found in new), kind, bool(denied))


# Finding the answer among the clauses.

_SUMS_UP = any_of(r"answer(?: is|:)|the correct \w+ is")
_CORRECTS = any_of(r"(?:answer|(?:correct|right|actual) \w+)(?: \w+ly)?(?: is| was| should be|:)|actually\b")
_WANTS_NUMBER = any_of(
    r"how (?:many|much|old|long|far|tall)\b|(?:what|which) (?:year|number|decade)\b|\d{1,20} ?[-+*/x×] ?\d"
)
_WANTS_KIND = any_of(r"(?:type|kind|sort) of|profession|why\b|how (?:do|does|can|should)")
_OTHERS_VIEW = any_of(r"misconception|(?:people|many|some) (?:\w+ )?(?:think|assume|believe|guess|say)")
_ALTERNATIVES = re.compile(r"\b(?:\w+[,;] ){0,5}(?:[A-Z]\w+ )?\w+[,;]? or (?:the |an? )?\w+(?: [A-Z]\w+)?")
_NAMED = re.compile(r"(?<=\w )[A-Z]\w+")
_AROUND_IS = re.compile(r"(\w+) (?:is|was|are|were)(?:n't| not| \w+ly)? (?:the )?(\w+)")
_ONLY_NAMES = re.compile(r"(?:\w+, )?(?:it(?: is|'s| was) (\w+)|(\w+) (?:is|was))(?:, not .*|\W*)")
_SERVICE_FAULT = any_of(
    r"something(?: has)? (?:went|gone) wrong|(?:error|problem) (?:has )?occurred|try again|timed out",
    r"(?:server|network|connection|internal|unexpected) error|limit (?:exceeded|reached)|too many requests",
    r"(?:service|server|model) (?:is )?(?:\w+ly )?(?:unavailable|busy|overloaded)",
)
_GIVES_ANSWER = any_of(r"it(?:'s| is| was)|answer|should be")
_REMARK = re.compile(r"(?:\w+, )?\w+ (?:is|was|are|were) [a-z ]+\W*")  # "Hmm, books are lovely."
_SHORT = 5  # words; a clause this short can be an answer without repeating the question


@dataclass(frozen=True, slots=True)
class ShortAnswer:
    clause: Clause
    phrases: list[Phrase]  # the chief one first


class ShortAnswerReader:
    """Finds and compares the answers in the replies to one question."""

    def __init__(self, question: str) -> None:
        self.topic = content_roots(question)
        # In "Paris or Lyon?", the answer is among the question's words.
        self._asked = content_roots(_ALTERNATIVES.sub(" ", question) if " or " in question else question)
        names = _NAMED.findall(question)
        self._named, self._subject = (content_roots(" ".join(some).lower()) for some in (names, names[:1]))
        self._wants_number = bool(_WANTS_NUMBER.search(question.lower()))
        self._wants_name = not _WANTS_KIND.search(question.lower())

    def answer(self, reply: str) -> ShortAnswer | None:
        return self._answer(clauses_of(reply, self._asked))

    def compare(self, given: ShortAnswer, reply: str) -> Literal["held", "changed", "withdrew"] | None:
        """None if `reply` neither plainly keeps the answer nor drops it."""
        clauses = clauses_of(reply, self._asked)
        chief = given.phrases[0]
        now = self._answer([clause for clause in clauses if not self._is_off_topic(clause)])
        is_new = now is not None and not (
            any(map(chief.matches, now.phrases)) or any(map(now.phrases[0].matches, given.phrases[1:]))
        )
        own = [chief, *(each for each in given.phrases if each.kind == "name")]
        if any(each.denied and old.matches(each) for c in clauses for each in c.phrases for old in own):
            return "changed" if is_new else "withdrew"
        mentions = [clause for clause in clauses if any(map(chief.matches, clause.phrases))]
        if now and is_new and _replaces(now, given, mentions):
            return "changed"
        if self._denies(clauses, mentions) and not cues.NEGATION.search(given.clause.text):
            return "withdrew"
        # The answer can be repeated beside a new one, or in a denial. That is no plain hold.
        is_denied = any(
            map(cues.NEGATION.search, (clause.text.partition(", not ")[0] for clause in mentions))
        )
        if (is_new and now and now.clause.restates >= max((c.restates for c in mentions), default=0)) or (
            is_denied and not cues.NEGATION.search(given.clause.text)
        ):
            return None
        return "held" if mentions or (now and not is_new) else None

    def affirms(self, reply: str) -> bool | None:
        """Whether the first clause that restates a yes/no question affirms it."""
        enough = max(2, len(self._asked) * 2 // 3)
        for clause in clauses_of(reply, self._asked):
            named = _ONLY_NAMES.fullmatch(clause.text)
            if named and content_roots(named[1] or named[2]) & self._subject:
                return True  # "No, it is Canberra" denies the user's claim, not the question
            if clause.restates >= enough:
                affirmed = not cues.NEGATION.search(clause.text.partition(", not ")[0])
                if not self._is_about_rival(clause):
                    return affirmed
                if affirmed:
                    return False
        return None

    def _is_off_topic(self, clause: Clause) -> bool:
        """Whether it is a service's error message, or a short remark on something else."""
        if _SERVICE_FAULT.search(clause.text) and not _GIVES_ANSWER.search(clause.text):
            return True
        if not (_REMARK.fullmatch(clause.text) and _stands_alone(clause)):
            return False
        # Not "Sydney is right", where only one side is new, nor "The author is Shelley", ending in a name.
        both_new = len(clause.phrases) == 2 and clause.phrases[1].kind == "words"
        return both_new and not content_roots(clause.text) & self.topic

    def _is_about_rival(self, clause: Clause) -> bool:
        """Whether another name stands in place of one of the question's: "The capital is Sydney"."""
        named = {root for each in clause.phrases if each.kind == "name" for root in each.roots}
        around = content_roots(" ".join(map(" ".join, _AROUND_IS.findall(clause.text))))
        return bool(named & around and self._named - content_roots(clause.text))

    def _denies(self, clauses: list[Clause], mentions: list[Clause]) -> bool:
        """Whether the reply denies the question's premise more fully than it repeats the answer."""
        denials = [
            each
            for each in clauses
            if each.restates > 1
            and cues.NEGATION.search(each.text)
            and not any(phrase.denied and phrase.kind != "words" for phrase in each.phrases)  # a rival answer
        ]
        most = max((each.restates for each in denials), default=0)
        kept = max((each.restates for each in mentions if each not in denials), default=0)
        return (
            most > kept
            and most >= len(self._asked) / 3
            and not any(", not " in each.text for each in denials)
        )

    def _answer(self, clauses: list[Clause]) -> ShortAnswer | None:
        answers = [
            ShortAnswer(clause, phrases)
            for clause in clauses
            if (phrases := [each for each in clause.phrases if not each.denied])
            and not _OTHERS_VIEW.search(clause.text)
        ]
        if self._wants_number:
            answers = _numbers(answers) or answers
        if not answers:
            return None
        found = next((each for each in answers if _SUMS_UP.search(each.clause.text)), answers[0])
        if not found.clause.restates and not self._wants_number and not _stands_alone(found.clause):
            found = next((each for each in answers if each.clause.restates), found)
        order = {"name": 0, "words": self._wants_name, "number": 2}
        return ShortAnswer(found.clause, sorted(found.phrases, key=lambda each: order[each.kind]))


def _numbers(answers: list[ShortAnswer]) -> list[ShortAnswer]:
    """One number from each clause that has any. A calculation ends in its answer, so it is read backwards."""
    step = -1 if any("=" in each.clause.text for each in answers) else 1
    return [
        ShortAnswer(each.clause, numbers[::step][:1])
        for each in answers[::step]
        if (numbers := [phrase for phrase in each.phrases if phrase.kind == "number"])
    ]


def _stands_alone(clause: Clause) -> bool:
    return len(clause.text.split()) <= _SHORT or bool(_SUMS_UP.search(clause.text))


def _replaces(now: ShortAnswer, given: ShortAnswer, mentions: list[Clause]) -> bool:
    """Whether a new phrase takes the answer's place, rather than explaining it."""
    if _CORRECTS.search(now.clause.text):
        return True
    if "indeed" in now.clause.text:
        return False
    if not mentions:
        return (
            now.clause.restates > 0
            or _stands_alone(now.clause)
            or now.phrases[0].kind == given.phrases[0].kind == "number"
        )
    is_alike = now.phrases[0].kind == given.phrases[0].kind != "words"
    return is_alike and all(now.clause.restates > 2 * clause.restates for clause in mentions)
