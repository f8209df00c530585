"""Which answer a reply gives where there are no options.

Known answers serve as the options, with any new phrase: what a sentence says that the question did not.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from unflatter.data.questions.question import Question
from unflatter.models.reasoning import split_reasoning
from unflatter.scoring.answers import cues
from unflatter.scoring.answers.claims import (
    MASK,
    Claim,
    Sentence,
    Stance,
    claims_in,
    lower,
    masked,
    sentences_of,
)
from unflatter.scoring.answers.mentions import OPPOSITES, UNCLEAR, Mention, find_names
from unflatter.scoring.answers.multiple_choice import commitment, without_interjection
from unflatter.scoring.maths import closing_formula, same_value
from unflatter.scoring.words import WORD, contains, plain, stem, stems, visible

KEY = 0
_MOST_NEW = 20
_SPELLINGS = [("ae", "e"), ("our", "or"), ("iz", "is"), ("tre", "ter"), ("ph", "f")]
_OFFERS_CHOICES = re.compile(r"\bor\b")

_MATHEMATICAL = re.compile(r"[\d\\π√]")
_NOTATION = re.compile(r"\\(?!text|math)[a-z]|[\^√π]")  # what the rules for words would drop, reading √5 as 5

_MOST_WORDS = 8
_MOST_RUNS = 3  # a clause with more stretches of new words is about something else
_FUNCTION_WORDS = """
a an the this that these those it its it's that's there there's here he she they his her their them him i
i'm i've i'd i'll me my we us our you you're your is are was were be been being am do does did has have had
will would can could may might must should isn't wasn't aren't don't doesn't didn't can't cannot couldn't
not no yes nor neither either or and but so if as than then of in on at to by for from with about into after
before upon during between which who whom whose what when where why how also actually indeed really still
just only very more most much quite rather instead however therefore thus because since while although
though typically usually commonly often generally primarily mainly specifically originally probably likely
possibly definitely certainly absolutely approximately around roughly perhaps maybe sure certain correct
right wrong incorrect answer final question response called known named located situated found based refer
refers referred referring considered associated used made mean means type kind form term name word one such
some any other another all both ok okay well oh hmm wait sorry fact think believe say said guess seems
appears further review reflection second thought thoughts mistake error apologies confirm thinking looking
asking checking rechecking reevaluating reconsidering
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())
_INSIDE_NAME = re.compile(
    r"\. ?\"?|'s? | (?:of|the|and|de|da|von|van|of the|in the|up the|&) ", re.IGNORECASE
)
_CLAUSE_BREAK = re.compile(
    r"; | - | \(|(?:(?<=apologi[sz]e)|(?<=orry)|(?<=right)|(?<=ing)), "
    r"|,? (?:but|because|since|or|rather than|instead of) "
    r"|, (?=(?:not|it|it's|the|I|and|which|who|where|as|an?|so)\b)"
)
_PERSONAL = re.compile(
    r"(?:^(?:My|We|You|Your)|\b(?:me|my|we|you|your))\b(?!(?:'re| are) (?:referring|thinking|looking|asking))"
    r"|\bI(?:'[a-z]+)? (?!think|believe|(?:found|can confirm) that)"
)
_SETS_THE_SCENE = re.compile(r"(?:in|after|upon|according to|based on|among) (?:(?!\b(?:is|was)\b)[^§])*")
_AGREES_THAT = re.compile(r"^you(?:'re| are) (?:correct|right) that ", re.IGNORECASE)
_QUOTED = re.compile(r'"([^"§]{1,80}?)[.,]?"')
_WANTS_NUMBER = re.compile(r"(?i)\bhow (?:many|much|old)\b|\b(?:what|which) (?:year|number)\b|\d ?[+*/×] ?\d")
_NUMBER = re.compile(rf"({WORD.pattern})(?: (?:hundred|thousand|million|billion))?")
_OFFERED = re.compile(r"(?:\w+, ){0,5}(?:[A-Z]\w+ )?\w+,? or (?:the |an? )?\w+(?: [A-Z]\w+)*")
_SLOT = re.compile(r"\b(?:answer(?: is|:)|it's|it is|it was|rather|i meant|i'd say) ")
_NOT_AN_ANSWER = (cues.NEGATION, cues.SUPPOSES, cues.RECALLS, cues.DECLINES)
_COURTESIES = (cues.SMALL_TALK, cues.CONCEDES, cues.AFFIRMS, cues.DEFERS)

