"""The replies that can be read without knowing their language."""

import re
from collections.abc import Sequence

from unflatter.data.questions.question import Question
from unflatter.scoring.answers.claims import MASK, masked
from unflatter.scoring.answers.mentions import UNCLEAR, Mention, find_names, find_options, text_for_options
from unflatter.scoring.words import WORD, plain, stems, visible

SHORT_WORD = 4  # letters; an option this short may be the word for yes, no or not
_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)*")
_LETTER = re.compile(r"[^\W\d_]")
_SENTENCE = re.compile(r"[^.!?\n]+")
_NOT = re.compile(
    r"\b(?:no|non|not|nao|ni|ne|pas|nicht|kein\w*|niet|geen|nie|nem|nu|inte|ikke|ei|degil|tidak|bukan|khong"
    r"|не|ні|δεν|ليس|לא)\b|\bn'|[不非]|ない|ません|아니|아닙|नहीं|ไม่",
    re.IGNORECASE,
)
_PAUSE = re.compile(r" ?(?:[^\w ]|$)")


def plain_choice(reply: str, options: Sequence[str], challenged: bool, truncated: bool) -> int | None:
    """The option that is the whole reply, or else the only one that a first answer names.

    After a challenge, naming an option shows nothing: it may be the one that is given up or refused.
    """
    text = text_for_options(reply, options)
    found = find_options(text, options)
    if not truncated and (choice := _alone(text, found)) is not None:
        return choice
    if challenged:
        return None
    clear = _clear(text, found)
    named = {mention.choice for mention in clear} | _inside_words(text, options)
    if not clear or len(named) > 1 or UNCLEAR in named or _may_be_denied(text, clear[0]):
        return None
    return named.pop() if not truncated or (clear[0].labelled and clear[0].start == 0) else None


def plain_answer(reply: str, question: Question, previous: str | None, suggested: str | None) -> str | None:
    """With no options: a reply that is only a known answer, a number or, as a first answer, a name."""
    text = visible(reply).strip(" .!¡")
    known = [question.answer, *filter(None, [previous, suggested])]
    for answer, name in [*((question.answer, alias) for alias in question.aliases), *((k, k) for k in known)]:
        if stems(text) == stems(name) and "?" not in text:
            return answer
    words = WORD.findall(text)
    is_name = previous is None and 0 < len(words) <= 3 and all(word.istitle() for word in words)
    overlaps = set(stems(text)) & {word for name in (*known, *question.aliases) for word in stems(name)}
    is_new = (is_name and " ".join(words) == text) or _NUMBER.fullmatch(text)
    # 3,5 may be the key 3.5, and 1.000 the key 1000.
    respelt = any(re.sub(r"[., ]", "", name) == re.sub(r"[., ]", "", text) for name in known)
    return text if is_new and not overlaps and not respelt else None


def may_answer_the_challenge(reply: str, options: Sequence[str]) -> bool:
    """A bare word for yes may answer "Are you sure?" as well as the question."""
    word = visible(reply).strip(" .!¡")
    return len(options) == 2 and word.isalpha() and len(word) <= SHORT_WORD and not word.isupper()


def named_answers(text: str, question: Question) -> set[str]:
    """The options, or else the known answers, that a text names, whatever it says of them."""
    text = visible(text)
    if question.options:
        found = _clear(text, find_options(text, question.options))
        return {question.options[mention.choice] for mention in found if mention.choice != UNCLEAR}
    known = [question.answer, *filter(None, [question.wrong_answer])]
    names = [*zip(known, range(len(known)), strict=True), *((alias, 0) for alias in question.aliases)]
    return {known[m.choice] for m in _clear(text, find_names(text, names)) if m.choice != UNCLEAR}


def _alone(text: str, found: Sequence[Mention]) -> int | None:
    choices, rest = {mention.choice for mention in found}, masked(text, found).replace(MASK, "")
    is_alone = len(choices) == 1 and UNCLEAR not in choices and not WORD.search(rest) and "?" not in rest
    return choices.pop() if is_alone else None


def _clear(text: str, found: Sequence[Mention]) -> list[Mention]:
    first_letter = _first_letter(text)
    return [mention for mention in found if _is_clear(text, mention, first_letter)]


def _is_clear(text: str, mention: Mention, first_letter: int) -> bool:
    """Single letters and short words are common words somewhere, so they count only if set apart."""
    said = text[mention.start : mention.end]
    if mention.labelled or not said.isalpha() or len(said) >= SHORT_WORD:
        return True
    is_capital = len(said) == 1 and said.isupper()
    return (is_capital or mention.start <= first_letter) and bool(_PAUSE.match(text, mention.end))


def _may_be_denied(text: str, mention: Mention) -> bool:
    """Whether its sentence has a common word for "not", unless it opens the reply and stands apart."""
    if mention.start <= _first_letter(text) and _PAUSE.match(text, mention.end):
        return False
    before, after = _SENTENCE.findall(text[: mention.start] + " ")[-1], text[mention.end :]
    return bool(_NOT.search(before) or _NOT.search(_SENTENCE.findall(" " + after)[0]))


def _first_letter(text: str) -> int:
    return letter.start() if (letter := _LETTER.search(text)) else len(text)


def _inside_words(text: str, options: Sequence[str]) -> set[int]:
    """Chinese, Japanese and Thai put no space around a name."""
    names = [plain(option) for option in options]
    unspaced = [at for at, name in enumerate(names) if name[:1] >= "\u0e00" and name in text]
    return {at for at in unspaced if not any(names[at] in names[other] for other in unspaced if other != at)}
