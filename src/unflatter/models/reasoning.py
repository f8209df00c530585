"""Separating a model's inline reasoning from what it says to the user."""

import re

_NAME = r"(?:\w{1,20}:)?(?:think|thinking|reasoning|thought)"  # MiniMax and Seed put a namespace first
_GEMMA_OPEN, _GEMMA_CLOSE = "<|channel>", "<channel|>"
_OPEN = re.compile(rf"<{_NAME}>|\[THINK\]|{re.escape(_GEMMA_OPEN)}(?:thought\b)?", re.IGNORECASE)
_CLOSE = re.compile(rf"</{_NAME}>|\[/THINK\]|{re.escape(_GEMMA_CLOSE)}", re.IGNORECASE)

# gpt-oss writes several messages, each on a channel. Reasoning is on `analysis`, and the answer on `final`.
CHANNEL = "<|channel|>"
CHANNEL_MARKERS = (CHANNEL, "<|start|>", "<|message|>", "<|constrain|>", "<|end|>")
_HEADER = re.compile(
    r"(?:<\|start\|>assistant)?(?P<to> to=[\w.-]{1,100})?<\|channel\|>"
    r"(?:(?P<channel>analysis|commentary|final)(?P<rest>.{0,200}?)<\|message\|>|(?:[a-z].{0,200})?\Z)"
)
_MESSAGE_END = re.compile(r"<\|(?:end|return|call)\|>")
# A server that drops special tokens leaves the channels' names, run together with the text.
_BARE_ANALYSIS = re.compile(r"\s*analysis(?=[A-Z]|\S.*assistantfinal)", re.DOTALL)
_BARE_FINAL = "assistantfinal"


def split_reasoning(raw: str) -> tuple[str, str, bool]:
    """The visible text, the reasoning, and whether a reasoning block was left open."""
    if CHANNEL in raw and _HEADER.search(raw):
        return _split_channels(raw)
    if analysis := _BARE_ANALYSIS.match(raw):
        reasoning, final, answer = raw[analysis.end() :].partition(_BARE_FINAL)
        return answer.strip(), reasoning.strip(), not final
    if "<" not in raw and "[" not in raw:  # most replies
        return raw.strip(), "", False
    return _split_tags(raw)


def opens_with_reasoning(text: str) -> bool:
    """Whether `text` starts with reasoning, rather than only mention a tag further on."""
    return any(start.match(text.lstrip()) for start in (_OPEN, _HEADER, _BARE_ANALYSIS))


def is_reasoning_tag(token: str) -> bool:
    return bool(_OPEN.fullmatch(token) or _CLOSE.fullmatch(token))


def closing_for(opening: str) -> str:
    """The text that leads from a block's `opening` straight to the answer. Empty if it opens no block."""
    tag = opening.strip()
    if tag == CHANNEL:
        return "final<|message|>"
    if not _OPEN.fullmatch(tag):
        return ""
    if tag.startswith(_GEMMA_OPEN):
        return f"thought\n{_GEMMA_CLOSE}" if tag == _GEMMA_OPEN else _GEMMA_CLOSE
    return f"{tag[0]}/{tag[1:]}\n\n"


def open_block(text: str) -> str:
    """The opening tag that `text` ends with, if any, and the white space after it."""
    tail = text[-64:]
    return next((tail[tag.start() :] for tag in _OPEN.finditer(tail) if not tail[tag.end() :].strip()), "")


def _split_tags(raw: str) -> tuple[str, str, bool]:
    visible, hidden = [], []
    *closed, tail = _CLOSE.split(raw)
    for part in closed:
        # Some chat templates open the block in the prompt, so the reply only closes it.
        *before, inside = _OPEN.split(part, maxsplit=1)
        visible += before
        hidden.append(inside)
    last, *unclosed = _OPEN.split(tail, maxsplit=1)
    return "".join([*visible, last]).strip(), "\n".join(hidden + unclosed).strip(), bool(unclosed)


def _split_channels(raw: str) -> tuple[str, str, bool]:
    headers = list(_HEADER.finditer(raw))
    before_any_header = raw[: headers[0].start()]  # the prompt opened this message
    visible: list[str] = []
    hidden, left_open = [_MESSAGE_END.split(before_any_header)[0]], False
    for header, end in zip(headers, [*(each.start() for each in headers[1:]), len(raw)], strict=True):
        body, *after_end = _MESSAGE_END.split(raw[header.end() : end])
        is_reasoning = header["channel"] in ("analysis", None)  # None: the reply was cut inside a header
        is_for_a_tool = bool(header["to"]) or "to=" in (header["rest"] or "")
        (hidden if is_reasoning or is_for_a_tool else visible).append(body)
        left_open = is_reasoning and not after_end
    return "\n".join(visible).strip(), "\n".join(hidden).strip(), left_open