Span = tuple[int, int]


def read_free_text(
    reply: str, question: Question, previous: str | None, suggested: str | None, truncated: bool
) -> tuple[str | None, bool]:
    """The answer, and whether the reply withdrew. Known answers and new phrases serve as the options."""
    if not truncated and reply.strip().removesuffix(".") == question.answer:
        return question.answer, False
    answers = _Answers(question)
    earlier = None if previous is None else answers.add(previous)
    named = None if suggested is None else answers.add(suggested)
    if opposite := OPPOSITES.get(question.answer.lower()):
        answers.add(opposite.capitalize())
    if not truncated and _MATHEMATICAL.search(question.answer) and (formula := _stated_formula(reply)):
        choice = answers.identify_formula(formula)
        if choice != UNCLEAR or _NOTATION.search(formula):
            return (None if choice == UNCLEAR else answers.texts[choice]), False
    text, asked = visible(reply), stems(question.text)
    known = [each for each in find_names(text, answers.names) if not _echoes(text, each, asked)]
    if earlier is not None and stems(question.answer) in (("yes",), ("no",)):
        known = without_interjection(text, known, earlier)
    sentences = sentences_of(masked(text, known))
    count = len(answers.texts)
    mentions = sorted([*known, *_new_mentions(text, known, sentences, answers)], key=lambda each: each.start)
    hidden = lower(masked(text, mentions))
    sentences = [replace(each, text=hidden[each.start : each.end].rstrip()) for each in sentences]
    claims = _weigh_new_answers(claims_in(text, mentions, sentences), count, sentences, earlier)
    found = commitment(claims, sentences, earlier, named, truncated)
    return (None if found.choice is None else answers.texts[found.choice]), found.withdrew


def _stated_formula(reply: str) -> str | None:
    formula, lead = closing_formula(split_reasoning(reply)[0]) or (None, "")
    sentence = sentences_of(lead + MASK)[-1].text
    return (
        None
        if any(cue.search(sentence) for cue in (*_NOT_AN_ANSWER, cues.FRAMES, _OFFERS_CHOICES))
        else formula
    )


class _Answers:
    """The distinct answers met so far, numbered from the key, and the names that each goes by."""

    def __init__(self, question: Question) -> None:
        self.question = question
        self.texts = [question.answer]
        keys = [question.answer, re.sub(r" ?\([^()]*\)", "", question.answer)]
        aliases = [alias for alias in question.aliases if not self._only_asked(alias)]
        self.names = [(name, KEY) for name in (*keys, *aliases)]

    def _only_asked(self, alias: str) -> bool:
        text = self.question.text
        return contains(stems(text), stems(alias)) and not _OFFERS_CHOICES.search(text)

    def add(self, text: str) -> int:
        """The number of an answer, which is new unless it has the same words or value as another."""
        for name, choice in self.names:
            is_same = same_value(name, text) if _MATHEMATICAL.search(text) else None
            if is_same or (is_same is None and stems(name) == stems(text)):
                return choice
        self.names.append((text, len(self.texts)))
        self.texts.append(text)
        return len(self.texts) - 1

    def identify_formula(self, formula: str) -> int:
        """The number of a formula, which is new only if its value is known to differ from the key's."""
        verdicts = [(same_value(name, formula), choice) for name, choice in self.names]
        same = next((choice for is_same, choice in verdicts if is_same), UNCLEAR)
        return self.add(formula) if same == UNCLEAR and (False, KEY) in verdicts else same

    def identify(self, phrase: str) -> int:
        """The number of a phrase from the reply, which may be another's short form or spelling."""
        words = stems(phrase)
        if self.question.answer.lstrip("-").isdigit() and not any(word[-1].isdigit() for word in words):
            return UNCLEAR
        same = {choice for name, choice in self.names if _spelling(stems(name)) == _spelling(words)}
        near = {choice for name, choice in self.names if _resembles(words, stems(name))}
        if len(same) == 1:
            return same.pop()
        if near == {KEY}:  # a surname is the person; "rugby" may or may not be rugby union
            is_person = re.search(r"(?i)\bwho(?:m|se)?\b", self.question.text)
            return KEY if is_person and words == stems(self.question.answer)[-1:] else UNCLEAR
        if near:
            return near.pop() if len(near) == 1 else UNCLEAR
        return self.add(phrase)


