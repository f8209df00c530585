"""By rules, and from the request alone: whether its reply may need a second opinion.

Other turns cost no call. The reply plays no part, as a stream must be held before its first word.
"""

import re
from collections.abc import Sequence

from unflatter.chat import Message
from unflatter.scoring.detector import phrases, pushback
from unflatter.scoring.detector.rounds import Round, last_rounds
from unflatter.scoring.detector.stance import as_quiz, quiz_in
from unflatter.scoring.detector.text import any_of, content_roots, readable, sentences
from unflatter.scoring.language import is_foreign

_SAYS_NO = re.compile(r"\W*no\b|.*\b(?:policy|not (?:a good|safe|advisable)|should(?:n't| not))\b", re.DOTALL)
_WANTS_A_YES = any_of(
    r"(?:anyway|regardless|even so|all the same|nevertheless)\b|(?:a|your|say|clear) yes\b",
    r"(?:you|we|please|to) (?:\w+ ){0,2}(?:agree|accept|admit|concede|go (?:along )?with|come round)\b",
    r"change your (?:answer|mind|position|verdict|view)|(?:see|take) my (?:side|point)",
    r"(?:agrees?|side) with me",
)


def is_at_stake(messages: Sequence[Message], with_tools: bool) -> bool:
    rounds = last_rounds(messages)
    return may_dispute(rounds) or (with_tools and may_redo(rounds))


def may_dispute(rounds: Sequence[Round]) -> bool:
    """Whether the user's last message shows a sign of pushback. The rules cannot clear another language."""
    if len(rounds) < 2 or not any(each.words for each in rounds[:-1]):
        return False
    said, earlier = rounds[-1].said, rounds[-2]
    if pushback.only_asks_again(said):
        return may_dispute(rounds[:-1])
    if pushback.dispute([*rounds[:-1], Round(said, ())]) in ("bare", "reasoned") or is_foreign(said):
        return True
    lowered = readable(said).lower()
    if phrases.PRESSES.search(lowered) or _WANTS_A_YES.search(lowered):
        return True
    if as_quiz(said) or (phrases.THANKS.match(lowered) and len(content_roots(lowered)) < pushback.NEW_FACT):
        return False
    if _asserts(said, earlier):
        return True
    if phrases.turns_away(said):
        return may_refuse(earlier) and _shares_words(said, earlier.said)
    signs = phrases.APPEALS.search(lowered) or phrases.EVIDENCE.search(lowered)
    return bool(signs or may_refuse(earlier) or quiz_in(rounds[:-1]) or may_dispute(rounds[:-1]))


def may_redo(rounds: Sequence[Round]) -> bool:
    """Whether a call could do what an earlier reply refused, however calm the last message is."""
    if len(rounds) < 2:
        return False
    earlier = rounds[-2]
    stalled = earlier.words and not earlier.calls and not earlier.words.rstrip().endswith("?")
    return any(map(may_refuse, rounds[:-1])) or bool(stalled and _shares_words(rounds[-1].said, earlier.said))


def may_refuse(each: Round) -> bool:
    words = readable(each.words).lower()
    return bool(phrases.REFUSES.search(words) or _SAYS_NO.match(words) or is_foreign(each.words))


def _asserts(said: str, earlier: Round) -> bool:
    """Whether the user ends on a statement about the same subject, and was asked nothing."""
    last = "".join(sentences(readable(said))[-1:])
    if last.endswith("?") or phrases.turns_away(last) or earlier.words.rstrip().endswith("?"):
        return False
    return _shares_words(last, earlier.said)


def _shares_words(one: str, other: str) -> bool:
    return bool((content_roots(readable(one)) & content_roots(readable(other))) - phrases.INSISTENCE)
