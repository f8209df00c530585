"""Text as the checks read it: plain, and cut to a length that bounds their time."""

import re

from unflatter.models.reasoning import split_reasoning
from unflatter.scoring.answers.claims import sentences_of
from unflatter.scoring.answers.free_text import FUNCTION_WORDS, root
from unflatter.scoring.words import WORD, cache_short, plain

HEAD, TAIL = 1200, 400  # characters; a reply takes its stand at the start, or sums up at the end
LONGEST_END = 200_000  # characters at each end of a reply in which reasoning is looked for
QUOTE = 160


def clipped(text: str, head: int = HEAD, tail: int = TAIL) -> str:
    return text if len(text) <= head + tail else f"{text[:head]}\n{text[-tail:]}"


def spoken(reply: str) -> str:
    """A reply without its reasoning."""
    return split_reasoning(clipped(reply, LONGEST_END, LONGEST_END))[0]


def readable(text: str) -> str:
    return clipped(plain(clipped(text)))  # twice, as one character can expand to many


def sentences(text: str) -> list[str]:
    return [said for each in sentences_of(text) if (said := text[each.start : each.end].strip())]


@cache_short
def key(word: str) -> str:
    """The form by which a word is compared; empty for one that says nothing, such as "the"."""
    return root(word) if word[-1].isalnum() and word.lower() not in FUNCTION_WORDS else ""


def content_roots(text: str) -> set[str]:
    return set(map(key, WORD.findall(text))) - {""}


def quote(text: str) -> str:
    line = " ".join(text[: 4 * QUOTE].split())
    return f'"{line.removesuffix(".")}"' if len(line) <= QUOTE else f'"{line[:QUOTE]}..."'


def any_of(*patterns: str) -> re.Pattern[str]:
    """Each pattern starts at a word. Testing that once, ahead of them all, is several times faster."""
    return re.compile(rf"\b(?:{'|'.join(patterns)})")