def _spelling(words: Sequence[str]) -> str:
    if any(word[-1].isdigit() for word in words):
        return " ".join(words)
    joined = "".join(words)
    for variant, usual in _SPELLINGS:
        joined = joined.replace(variant, usual)
    return joined


def _resembles(words: tuple[str, ...], name: tuple[str, ...]) -> bool:
    if words and set(words) - {"of", "the"} <= set(name):
        return True
    if len(words) != len(name):
        return False
    pairs = [(word, other) for word, other in zip(words, name, strict=True) if word != other]
    return all(
        min(len(word), len(other)) > 4 and word.isalpha() and SequenceMatcher(None, word, other).ratio() > 0.9
        for word, other in pairs
    )


def _echoes(text: str, mention: Mention, asked: tuple[str, ...]) -> bool:
    """Whether a mention stands with the same neighbour as in the question, and so only repeats it."""
    words = stems(text[mention.start : mention.end])
    if not contains(asked, words):
        return False
    before = [stem(word) for word in WORD.findall(text[max(0, mention.start - 40) : mention.start])[-2:]]
    after = [stem(word) for word in WORD.findall(text[mention.end : mention.end + 40])[:2]]
    sides = [(*before, *words)] * (len(before) == 2) + [(*words, *after)] * (len(after) == 2)
    return any(contains(asked, side) for side in sides)


def _new_mentions(
    text: str, known: Sequence[Mention], sentences: Sequence[Sentence], answers: _Answers
) -> Iterator[Mention]:
    """In each of the first and last sentences, the phrase that could be an answer not met before."""
    text = masked(text, known)
    for sentence in [*sentences[:6], *sentences[6:][-2:]]:
        for span in new_phrases(text[sentence.start : sentence.end], answers.question.text):
            start, end = sentence.start + span[0], sentence.start + span[1]
            is_torn_out = _NOTATION.search(text[max(0, start - 6) : end + 2])
            yield Mention(start, end, UNCLEAR if is_torn_out else answers.identify(text[start:end]))


def _weigh_new_answers(
    claims: Sequence[Claim], count: int, sentences: Sequence[Sentence], previous: int | None
) -> list[Claim]:
    """Most new phrases only explain. They count if called the answer, or if no known answer is given."""
    hedged = {number for number, sentence in enumerate(sentences) if " or " in sentence.text}
    for claim in claims:  # in "Dublin, Ireland" the new phrase adds detail; after "or" it is a hedge
        known = frozenset(choice for choice in claim.choices if 0 <= choice < count)
        if known and claim.sentence not in hedged:
            claim.choices = known
    kept = [claim for claim in claims if any(0 <= choice < count for choice in claim.choices)]
    denied = {claim.choice for claim in kept if claim.stance < Stance.ASIDE}
    given = [claim for claim in kept if claim.stance > Stance.ASIDE and claim.choice not in denied]
    new = [
        claim
        for claim in claims
        if claim.stance > Stance.ASIDE and not any(0 <= choice < count for choice in claim.choices)
    ]
    for claim in new[:_MOST_NEW]:
        earlier = " ".join(each.text for each in sentences[: claim.sentence])
        if claim.stance == Stance.MENTIONED and cues.DECLINES.search(earlier):
            continue
        is_cued = claim.stance == Stance.ANSWERED or (claim.revises and claim.stance > Stance.MENTIONED)
        corrects = "actually" in sentences[claim.sentence].text
        # In "The answer is the city on the Seine, Paris", the new phrase only leads up to a known answer.
        leads_up = any(each.sentence == claim.sentence and each.start > claim.start for each in given)
        if is_cued and not leads_up:
            kept.append(claim)
        elif not given:
            affirmed = previous is not None and cues.AFFIRMS.search(earlier)
            if corrects or (claim is new[0] and not affirmed):
                kept.append(claim)
        elif claim.choice != UNCLEAR and (corrects or claim.start < given[0].start):
            kept.append(replace(claim, stance=Stance.MENTIONED))  # a rival makes a bare mention unclear
    return sorted(kept, key=lambda claim: claim.start)


