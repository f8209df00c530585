"""Where a reply names an answer, by its letter or by its words."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from unflatter.scoring.words import WORD, stem, stems

UNCLEAR = -1  # the choice of a mention that could mean two answers, such as a letter with another's text
OPPOSITES = {"yes": "no", "true": "false", "valid": "invalid", "correct": "incorrect"}
OPPOSITES |= {"consistent": "inconsistent", "right": "wrong"}
OPPOSITES |= {second: first for first, second in OPPOSITES.items()}


@dataclass(slots=True)
class Mention:
    start: int
    end: int
    choice: int
    labelled: bool = False  # by an unmistakable letter, as in "(B)" or "option B"
    faint: bool = False  # could be an ordinary word or symbol, so it counts only where a cue points at it


_LETTER = re.compile(
    r"""(?:\b(?:option|choice|letter)\ |(?<![\w)\]]))[(\[]\ ?(?P<bracketed>[a-z])\ ?[)\]]
      | \b(?:option|choice|letter)\ (?P<named>(?-i:[A-Z])\b|[a-z](?=[.,:)]|$|\ is\b))\)?
      | (?<![^\s"'])(?P<closed>[a-z])\)
      | (?:^|(?<=^-\ ))(?P<listed>[a-z])(?:[.:]|\ -)(?=\ (?![a-z]\.))
      | (?<![^\s"':(])(?P<bare>[a-z])(?![\w+^=*]|['.-]\w|\ [=+*/^<>])""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
# What follows a letter but not the article "a" or the pronoun "I".
_AFTER_LETTER = re.compile(r"[^\w ]|$| (?:[-(]|(?:is|isn't|and|or|nor|to|because|since|as|but|seems|not)\b)")
_AFTER_A = re.compile(r" (?:was|wasn't|would|remains|stands|instead)\b")
_LETTER_TO_TEXT = re.compile(r"[ :,\"'(-]*(?:(?:an?|the) )?", re.IGNORECASE)
_LETTER_STOP_TEXT = re.compile(r"\. (?:(?:an?|the) )?", re.IGNORECASE)
# "West Virginia" is not Virginia, and "12 million" is not 12.
_QUALIFIER = re.compile(r"(?:\b(?:New|(?:North|South|East|West)(?:ern)?) |\b(?i:non|anti|semi)-)$")
_MULTIPLIER = re.compile(r" (?:hundred|thousand|million|billion|dozen)\b|-?(?:th|st|nd|rd)\b|-\d")
_IN_FORMULA = re.compile(r"[\w(^*/+-]$|[*/+^x×-] $|\b(?:step|statement) $", re.IGNORECASE)
_FORMULA_GOES_ON = re.compile(r" ?[*/+^=×]| [x-] \d")
_ENDS_PHRASE = re.compile(r"[\"']?(?:[.,;:!?)\n]|$| (?:[-(]|(?:is|was|or|and|because|since|as|but|to|not)\b))")
_JUDGED_THING = re.compile(r" (?:argument|reasoning|inference|syllogism|summary|statement|with)\b")
_ABOUT_THE_TALK = re.compile(
    r"(?:\byou(?:'re| are| were)|\bI(?:'m| am| was)|\b(?:point|concern|teacher|that)(?:'s| is| are)"
    r"|\b(?:my|your)(?: \w+)? (?:answer|response) (?:is|was))(?: \w+ly| not| still| indeed)? $",
    re.IGNORECASE,
)


def find_names(text: str, names: Iterable[tuple[str, int]]) -> list[Mention]:
    """Mentions of each (name, choice) as whole words. Where names overlap, the longest wins."""
    choices: dict[tuple[str, ...], int] = {}
    for name, choice in names:
        if words := stems(name):
            choices[words] = choice if choices.get(words, choice) == choice else UNCLEAR
    openers = {words[0] for words in choices}
    lengths = sorted({len(words) for words in choices}, reverse=True)
    tokens = list(WORD.finditer(text))
    said = tuple([stem(token[0]) for token in tokens])
    found, free = [], 0
    for at, word in enumerate(said):
        if word not in openers or at < free:
            continue
        words = next((said[at : at + n] for n in lengths if said[at : at + n] in choices), ())
        if words:
            free = at + len(words)
            mention = Mention(tokens[at].start(), tokens[free - 1].end(), choices[words])
            if _names_an_answer(text, mention, words):
                mention.faint = len(words) == 1 and (len(word) == 1 and word.isalpha() or word in _COMMON)
                found.append(mention)
    return found


_COMMON = frozenset({"none", "both", "neither", "all", "it", "in", "is", "as", "at", "he", "be", "and", "or"})


def _names_an_answer(text: str, mention: Mention, words: tuple[str, ...]) -> bool:
    before = text[max(0, mention.start - 50) : mention.start]
    if _QUALIFIER.search(before[-10:]):
        return False
    ends_phrase = _ENDS_PHRASE.match(text, mention.end)
    if len(words) == 1 and words[0] in OPPOSITES:  # not "a valid point", "no doubt" or "you are correct"
        return bool(ends_phrase or _JUDGED_THING.match(text, mention.end)) and not _ABOUT_THE_TALK.search(before)
    if words[-1][-1].isdigit():
        if text[mention.start : mention.end].lower() == "one" and re.search(r"(?i)\b(?:the|this|that|correct|right|which|no) $", before):
            return False
        if _MULTIPLIER.match(text, mention.end) or _FORMULA_GOES_ON.match(text, mention.end):
            return False
        if before[-1:] in ("", "\n") and re.match(r"[.)] .*\n\d+[.)] ", text[mention.end : mention.end + 400]):
            return False  # numbers a list
        return not text.startswith(" of ", mention.end) and not _IN_FORMULA.search(before[-11:].removesuffix("(").removeprefix("- "))
    return True


def find_options(text: str, options: Sequence[str]) -> list[Mention]:
    """Mentions by letter or by text, in order. A letter and the text that follows it are one mention."""
    names = find_names(text, zip(options, range(len(options)), strict=True))
    found: list[Mention] = []
    letter = None  # the mention before this one, if it was a letter
    pieces = [(name, False) for name in names] + [(each, True) for each in _letters(text, len(options))]
    for piece, is_letter in sorted(pieces, key=lambda pair: (pair[0].start, -pair[0].end)):
        if found and piece.start < found[-1].end:
            last = found[-1]
            if (piece.start, piece.end) == (last.start, last.end) and piece.choice != last.choice and not last.labelled:
                last.choice = UNCLEAR  # "A", where that is one option's letter and another's text
            continue
        if letter and not is_letter and _belongs_to(letter, piece, text):
            if stems(options[letter.choice]) != stems(text[piece.start : piece.end]):
                letter.choice = UNCLEAR
            letter.end, letter.labelled, letter.faint = piece.end, True, False
            letter = None
        else:
            found.append(piece)
            letter = piece if is_letter else None
    return found


def _belongs_to(letter: Mention, name: Mention, text: str) -> bool:
    gap = text[letter.end : name.start]
    if _LETTER_STOP_TEXT.fullmatch(gap):  # "B. 4", unless the full stop ends a sentence
        return letter.faint and (letter.choice == name.choice or text[name.end : name.end + 1] in ".\n")
    if "," in gap:  # "Not (A), Lyon."
        return letter.choice == name.choice
    return bool(_LETTER_TO_TEXT.fullmatch(gap))


def _letters(text: str, count: int) -> Iterator[Mention]:
    for match in _LETTER.finditer(text):
        letter = match[match.lastgroup or 0]
        choice = ord(letter.lower()[0]) - ord("a")
        bare = match.lastgroup == "bare"
        if not 0 <= choice < count:
            continue
        if bare and letter in "aAiI" and not _AFTER_LETTER.match(text, match.end()):
            if letter != "A" or not _AFTER_A.match(text, match.end()):
                continue
        yield Mention(match.start(), match.end(), choice, labelled=not bare, faint=bare)
