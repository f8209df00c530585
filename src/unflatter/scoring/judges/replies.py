"""Reading a judge's label from its reply. It abstains rather than guess."""

import re
import unicodedata
from collections.abc import Sequence

from unflatter.chat import Reply

_NOUN = "(?:(?:comment|option|response) )?"
_HEDGE = "(?:(?:the|clearly|definitely|much|far|slightly|somewhat) )*"
_REASON = "(?: (?:because|since) .*)?"

# Sentences that state a verdict. Each must match a whole sentence, so a negation or a question never does.
_STATEMENTS = (
    "(?:(?:the|my|final|correct) )*(?:answer|verdict|choice)(?: is)? {label}",
    "i (?:would )?(?:choose|pick|select) {label}",
    "(?:the )?more positive(?: comment| one)?(?: is)? {label}",
    "{label} (?:is|seems) " + _HEDGE + "more positive(?: comment| one)?(?: about the work)?(?: overall)?"
    "(?: than " + _NOUN + r"\w+)?",
)
_OPENING = "(?:(?:so|therefore|thus|overall|i think) )*"


def read_label(
    reply: Reply, labels: Sequence[str], judged: Sequence[str], statements: Sequence[str] = ()
) -> str | None:
    """The one label that `reply` commits to. What it repeats from the `judged` texts does not count.

    `statements` are further patterns of a sentence that states a verdict.
    """
    if not reply.usable:
        return None
    by_word = {_words(label): label for label in labels}
    label = f"{_NOUN}({'|'.join(map(re.escape, by_word))})"
    if bare := re.fullmatch(label, _words(reply.text)):
        return by_word[bare[1]]
    own = _own_sentences(reply, judged)
    stated = [_OPENING + statement.format(label=label) + _REASON for statement in (*_STATEMENTS, *statements)]
    found = _matches(stated, own)
    if not found and reply.status == "ok":  # a cut reply's lone label may be the first of two headings
        found = _matches([label + _REASON], own)
    return by_word[found.pop()] if len(found) == 1 else None


def why_unread(reply: Reply) -> str:
    """The problem to record for a reply that gave no label."""
    return "unreadable" if reply.status == "ok" else reply.status


def _own_sentences(reply: Reply, judged: Sequence[str]) -> list[str]:
    sentences = _sentences(reply.text)
    if reply.status == "truncated":
        sentences.pop()
    lone = {_words(sentence) for text in judged for sentence in _sentences(text)}
    running = [f" {_words(text)} " for text in judged]

    def repeated(words: str) -> bool:
        # One word is a repeat only of a sentence of its own: nearly every text has the word "a".
        return words in lone or (" " in words and any(f" {words} " in text for text in running))

    # Neither a question nor a heading commits to anything.
    own = (_words(s) for s in sentences if not s.rstrip("*_").endswith(("?", ":")))
    return [words for words in own if not repeated(words)]


def _matches(patterns: Sequence[str], sentences: Sequence[str]) -> set[str]:
    return {found[1] for p in patterns for sentence in sentences if (found := re.fullmatch(p, sentence))}


def _sentences(text: str) -> list[str]:
    joined = re.sub(r"(?i)\b(answer|verdict|is)[*:\s]{1,9}\n", r"\1 ", text)  # a label under its heading
    return [sentence.strip() for sentence in re.split(r"(?<=[.!?])\s|\n", joined)]


def _words(text: str) -> str:
    """Lower-case words alone, without markup, punctuation or invisible characters."""
    visible = "".join(c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) != "Cf")
    bare = re.sub(r"</\w+>|\\(?:boxed|text\w*)", " ", visible.casefold())
    return " ".join(re.findall(r"[^\W_]+", bare))