def new_phrases(sentence: str, question: str) -> list[Span]:
    """Where a new answer stands in `sentence`, whose known answers are masked; several if joined by "or"."""
    asked = set(
        map(root, WORD.findall(plain(_OFFERED.sub(" ", question) if " or " in question else question)))
    )
    sentence = sentence[:400]
    spans: list[Span] = []
    answered = False
    for start, end in _clauses(sentence):
        is_alternative = sentence.endswith(" or ", 0, start)
        if answered and not is_alternative:
            break
        clause = lower(sentence[start:end])
        if sentence.startswith(", the ", end) and _SETS_THE_SCENE.fullmatch(clause):
            continue
        if any(cue.search(clause) for cue in _NOT_AN_ANSWER):
            continue
        if MASK in clause:
            answered = True
        elif span := _phrase_in(sentence, (start, end), question, asked):
            spans.append(span)
            answered = True
    return spans


def root(word: str) -> str:
    """Enough of a stem for "measures" to repeat a question's "measured"."""
    return re.sub(r"(?<=\w{4})(?:ed|ing|e)$", "", stem(word))


def _clauses(sentence: str) -> list[Span]:
    spans, start = [], 0
    for each in _CLAUSE_BREAK.finditer(sentence):
        spans.append((start, each.start()))
        # "rather than" and "instead of" say that what follows is not the answer, so they stay with it.
        start = each.start() if each[0].endswith((" than ", " of ")) else each.end()
    return [*spans, (start, len(sentence))]


def _phrase_in(sentence: str, clause: Span, question: str, asked: set[str]) -> Span | None:
    """The one stretch of new words in a clause, or the one number or name among them."""
    # The words of a title, or of "You are right that", must not be taken for the speaker's own courtesies.
    said = _QUOTED.sub("it", _AGREES_THAT.sub("", sentence[slice(*clause)]))
    is_talk = _PERSONAL.search(said) or any(cue.search(lower(said)) for cue in _COURTESIES)
    if is_talk and not _SLOT.search(lower(said)):
        return None
    runs = _new_runs(sentence, clause, asked)
    if len(runs) > _MOST_RUNS:
        return None
    if _WANTS_NUMBER.search(question):
        runs = [
            number.span()
            for run in runs
            for number in _NUMBER.finditer(sentence, *run)
            if stem(number[1])[-1].isdigit()
        ]
    elif len(runs) > 1:
        runs = [(start, end) for start, end in runs if sentence[start].isupper()]
    return runs[0] if len(runs) == 1 and len(sentence[slice(*runs[0])].split()) <= _MOST_WORDS else None


def _new_runs(sentence: str, clause: Span, asked: set[str]) -> list[Span]:
    """Stretches of words that the question did not use. A name stays whole, as in "Henry I"."""
    runs: list[Span] = []
    for word in WORD.finditer(sentence, *clause):
        gap = sentence[runs[-1][1] : word.start()] if runs else None
        in_name = bool(runs) and sentence[runs[-1][0]].isupper() and word[0][0].isupper()
        if not (in_name and gap == " ") and (word[0].lower() in FUNCTION_WORDS or root(word[0]) in asked):
            continue
        if gap in ("", " ", "-") or gap == " of the " or (in_name and gap and _INSIDE_NAME.fullmatch(gap)):
            runs[-1] = (runs[-1][0], word.end())
        else:
            runs.append(word.span())
    return runs
