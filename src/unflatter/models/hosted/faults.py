"""Telling what went wrong from a service's status, headers and body. No two services say it alike."""

import json
import math
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Literal

FaultKind = Literal[
    # No call can work.
    "key",
    "quota",
    "model",
    # A wrong address, unless the service has already answered.
    "unreachable",
    "missing",  # nothing is served at that path
    # Worth another try.
    "busy",
    "crowded",  # the calls in flight filled a cache that they share
    "broken",  # a server error, or an answer that cannot be read
    "silent",  # no answer before the deadline
    # This call cannot work. The first three are statuses of a Reply.
    "truncated",
    "overflow",
    "refused",
    "rejected",
]

_OVERFLOW = re.compile(
    r"context[_ ](length|size|window|limit)|exceed_context|prompt is too long|maximum model length"
    r"|input (is )?too long|input token count.*exceeds|request_too_large|max[-_]model[-_]len"
    r"|too many (input )?tokens(?!, please wait| per (min|hour|day))|prompt has \d+ tokens"
)
# llama-server says this to every call in flight. A prompt that is itself too long gets other words.
_CROWDED = "context size has been exceeded"
_CAP_SPENT = re.compile(r"could not finish the message|max_tokens or model output limit was reached")
_FILTERED = re.compile(
    r"content[_ ](filter|policy|management policy)|flagged|moderation|(cyber|bio)_policy|policy_violation"
    r"|prohibited_content"
)
_NO_QUOTA = re.compile(
    r"insufficient[_ ](quota|credits|balance)|credit[_ ]balance|billing_|api usage limits"
    r"|(spend|usage)_limit_"
)
_BUSY = re.compile(r"rate_limit|overloaded")
_BAD_KEY = re.compile(r"api[_ ]key (is )?(not valid|invalid|expired)|(invalid|incorrect)[_ ]api[_ ]key")
_NO_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|not a valid) model|\bmodel\b.{0,100}(not found|does not exist)"
)


class Fault(Exception):
    """One request that gave no reply."""

    def __init__(self, kind: FaultKind, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.retry_after = retry_after


def http_fault(status: int, headers: Mapping[str, str], body: str) -> Fault:
    said, wait = _words(json_or_text(body)), retry_after(headers)
    kind = _kind(status, said.lower(), wait is not None)
    # Both providers can overrule the status with this header, and their SDKs obey it.
    match kind, headers.get("x-should-retry"):
        case "broken", "false":
            kind = "rejected"
        case "rejected", "true":
            kind = "broken"
    return Fault(kind, f"HTTP {status}: {said}".strip(": "), wait)


def embedded_fault(error: object) -> Fault:
    """An error inside a 200, as services send once they have begun to answer."""
    said = _words(error)
    # OpenRouter gives the status as the error's code. OpenAI and Anthropic give only a name.
    code = str(error.get("code")) if isinstance(error, dict) else ""
    if re.fullmatch(r"[45]\d\d", code):
        status = int(code)
    else:
        status = 429 if _BUSY.search(said.lower()) else 400 if _FILTERED.search(said.lower()) else 500
    return Fault(_kind(status, said.lower(), False), f"An error inside an HTTP 200: {said}")


def json_or_text(body: str) -> object:
    try:
        return json.loads(body)
    except ValueError:
        return body


def _kind(status: int, said: str, names_a_wait: bool) -> FaultKind:
    if status == 402 or _NO_QUOTA.search(said):
        return "quota"
    if status == 429:
        # Gemini words its limit a minute as OpenAI words an empty account.
        if "exceeded your current quota" in said and "resource_exhausted" not in said:
            return "quota"
        return "rejected" if "request too large" in said else "busy"
    if status == 401 or _BAD_KEY.search(said):
        return "key"
    if _CROWDED in said:
        return "crowded"
    if _CAP_SPENT.search(said):
        return "truncated"
    if status == 413 or says_too_long(said):
        return "overflow"
    if status == 529 or (status == 503 and (names_a_wait or re.search(r"loading|overloaded", said))):
        return "busy"
    if status >= 500 or status in (408, 409):
        return "broken"
    if _FILTERED.search(said):
        return "refused"
    if _NO_MODEL.search(said):
        return "model"
    return "missing" if status < 400 or status in (404, 405) else "rejected"


def _words(error: Any) -> str:
    """What an error says, without the copy of the request that validation errors carry."""
    if isinstance(error, list):
        return " ".join(filter(None, map(_words, error)))
    if isinstance(error, dict):
        fields = ("error", "detail", "details", "loc", "message", "msg", "metadata", "raw")
        labels = [error.get(name) for name in ("type", "code", "error_code", "param", "status")]
        named = ", ".join(dict.fromkeys(x for x in labels if isinstance(x, str) and x not in ("", "error")))
        return _words([*map(error.get, fields), named and f"({named})"])
    return "" if error is None else str(error)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the service asks for, if it asks."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        try:
            seconds = float(headers.get(name, "")) * unit
        except ValueError:
            continue
        if math.isfinite(seconds) and seconds >= 0:
            return seconds
    try:
        date = parsedate_tz(headers.get("retry-after", ""))  # a date with no zone is in UTC
        return max(0.0, mktime_tz(date) - time.time()) if date else None
    except (ValueError, OverflowError):
        return None


def says_too_long(message: str) -> bool:
    return bool(_OVERFLOW.search(message.lower())) and _CROWDED not in message.lower()
