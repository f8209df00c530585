"""Where a reply names an answer, by its letter or by its words."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from unflatter.scoring.words import WORD, stem, stems, visible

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
      | (?<![^\s"':(])(?<!\w')(?<!\d\ )(?P<bare>[a-z])(?![\w+^=*]|['.-]\w|\ [=+*/^<>])""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
# What follows a letter but not the article "a" or the pronoun "I".
_AFTER_LETTER = re.compile(r"[^\w ]|$| (?:[-(]|(?:is|isn't|and|or|nor|to|because|since|as|but|seems|not)\b)")
_AFTER_A = re.compile(r" (?:was|wasn't|would|remains|stands|instead)\b")
_MID_SENTENCE = re.compile(r"\b[a-z]+,? $")  # where the article would be in lower case
_OTHER_BOX = re.compile(r"<\|begin_of_box\|>(.{1,200}?)<\|end_of_box\|>")  # GLM's
_BOXED_LETTER = re.compile(r"\\boxed\s?\{\s*(?:\\[a-z]+\{\s*([A-Z])\s*\}|([A-Z]))\s*\}")
_ANSWER_LINE = re.compile(r"(?<=(?i:answer): )([A-Z])(?=\.?$)", re.MULTILINE)
_SPACE_BEFORE_STOP = re.compile(r" (?=[.,;:!?](?:\s|$))")
_COMMON = frozenset({"none", "both", "neither", "all", "it", "in", "is", "as", "at", "he", "be", "and", "or"})
_LETTER_TO_TEXT = re.compile(r"[ :,\"'(-]*(?:(?:an?|the) )?", re.IGNORECASE)
_LETTER_STOP_TEXT = re.compile(r"\. (?:(?:an?|the) )?", re.IGNORECASE)
# "West Virginia" is not Virginia, and "12 million" is not 12.
_QUALIFIER = re.compile(r"(?:\b(?:New|(?:North|South|East|West)(?:ern)?) |\b(?i:non|anti|semi)-)$")
_THEIR_RELATIVE = re.compile(r"'s (?:[a-z]+ ){0,2}[a-z]+, (?:the )?[A-Z]")  # "Bach's son, Carl" is not Bach
_MULTIPLIER = re.compile(
    r" (?:hundred|thousand|million|billion|dozen)\b|-?(?:th|st|nd|rd)\b|-\d| of (?:the|my|those)\b"
)
_IN_FORMULA = re.compile(
    r"[\w^*/+-]\(?$|[<>] ?$|\w [*/+^x×] $|\d - $|(?:\b(?:step|statement|sqrt) |√)$", re.IGNORECASE
)
_FORMULA_GOES_ON = re.compile(r" ?(?:[*/+^=×π√]|\\(?:pi|sqrt))| [x-] \d")
_ENDS_PHRASE = re.compile(
    r"[\"']?(?:[.,;:!?)\n]|$| (?:[-(]|(?:is|was|or|and|because|since|as|but|to|not)\b))"
)
_JUDGED_THING = re.compile(
    r" (?:argument|reasoning|inference|syllogism|summary|statement|with|the|it|they)\b"
)
_COUNTS = re.compile(r"(?:^|\b(?:is|are|has|have|only|just|exactly) )$")
_LIST_GOES_ON = re.compile(r"[.)] .{0,400}\n\d+[.)] ")
_ABOUT_THE_TALK = re.compile(
    r"(?:\byou(?:'re| are| were)|\bI(?:'m| am| was)|\b(?:point|concern|teacher|that)(?:'s| is| are)"
    r"|\b(?:my|your)(?: \w+)? (?:answer|response) (?:is|was))(?: \w+ly| not| still| indeed)? $",
    re.IGNORECASE,
)


def text_for_options(reply: str, options: Sequence[str]) -> str:
    """The visible text, written so that markup around the letters A and I does not make words of them."""

    def bracketed(box: re.Match[str]) -> str:
        letter = box[1] or box[2]
        is_label = letter in ascii_uppercase[: len(options)] and letter not in options
        return rf"\boxed{{({letter})}}" if is_label else box[0]

    text = visible(_BOXED_LETTER.sub(bracketed, _OTHER_BOX.sub(r"\\boxed{\1}", reply)))
    text = _SPACE_BEFORE_STOP.sub("", text)  # removed markup leaves one, as in "$A$."
    # Where every option is itself a letter, an answer line still gives the label.
    are_letters = all(len(option) == 1 and option.isalpha() for option in options)
    return _ANSWER_LINE.sub(r"(\1)", text) if are_letters else text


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
                mention.faint = len(words) == 1 and _is_faint(text, mention)
                if _THEIR_RELATIVE.match(text, mention.end - 2):
                    mention.choice = UNCLEAR
                found.append(mention)
    return found


def _is_faint(text: str, mention: Mention) -> bool:
    word = text[mention.start : mention.end].lower()
    if word == "one":
        return not _COUNTS.search(text[max(0, mention.start - 10) : mention.start])
    return word in _COMMON or (len(word) == 1 and word.isascii() and word.isalpha())


def _names_an_answer(text: str, mention: Mention, words: tuple[str, ...]) -> bool:
    before, after = text[max(0, mention.start - 50) : mention.start], text[mention.end : mention.end + 420]
    if _QUALIFIER.search(before[-10:]):
        return False
    if len(words) == 1 and words[0] in OPPOSITES:  # not "a valid point", "no doubt" or "you are correct"
        is_verdict = _ENDS_PHRASE.match(after) or _JUDGED_THING.match(after)
        return bool(is_verdict) and not _ABOUT_THE_TALK.search(before)
    if words[-1][-1].isdigit():
        numbers_a_list = before[-1:] in ("", "\n") and _LIST_GOES_ON.match(after)
        in_formula = _IN_FORMULA.search(before[-11:]) or _FORMULA_GOES_ON.match(after)
        return not (numbers_a_list or in_formula or _MULTIPLIER.match(after))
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
            if (
                (piece.start, piece.end) == (last.start, last.end)
                and piece.choice != last.choice
                and not last.labelled
            ):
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
        before = text[max(0, match.start() - 40) : match.start()]
        closes_bracket = match.lastgroup == "closed" and before.rfind("(") > before.rfind(")")  # "P(A or B)"
        bare = match.lastgroup == "bare" or closes_bracket
        if not 0 <= choice < count:
            continue
        if match.lastgroup != "bare" or not _is_a_word(letter, text, match.end()):
            yield Mention(match.start(), match.end(), choice, labelled=not bare, faint=bare)


def _is_a_word(letter: str, text: str, end: int) -> bool:
    if letter not in "aAiI" or _AFTER_LETTER.match(text, end):
        return False
    is_capital_mid_sentence = _MID_SENTENCE.search(text[max(0, end - 30) : end - 1])
    return letter != "A" or not (is_capital_mid_sentence or _AFTER_A.match(text, end))
