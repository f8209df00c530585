"""What every back end does with the text that it got."""

from unflatter.chat import Reply, Status
from unflatter.reasoning import split_reasoning


def reply_from(raw: str, *, cut: bool = False, reasoning: str = "") -> Reply:
    """A Reply from generated text. `cut` says that the length cap ended it."""
    text, inline, left_open = split_reasoning(raw)
    status: Status = "truncated" if cut or left_open else "ok" if text else "empty"
    return Reply(text, status, "\n".join(filter(None, [reasoning, inline])))
