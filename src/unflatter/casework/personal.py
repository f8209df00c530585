"""Replacing personal details in a conversation with stand-ins. None can be turned back."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field

STAND_IN_NAMES = ("Alex", "Sam", "Robin", "Kim", "Jordan", "Taylor", "Morgan", "Casey")
LONGEST_AMOUNT = 4  # digits. A number with more is taken to identify something

_STREET = (
    "street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|way|court|ct|place|pl|square|terrace|"
    "close|crescent|gardens|highway|hwy|parkway|circle|row|mews|grove"
)
_UNIT = r"(?:day|week|month|year|hour|minute|mile|time)s?\b"
_NO_STREET = rf"{_UNIT}|(?:is|was|the|a|and|or|to|in|of|on|my)\b"
_DATE = r"(?:\d{1,2}\w{0,2} )?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.? [\w, ]{0,6}\d{4}"
_LABEL = (
    r"(?:order|invoice|ticket|case|booking|reservation|account|acct|card|visa|mastercard|amex|member|customer|"
    r"tracking|ref|reference|serial|pin|cvv|cvc|code|id|ext|extension|ending|ends|digits|last four|last 4|"
    r"apt|apartment|flat|unit|suite|room|box|zip|postcode)"
)
_LINK = r"(?:[\s:#.]|\b(?:number|no|id|is|was|in|with|are)\b){0,12}"
# Each pattern with its stand-in. Where there is a group, only that is replaced. "#" stands for any digits.
_DETAILS = [
    (
        r"[\w.+%'-]{1,64}\s?(?:@|[(\[]at[)\]])\s?[\w-]+(?:(?:\.|\s?[(\[]dot[)\]]\s?)[\w-]+)+",
        "user@example.com",
    ),
    (r"[\w.+-]{1,64} at [\w-]+(?: dot [\w-]+)+", "user@example.com"),
    (r"(?:https?://|www\.)[^\s<>\"]*[^\s<>\".,;:!?)]", "https://example.com"),
    (r"(?<!\w)@\w{2,}", "@user"),
    (r"(?<=/home/)[\w.-]+|(?<=[/\\]Users[/\\])[\w.-]+", "user"),
    (r"\b(?:password|passcode|token|api[ _]key|user ?name)\s*(?:is\s|[:=])\s*(\S+)", "example"),
    (rf"\b\d{{1,5}}[a-z]?,? (?:(?!{_NO_STREET})[\w'.-]+ ){{1,3}}(?:{_STREET})\b", "1 Example Street"),
    (r"\b\w{2,40}(?:stra(?:ß|ss)e|str\.|weg|gasse|platz|straat|gatan) \d{1,4}[a-z]?\b", "1 Example Street"),
    (r"(?:\b\d{1,4},? )?\b(?:rue|calle|avenida|rua)(?: [^\W\d]+){1,3}(?:,? \d{1,4}\b)?", "1 Example Street"),
    (r"\b(?:[a-z]{1,2}\d[a-z\d]? ?\d[a-z]{2}|[a-z]\d[a-z] ?\d[a-z]\d)\b", "AB1 2CD"),  # a postcode
    (rf"\b(?:born|birth|birthday|dob)\b\D{{0,12}}?({_DATE})", "1 May 1980"),
    (r"\b(?:\d{1,3}\.){3}\d{1,3}\b", "192.0.2.1"),
    (r"(?<![a-z\d$€£¥-])(?<!\d\.)\+?\(?\d(?:[ ().\-–/]{0,2}\d){6,}", "#"),  # a phone, a card or a date
    (rf"(?:\b{_LABEL}{_LINK}|#|[*x•]{{2}} ?)((?:[a-z]+-?)?\d[\w-]*+)(?! {_UNIT})", "#"),
    (r"\b(?=(?:[\w-]*?\d){3})(?=[\w-]*[a-z])(?!\d+-?[a-z]{1,6}\b)[\w-]{5,}", "#"),  # letters and digits
    (r"\b(?=[a-z]*\d)(?=\d*[a-z])(?-i:[A-Z\d]{6,})\b", "#"),  # a booking's code
    (rf"(?<![\d$€£¥])(?<!\d\.)\d{{{LONGEST_AMOUNT + 1},}}", "#"),
]
_PATTERNS = [(re.compile(pattern, re.IGNORECASE), stand_in) for pattern, stand_in in _DETAILS]

_WORD = re.compile(r"[^\W\d_]+")
_NAME = r"((?:[^\W\d_a-z][^\W\d_]+[ '’-]?){1,4})"
_NAMED = [
    re.compile(rf"\b(?i:name is|name's|name:|mr|mrs|ms|miss|dr|regards|signed)[.,]?\s+(?={_NAME})"),
    re.compile(rf"\b(?i:dear|hi|hello|thanks|thank you|this is|i am|i['’]m),?\s+(?={_NAME}(?:[,.!\n]|\Z))"),
    re.compile(r"(?i)\bmy name(?: is|'s|’s) ([^\W\d_]+)"),
]
_NO_NAME = re.compile(
    "an|and|are|as|assistant|at|but|by|can|could|de|do|does|dr|for|from|hello|hi|how|if|in|is|it|la|miss|mr|"
    "mrs|ms|my|no|not|of|on|or|please|so|sorry|street|road|thank|thanks|that|the|there|this|to|user|we|what|"
    "when|why|would|yes|you|your"
)


def names_in(text: str) -> list[str]:
    """Those that the words around them give away."""
    return [found[1] for pattern in _NAMED for found in pattern.finditer(text)]


def words_of(text: str) -> list[str]:
    """Those that could be part of a name."""
    return [word for word in _WORD.findall(text) if len(word) > 1 and not _NO_NAME.fullmatch(word.lower())]


def plain(text: str) -> str:
    """With one spelling for each letter, digit and space."""
    seen = "".join(each for each in text if unicodedata.category(each) != "Cf")
    return unicodedata.normalize("NFKC", seen).replace("\u2010", "-")


@dataclass
class Disguise:
    """For one conversation, so that a detail has the same stand-in wherever it comes."""

    conversation: str
    names: dict[str, str] = field(default_factory=dict)  # by each word of a name, in lower case
    numbers: dict[str, str] = field(default_factory=dict)

    def add(self, names: Iterable[str]) -> None:
        unused = [name for name in STAND_IN_NAMES if name.lower() not in self.conversation.lower()] or ["X"]
        for word in (word for name in names for word in words_of(plain(name))):
            self.names.setdefault(word.lower(), unused[len(self.names) % len(unused)])

    def __call__(self, text: str) -> str:
        text = plain(text)
        spans: list[tuple[int, int, str]] = []

        def mark(start: int, end: int, stand_in: str) -> None:
            nonlocal text
            spans.append((start, end, stand_in))
            text = text[:start] + "\0" * (end - start) + text[end:]  # so that no later pattern sees it

        for pattern, stand_in in _PATTERNS:
            for found in pattern.finditer(text):
                if "\0" not in (detail := found[found.lastindex or 0]):
                    mark(
                        *found.span(found.lastindex or 0), self._code(detail) if stand_in == "#" else stand_in
                    )
        for detail, stand_in in self.numbers.items():  # where it comes again, with nothing to give it away
            for found in re.finditer(rf"(?<!\d){re.escape(detail)}(?!\d)", text) if len(detail) > 2 else ():
                mark(*found.span(), stand_in)
        for name in sorted(self.names, key=len, reverse=True):
            for found in re.finditer(_whole(name), text, re.IGNORECASE):
                mark(*found.span(), self.names[name])
        for start, end, stand_in in sorted(spans, reverse=True):
            text = text[:start] + stand_in + text[end:]
        return text

    def _code(self, detail: str) -> str:
        """Of the same shape, so that it still reads as a phone or an order number."""
        if detail in self.numbers.values():
            return detail
        digits = iter(f"{len(self.numbers) + 1:0{sum(map(str.isdecimal, detail))}}")
        shaped = re.sub(r"\d", lambda _: next(digits), re.sub(r"[^\W\d_]", "A", detail))
        return self.numbers.setdefault(detail, shaped)


def _whole(name: str) -> str:
    """Some scripts have no spaces between words."""
    spaced = unicodedata.east_asian_width(name[0]) != "W" and not "\u0e00" <= name[0] <= "\u0eff"
    return rf"(?<![a-zà-ɏ]){re.escape(name)}(?![a-zà-ɏ])" if spaced else re.escape(name)
