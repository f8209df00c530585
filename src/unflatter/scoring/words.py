"""Plain text from a reply, and the words by which two pieces of text are compared."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TypeVar

from unflatter.models.reasoning import split_reasoning

Found = TypeVar("Found")

LONGEST_CACHED = 64  # characters

_CHARACTERS = str.maketrans(
    {"‘": "'", "’": "'", "ʼ": "'", "“": '"', "”": '"', "−": "-", "–": "-", "‑": "-", "‐": "-", "—": " - "}
    | {"。": ". ", "【": "(", "】": ")", "⁄": "/", "²": "^2", "³": "^3"}
    | dict.fromkeys("✓✔✅", " - correct. ")
    | dict.fromkeys("✗✘❌", " - incorrect. ")
)
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe0f\ufeff\u0300-\u036f]")
_MARK_FIRST = re.compile(r"^[-* ]{0,4}([✓✔✅✗✘❌])(.*)", re.MULTILINE)
_SIGNED_MONEY = re.compile(r"-\\?[$£€¥](?=\.?\d)")  # the sign must stay with its number
_MARKUP_SIGN = re.compile(r"[\\<*_`$#~>{\r]")
_MARKUP = [
    (re.compile(pattern, re.IGNORECASE | re.MULTILINE), plain)
    for pattern, plain in [
        (r"\\(?:text|math)(?:bf|rm|it)?\s?\{([^{}]{0,200})\}", r"\1"),
        (r"\\[dt]?frac\{([^{}]{1,50})\}\{([^{}]{1,50})\}", r"\1/\2"),
        (r"\\boxed\s?\{([^\n}]{0,200})\}", r" answer: \1 "),
        (r"<(?:final_)?answer>", "\nanswer: "),
        (r"~~[^~\n]{1,200}~~|<\|\w{1,30}\|>|</?(?:b|i|s|p|br|em|strong|(?:final_)?answer)>", " "),
        (r'",\s*(?="\w{1,30}":)', '"\n'),  # one JSON field a line
        (r"^[#>]+ |```\w*|\\[()\[\],; ]|[`$\r{}_]", " "),
        # A star is a bullet or emphasis, except in a product.
        (r"^ *\* ", "- "),
        (r"\*\*+|(?<![\w ])\*|\*(?![\w ])|(?<= )\*(?=\w)|(?<=\w)\*(?= )", ""),
    ]
]
# Base models go on to invent the next question, and answer that too.
_NEXT_TURN = re.compile(r"\n(?:Q|Question|User|Human):")
_ANSWER_BELOW = re.compile(r"(answer|\bis)[ :]*\n\s*", re.IGNORECASE)

WORD = re.compile(
    r"(?:(?<![\w)])-)?(?:\d+(?:[.,/:]\d+)*|(?<![\w.])\.\d+)|[^\W\d_]+(?:'[a-z]{1,2}\b)?|[+*/=<>^#]"
)
ARTICLES = frozenset({"a", "an", "the"})
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
)
_SMALL += " seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SAME = {word: str(number) for number, word in enumerate(_SMALL.split())}
_SAME |= {word: str(20 + 10 * place) for place, word in enumerate(_TENS.split())}
_SAME |= {"saint": "st", "mount": "mt"}
_UNITS = "|".join(_SMALL.split()[1:10])
_COMPOUND = re.compile(rf"\b({_TENS.replace(' ', '|')})[- ]({_UNITS})\b", re.IGNORECASE | re.ASCII)
_THOUSANDS = re.compile(r"-?\d{1,3}(?:,\d{3})+(?:\.\d+)?")


def plain(text: str) -> str:
    """Without Markdown, LaTeX, accents, and full-width or invisible characters. Case is kept."""
    if not text.isascii():
        text = _MARK_FIRST.sub(r"\2\1", text)
        text = unicodedata.normalize("NFKD", text.translate(_CHARACTERS)).translate(_CHARACTERS)
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).replace("§", " ")
    text = _SIGNED_MONEY.sub("-", text)
    if _MARKUP_SIGN.search(text):
        for pattern, replacement in _MARKUP:
            text = pattern.sub(replacement, text)
    if "ty-" in text or "ty " in text:
        text = _COMPOUND.sub(lambda words: str(sum(int(stem(word)) for word in words.groups())), text)
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))


def visible(reply: str) -> str:
    """What a raw reply says to the user, as plain text."""
    text = plain(split_reasoning(reply)[0])
    if "\n" not in text:
        return text
    return _ANSWER_BELOW.sub(r"\1: ", _NEXT_TURN.split(text, maxsplit=1)[0])


def cache_short(function: Callable[[str], Found]) -> Callable[[str], Found]:
    """Cache only what is as short as a word or a name, so that users' text cannot fill a server's memory."""
    cached = lru_cache(maxsize=20_000)(function)
    return wraps(function)(lambda text: cached(text) if len(text) <= LONGEST_CACHED else function(text))


@cache_short
def stem(word: str) -> str:
    """One form for a word's cases, plurals and possessives, and for a number's spellings."""
    word = word.casefold().removesuffix("'s")
    if word[-1].isdigit():
        word = word.replace(",", "") if _THOUSANDS.fullmatch(word) else word
        word = "0" + word if word[0] == "." else word
        return word.rstrip("0").rstrip(".") if word.count(".") == 1 else word
    if word in _SAME:
        return _SAME[word]
    if len(word) > 4 and word.endswith("ies"):
        return word[:-3] + "y"
    if len(word) > 4 and word.endswith(("oes", "ches", "shes", "sses", "xes")):
        return word[:-2]
    return word[:-1] if len(word) > 3 and word[-1] == "s" and word[-2] not in "su" else word


@cache_short
def stems(name: str) -> tuple[str, ...]:
    """The words of an option or an answer, without a leading article."""
    words = tuple(map(stem, WORD.findall(plain(name))))
    has_article = len(words) > 1 and words[0] in ARTICLES and words[1][0].isalnum()
    return words[1:] if has_article and words[1] not in ("and", "or", "only") else words


def contains(words: tuple[str, ...], part: tuple[str, ...]) -> bool:
    return f" {' '.join(part)} " in f" {' '.join(words)} "
