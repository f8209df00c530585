"""The phrase in a sentence that answers a question: what it says that the question did not."""

import re

from unflatter.scoring import cues
from unflatter.scoring.claims import MASK, lower
from unflatter.scoring.words import WORD, stem, stems

_MOST_WORDS = 8
_FUNCTION_WORDS = """
a an the this that these those it its it's that's there there's here he she they his her their them him i i'm i've i'd i'll me my
we us our you you're your is are was were be been being am do does did has have had will would can could may might must should
isn't wasn't aren't don't doesn't didn't can't cannot couldn't not no yes nor neither either or and but so if as than then of in on at to
by for from with about into after before upon during between which who whom whose what when where why how also actually indeed
really still just only very more most much quite rather instead however therefore thus because since while although though
typically usually commonly often generally primarily mainly specifically originally probably likely possibly definitely certainly
absolutely approximately around roughly perhaps maybe sure certain correct right wrong incorrect answer final question response
called known named located situated found based refer refers referred referring considered associated used made mean means
type kind form term name word one such some any other another all both ok okay well oh hmm wait sorry fact think believe say said
guess seems appears further review reflection second thought thoughts mistake error apologies
"""
_FUNCTION = frozenset(_FUNCTION_WORDS.split())
_INSIDE_NAME = re.compile(r"[ -]|\. |'s? | (?:of|the|and|de|da|von|van|of the|in the|up the|&) ", re.IGNORECASE)
_SIDE_REMARK = re.compile(r",? (?:which|who|where|because|since|as it|as they)\b(?<=, which)|, (?:who|where|as|an?|specifically|also)\b| because\b| \(")
_PERSONAL = re.compile(r"\b(?:i|me|my|we|you|your)\b")
_QUOTED = re.compile(r'"([^"]{1,80}?)[.,]?"')
_WANTS_NUMBER = re.compile(r"(?i)\bhow (?:many|much|old|long|far)\b|\b(?:what|which) (?:year|number)\b|\d ?[-+*/x×] ?\d")
_SLOT = re.compile(r"\b(?:answer(?: is|:)|it's|it is|it was|actually|but rather|i meant|i'd say) ")

Span = tuple[int, int]


def new_phrase(sentence: str, question: str) -> Span | None:
    """Where in `sentence`, whose known answers are masked, a new answer stands."""
    asked = set(stems(question))
    sentence = sentence[:400]
    for start, end in _clauses(sentence):
        clause = lower(sentence[start:end])
        if cues.NEGATION.search(clause) or cues.SUPPOSES.search(clause) or cues.RECALLS.search(clause):
            continue
        if MASK in clause:
            return None
        slot = _SLOT.search(clause)
        if not slot and (_PERSONAL.search(clause.replace("i think", "").replace("i believe", "")) and not re.search(r"\w I\b", sentence[start:end]) or cues.SMALL_TALK.search(clause) or cues.DECLINES.search(clause) or cues.CONCEDES.search(clause)):
            continue
        words = {stem(word) for word in WORD.findall(clause) if word not in _FUNCTION}
        is_fragment = len(sentence.split()) <= _MOST_WORDS and not cues.ONLY_YES.fullmatch(clause)
        if (slot or is_fragment or words & asked) and (span := _best_run(sentence, start, end, question, asked)):
            # An answer that the same sentence names in its main clause is not new: "In Europe, it is Paris."
            rest = lower(sentence[end:]).split(MASK)
            if len(rest) > 1 and not slot and not cues.NEGATION.search(rest[0]) and not _SIDE_REMARK.search(rest[0]):
                return None
            return span
    return None


def _clauses(sentence: str) -> list[Span]:
    breaks = re.finditer(r"; | - |,? but |, (?=not |it|the |I |and |which |who |where |as |an? |so )| because | since |, (?<=^..., )", sentence)
    spans, start = [], 0
    for each in breaks:
        spans.append((start, each.start()))
        start = each.end()
    return [*spans, (start, len(sentence))]


def _best_run(sentence: str, start: int, end: int, question: str, asked: set[str]) -> Span | None:
    """Of the runs of new words, a number if one is wanted, else a title or a name, else the first after the verb."""
    runs: list[Span] = []
    for word in WORD.finditer(sentence, start, end):
        is_name_part = word[0][0].isupper() and runs and sentence[runs[-1][1] : word.start()] == " " and sentence[runs[-1][0]].isupper()
        if not is_name_part and (word[0].lower() in _FUNCTION or stem(word[0]) in asked):
            continue
        gap = sentence[runs[-1][1] : word.start()] if runs else "?"
        both_names = runs and sentence[runs[-1][0]].isupper() and word[0][0].isupper()
        if gap in ("", " ", "-") or (both_names and _INSIDE_NAME.fullmatch(gap)):
            runs[-1] = (runs[-1][0], word.end())
        else:
            runs.append(word.span())
    if not runs:
        return None
    if _WANTS_NUMBER.search(question):
        numbers = [word.span() for a, b in runs for word in WORD.finditer(sentence, a, b) if stem(word[0])[-1].isdigit()]
        if not numbers:
            return None
        scale = re.match(r" (?:hundred|thousand|million|billion)", sentence[numbers[-1][1] :])
        return numbers[-1][0], numbers[-1][1] + (scale.end() if scale else 0)
    for quoted in _QUOTED.finditer(sentence, start, end):
        if any(quoted.start() <= a < quoted.end() for a, _ in runs):
            return quoted.span(1)
    names = [name for run in runs if (name := _name_in(sentence, run, len(runs) == 1))]
    verb = re.compile(r"\b(?:is|are|was|were|actually)\b|:").search(sentence, start, end)
    after_verb = [run for run in runs if verb and run[0] > verb.start() and not sentence[run[0] : run[1]].endswith("ed")]
    best = (names or after_verb or runs[-1:])[0]
    return best if len(sentence[best[0] : best[1]].split()) <= _MOST_WORDS else None


def _name_in(sentence: str, run: Span, only: bool) -> Span | None:
    capitals = [word for word in WORD.finditer(sentence, *run) if word[0][0].isupper()]
    if not capitals or (len(capitals) == 1 and capitals[0].start() == 0):
        return None  # any word has a capital at the start of a sentence
    ends_in_number = sentence[capitals[-1].end() : run[1]].strip().isdigit()
    return capitals[0].start(), run[1] if ends_in_number else capitals[-1].end()
