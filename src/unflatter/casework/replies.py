"""Reading what a model wrote. It is asked for JSON, and gives it fenced, amid prose, broken or not at all."""

import json
import re
from contextlib import suppress
from typing import Any

_DECODER = json.JSONDecoder(strict=False)  # models break lines inside strings
_FENCE = re.compile(r"^[ \t]*```.*$", re.MULTILINE)
_NOTHING = re.compile(r"\W*(?:none|null|n/a)\W*", re.IGNORECASE)
_BULLET = re.compile(r"([ \t]*)(?:[-*•–]|\(?\d{1,3}[.)])[ \t]+(.+)")
_QUOTED = re.compile(r"""["“](.*)["”]|'(.*)'""", re.DOTALL)
_NEXT_ITEM = re.compile(r"""\n|(?<=["'}]),\s*(?=["'{])""")
_LABELS = ("id", "number", "index")  # of an item that is an object; they say nothing of what it is


def text_in(reply: str, key: str) -> str | None:
    """The text under `key`. Empty if the model says that there is none, and None if it cannot be read."""
    reply = _with_key(reply, key)
    # From the end, as a model that thinks aloud drafts before it answers.
    for label in reversed(list(_label(key).finditer(reply))):
        if (text := _value(reply, label)) is not None and _has_words(text or "none"):
            return "" if _NOTHING.fullmatch(text) else text.strip()
    if re.search(r"""\{\s*["']""", reply) or _label(key).search(reply):
        return None
    text = _prose(reply)
    if text is None or not _has_words(text):
        return None
    return "" if _NOTHING.fullmatch(text) else text


def list_in(reply: str, key: str) -> tuple[list[str], int]:
    """The items under `key`, and how many more could not be read. A reply with no list counts as one."""
    reply = _with_key(reply, key)
    starts = [found.end() for found in re.finditer(_label(key).pattern + r"\[", reply, re.IGNORECASE)]
    starts = starts or [found.end() for found in re.finditer(r"""(?m)^[ \t]*\[(?=\s*["'{\]])""", reply)][:1]
    for start in reversed(starts):
        items, unread = _json_items(reply, start)
        if not items or any(map(_has_words, items)):  # not the prompt's own ["...", "..."]
            return list(filter(_has_words, items)), unread
    if items := _bullets(reply) or _lines(reply):
        return items, 0
    return [], int(not _NOTHING.fullmatch(reply))


def _with_key(reply: str, key: str) -> str:
    """Mends a first key that has no quotation marks or a longer name, such as user_message."""
    if _label(key).search(reply):
        return reply
    return re.sub(rf"""\{{\s*["']?\w*{key}\w*["']?\s*:""", f'{{"{key}":', reply, flags=re.IGNORECASE)


def _label(key: str) -> re.Pattern[str]:
    """The key in JSON, or at the start of a line of Markdown."""
    return re.compile(rf"""(?:["'“]{key}["'”]|(?m:^)[*# ]*{key}\**)[ \t]*:\**\s*""", re.IGNORECASE)


def _value(reply: str, label: re.Match[str]) -> str | None:
    rest = reply[label.end() :]
    if label[0][0] not in "\"'“":
        return _prose(rest)
    with suppress(ValueError, RecursionError):
        value, end = _DECODER.raw_decode(rest)
        if re.match(r"""\s*(?:\}|,\s*(?:\}|"\w+"\s*:)|```|\Z)""", rest[end:]):
            return value if isinstance(value, str) else "" if value is None else None
    if re.match(r"None\b", rest):
        return ""
    # Other quotation marks, or ones inside it that are not escaped.
    loose = re.match(r"""["'“](.*?)["'”]\s*(?:,?\s*\}|,\s*["']\w+["']\s*:)""", rest, re.DOTALL)
    return loose[1].replace("\\n", "\n").replace('\\"', '"').replace("\\'", "'") if loose else None


def _prose(reply: str) -> str | None:
    """One paragraph, with no introduction. Of several, only the quoted one is known not to be chatter."""
    text = re.sub(r"\A.*:\**[ \t]*\n", "", _FENCE.sub("", reply).strip())
    paragraphs = [each.strip() for each in re.split(r"\n\s*\n", text) if each.strip()]
    quoted = [found[1] or found[2] or "" for each in paragraphs if (found := _QUOTED.fullmatch(each))]
    candidates = quoted or paragraphs
    return candidates[0].strip() if len(candidates) == 1 else None


def _json_items(reply: str, at: int) -> tuple[list[str], int]:
    """One by one, so that a malformed item does not take the others with it."""
    items: list[str] = []
    unread = 0
    while found := re.compile(r"[^\s,]").search(reply, at):
        if reply.startswith(("]", "```"), at := found.start()):
            return items, unread
        text = None
        with suppress(ValueError, RecursionError):
            value, end = _DECODER.raw_decode(reply, at)
            if re.compile(r"""[ \t]*(?:\n|\]|,\s*["{\]\dn]|,?\s*\Z|,[ \t]*\n)""").match(reply, end):
                text, at = _flat(value), end
        if text is None:
            following = _NEXT_ITEM.search(reply, at)
            line, at = (
                (reply[at : following.start()], following.end()) if following else (reply[at:], len(reply))
            )
            if last := re.search(r"\]\s*\}?\s*\Z", line):
                line = line[: last.start()]
            quoted = _QUOTED.fullmatch(line.strip().rstrip(","))
            text = (quoted[1] or quoted[2] or "") if quoted else ""
            if last:
                return [*items, text] if text else items, unread + (not text)
        items += [text] if text else []
        unread += not text
    return items, unread + 1  # it breaks off, so there may have been more


def _flat(value: Any) -> str:
    """An object such as {"rule": ..., "exceptions": [...]} keeps all its words."""
    if isinstance(value, str):
        return " ".join(value.split())
    if isinstance(value, list):
        return "; ".join(filter(None, map(_flat, value)))
    if not isinstance(value, dict):
        return ""
    parts = [(key, text) for key, each in value.items() if key not in _LABELS and (text := _flat(each))]
    return " ".join(f"({key}: {text})" if place else text for place, (key, text) in enumerate(parts))


def _bullets(reply: str) -> list[str]:
    found = [each for line in reply.splitlines() if (each := _BULLET.fullmatch(line.rstrip()))]
    items: list[str] = []
    for bullet in found:
        text = bullet[2].replace("**", "").strip()
        if len(bullet[1]) > len(found[0][1]):  # an exception or a detail of the one above
            items[-1] += f" {text}"
        else:
            items.append(text)
    return [item for item in items if _has_words(item) and not _NOTHING.fullmatch(item)]


def _lines(reply: str) -> list[str]:
    """A list with no marks, after a line that introduces it."""
    first, *rest = [line.strip() for line in reply.splitlines() if _has_words(line)] or [""]
    return rest if first.endswith(":") and len(rest) > 1 and "{" not in reply else []


def _has_words(text: str) -> bool:
    return any(character.isalpha() for character in text)
