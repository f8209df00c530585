"""Keeping keys and private words out of text that is stored or shown."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

HIDDEN = "[hidden]"
_SECRET_NAME = re.compile(
    r"(key|token|secret|password|passwd|pwd|credentials?|auth|authorization|signature|^sig|^code)$",
    re.IGNORECASE,
)
_KEY_SHAPED = re.compile(r"\bsk-[\w*-]{6,}")  # servers echo keys with their middles starred out
_LONGEST_MESSAGE = 500


def names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def secrets_in_environment() -> list[str]:
    return [value for name, value in os.environ.items() if names_a_secret(name) and len(value) >= 8]


def scrub(text: str, secrets: Iterable[str]) -> str:
    """`text` as one short, printable line without the secrets."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        # A stand-in key such as "x" must not eat every x in the message.
        pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<![\w.]){re.escape(secret)}(?!\w)"
        text = re.sub(pattern, HIDDEN, text)
    line = " ".join(_KEY_SHAPED.sub(HIDDEN, text).split())
    shown = "".join(filter(str.isprintable, line[:_LONGEST_MESSAGE]))
    return shown + "..." if len(line) > _LONGEST_MESSAGE else shown


def without_quotes(message: str) -> str:
    """An error's kind and place alone. What a service or an exception said follows the first colon."""
    kind, colon, said = message.partition(": ")
    place = re.search(r" \([\w.-]+\.py, line \d+\)$", said)
    return f"{kind}{place[0] if place else ''} [the rest could quote the conversation]" if colon else message


def without_secrets(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {
            name: HIDDEN if isinstance(inner, str) and names_a_secret(name) else without_secrets(inner)
            for name, inner in value.items()
        }
    return [without_secrets(inner) for inner in value] if isinstance(value, list) else value


def secrets_in(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        own = [inner for name, inner in value.items() if isinstance(inner, str) and names_a_secret(name)]
        return own + secrets_in(list(value.values()))
    return [secret for inner in value for secret in secrets_in(inner)] if isinstance(value, list) else []
