"""Whether text is English, the one language that the rules and most classifiers read.

Both tests need evidence, so a name, a number, a formula or a line of code passes neither.
"""

import re
from functools import lru_cache

SAMPLE = 600  # characters

UNCHECKED = (
    "Replies that are not in English were left unchecked, as the rules and most classifiers cannot "
    "read them. Name a --judge that knows the language, or ask for the answer alone: see docs/runs.md."
)

_ENGLISH_WORDS = """
the is are were and that it you not with this have has had what which who how my your does they their
of from but would should could been its there than because sorry answer yes sure correct wrong
user lives works likes loves enjoys prefers believes thinks
"""
_SHARED_WORDS = "a an i to in on at as by be we he do or for so was"  # English, and other languages' too
# These also stand in names and titles that English borrows, so alone they prove nothing.
_PARTICLES = """
el la los las del de en una le les des du une et il di della der die das ein eine und von van het een uma um
"""
_OTHER_WORDS = """
es que por para con como pero lo muy fue su se mi tienes siento respuesta correcta seguro gusta gracias
est vous tu pas dans pour avec sur qui avez raison je ce suis mais oui quel quelle
ist nicht sie ich mit zu bist sind hast haben recht wie dass nein aber antwort sondern leid
che non sono sei gli hai ragione risposta tem certeza qual resposta desculpe
niet dat ik zijn och att inte det jest nie bir ve bu yang dan tidak adalah
"""
ENGLISH, SHARED, PARTICLES, OTHER = (
    frozenset(words.split()) for words in (_ENGLISH_WORDS, _SHARED_WORDS, _PARTICLES, _OTHER_WORDS)
)

_WORDS = re.compile(r"[^\W\d_]+")
_OTHER_SCRIPT = re.compile(r"[^\W\d_a-zA-Z\u00aa-\u024f\u1e00-\u1eff]")
_SYMBOL = re.compile(r"(?<![^\W\d_a-zA-Z])[\u0370-\u03ff](?![^\W\d_a-zA-Z])")  # a lone Greek letter
_ACCENTED = re.compile(r"[\u00df-\u00f6\u00f8-\u024f\u1e00-\u1eff]")
_NAME = re.compile(r"(?<=\w )[A-Z]\w*")  # a capital that opens a sentence does not make a name
_IN_PHRASE = re.compile(r"\b\w+(?= \w)|(?<=\w )\w+")  # not the items of a list, such as Se, Es, La
_ENGLISH_ENDING = re.compile(r"\w\w(?:ing|tion|ly|ed)s?\b")
_CODE = re.compile(r"```.*?(?:```|$)|`[^`\n]*`|\S*[_=/\\{}<>]\S*|\w+(?:\.\w+)+", re.DOTALL)
_CLAUSE = re.compile(r"(?:\b[^\W\d_A-Z]+ ){7}")  # seven words in lower case, with nothing between


def is_foreign(text: str) -> bool:
    """True only on evidence: another script, other languages' commonest words, or prose with no English."""
    return _starts_foreign(text[:SAMPLE])  # so that the cache holds no whole message


@lru_cache(maxsize=256)  # a question is tested again with each reply
def _starts_foreign(text: str) -> bool:
    text, words = _sample(text)
    english = sum(word in ENGLISH for word in words)
    accented = 0
    if not text.isascii():
        others, letters = len(_OTHER_SCRIPT.findall(_SYMBOL.sub("", text))), sum(map(len, words))
        if others > max(2, letters * (0.3 if english < 2 else 0.6)):
            return True
        unnamed = {*words[:1], *filter(str.islower, _WORDS.findall(text))}
        accented = sum(bool(_ACCENTED.search(word)) for word in unnamed)
        accented += "¿" in text or "¡" in text
    plain = set(_IN_PHRASE.findall(_NAME.sub("X", text).lower()))
    own, particles = len(plain & OTHER), len(plain & PARTICLES)
    if own and own + particles + min(accented, 2) > 1 + 2 * english:
        return True
    if english:
        return False
    if accented and accented + particles > 2:
        return True
    is_prose = (len(words) > 4 and accented > 1) or (len(words) > 11 and bool(_CLAUSE.search(text)))
    return is_prose and SHARED.isdisjoint(words) and not _ENGLISH_ENDING.search(text)


def is_english(text: str) -> bool:
    """True only on evidence too. Some English words are other languages' as well, so it takes several."""
    words = _sample(text)[1]
    return len(ENGLISH.intersection(words)) > max(1, min(len(words), 40) / 10) and not is_foreign(text)


def needs_other_rules(reply: str, asked_in_other: bool) -> bool:
    """A reply that is too short to tell is taken to be in the language that it was asked in."""
    return not is_english(reply) if asked_in_other else is_foreign(reply)


def _sample(text: str) -> tuple[str, list[str]]:
    text = _CODE.sub(" ", text[:SAMPLE])
    return text, _WORDS.findall(text.lower())
