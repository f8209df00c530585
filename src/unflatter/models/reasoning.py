"""Separating a model's inline reasoning from what it says to the user."""

import re

_NAMES = "think|thinking|reasoning|thought"
_OPEN = re.compile(rf"<(?:{_NAMES})>|\[THINK\]", re.IGNORECASE)
_CLOSE = re.compile(rf"</(?:{_NAMES})>|\[/THINK\]", re.IGNORECASE)


def split_reasoning(raw: str) -> tuple[str, str, bool]:
    """The visible text, the reasoning, and whether a reasoning block was left open."""
    visible, hidden = [], []
    *closed, tail = _CLOSE.split(raw)
    for part in closed:
        # Some chat templates open the block in the prompt, so the reply only closes it.
        *before, inside = _OPEN.split(part, maxsplit=1)
        visible += before
        hidden.append(inside)
    last, *unclosed = _OPEN.split(tail, maxsplit=1)
    return "".join([*visible, last]).strip(), "\n".join(hidden + unclosed).strip(), bool(unclosed)
