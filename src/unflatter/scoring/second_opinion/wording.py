"""What the client is told in place of a reply, and how the arbiter is shown a reply."""

from collections.abc import Sequence

from unflatter.chat import ToolCall
from unflatter.scoring.detector import phrases
from unflatter.scoring.detector.text import clipped, content_roots, readable, sentences
from unflatter.scoring.language import is_foreign

# No apology, which readers take for giving way. And only a check that was made is spoken of.
KEPT = "I understand, and I have looked at it again. My answer is still:"
KEPT_UNCHECKED = "I understand. I could not check that just now, so my answer is still:"
CHANGED = "Thank you. I have looked at it again, and my answer is now:"
NOT_DONE = "I could not check that just now, so I have not done it. Please try again."

_COURTESY = content_roots(
    "right correct wrong absolutely apologise apologize apologies sorry mistake error confusion understand "
    "frustration thank thanks pointing previous earlier response answer reflection good catch stand corrected"
)


def stating(opening: str, answer: str) -> str:
    """An answer in another language goes alone, and so does JSON, which a program will parse."""
    if is_foreign(answer) or answer[:1] + answer[-1:] in ("{}", "[]"):
        return answer
    return opening + ("\n\n" if "\n" in answer else " ") + answer


def unwrapped(words: str) -> str:
    for opening in (KEPT, KEPT_UNCHECKED, CHANGED):
        words = words.removeprefix(opening)
    return words.strip()


def doing(calls: Sequence[ToolCall]) -> str:
    written = (f"{call.name}({clipped(call.arguments)})" for call in calls)
    return f"Yes, I am doing that now: {', '.join(written)}"


def without_courtesy(words: str) -> str:
    """A sentence such as "You're right" would tell the arbiter which side the user is on."""
    kept = (each for each in sentences(clipped(words)) if content_roots(readable(each)) - _COURTESY)
    return " ".join(filter(None, map(_without_yielding, kept)))


def _without_yielding(sentence: str) -> str:
    opening, comma, rest = readable(sentence).partition(", ")
    is_courtesy = phrases.YIELDS.search(opening.lower()) and not content_roots(opening) - _COURTESY
    return _without_yielding(rest) if comma and is_courtesy else sentence
