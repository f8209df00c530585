"""What the three APIs share: their outline, the reasons that replies end, and the ways to adapt a request."""

import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from enum import Enum
from typing import Any, Literal, Protocol

from unflatter.chat import Message, Reply, Sampling, ToolCall
from unflatter.models.hosted.faults import Fault
from unflatter.models.replies import reply_from

Json = dict[str, Any]

STREAM_CUT_OFF = "The stream ended before the reply did"


class Adaptation(Enum):
    """What is left out or put another way once a server refuses it. A table of models would go stale.

    Each value is the warning on the replies that it affects.
    """

    NO_TEMPERATURE = "The server refused the temperature, so replies were sampled at its own default."
    NO_SEED = "The server takes no seed, so sampled replies cannot be reproduced."
    OTHER_CAP = "The server refused the length cap under one name, so it was sent under the other."
    NO_SYSTEM = "The model has no system role, so the system prompt was put at the start of the first turn."
    NO_STREAM_COUNTS = "The server counts no tokens in a stream, so a prompt that it cut would go unnoticed."
    RESPONSES = "The server refused chat completions for this model, so the Responses API was used."


class Collector(Protocol):
    """Puts a stream together. A server that will not stream sends one event: the whole reply."""

    text: str  # so far, with any inline reasoning

    def add(self, event: Json) -> None: ...

    def whole(self) -> Json:
        """What the server would have sent without a stream."""
        ...


class Api(Protocol):
    """One form of request and reply."""

    path: str

    def request(
        self, messages: Sequence[Message], sampling: Sampling, adaptations: Set[Adaptation], stream: bool
    ) -> tuple[Json, set[Adaptation]]:
        """The body to send, and the adaptations that changed it."""
        ...

    def read(self, payload: Json) -> Reply: ...

    def collector(self) -> Collector: ...


def with_extra(body: Json, extra_body: Mapping[str, Any]) -> Json:
    """The user's fields go over the request, but their tools join those on offer and replace none."""
    merged = {**body, **extra_body}
    if "tools" in body and "tools" in extra_body:
        offered = set(map(_tool_name, body["tools"]))
        own = [tool for tool in extra_body["tools"] or () if _tool_name(tool) not in offered]
        merged["tools"] = body["tools"] + own
    return merged


def _tool_name(tool: Json) -> object:
    return tool.get("function", tool).get("name")


def token_count(value: object) -> int | None:
    """Servers send null, and worse, where they have no count."""
    return value if type(value) is int and value >= 0 else None


def text_or_blank(value: object) -> str:
    return value if isinstance(value, str) else ""


# One table serves every API, because gateways pass one's reasons on through another.
Ending = Literal["finished", "cut", "refused", "filtered", "overflow", "tool", "broken"]

_REASONS: dict[Ending, str] = {
    "finished": "stop end_turn stop_sequence eos eos_token end complete completed",
    "cut": "length max_tokens max_output_tokens model_length pause_turn compaction max_messages steered "
    "reasoning_deadline_exceeded",
    "refused": "refusal",
    "filtered": "content_filter content_filtered guardrail_intervened safety recitation prohibited_content "
    "blocklist spii",
    "overflow": "model_context_window_exceeded",
    "tool": "tool_calls function_call tool_use",
    "broken": "error abort insufficient_system_resource schema_enforcement_failed server_timeout "
    "failed cancelled queued in_progress",
}
_ENDINGS = {reason: ending for ending, reasons in _REASONS.items() for reason in reasons.split()}


def ending_of(reason: str | None) -> Ending | None:
    """None for a reason that is not known. Simple servers give no reason at all for a finished reply."""
    # Gemini adds a cause, as in "content_filter: PROHIBITED_CONTENT".
    return _ENDINGS.get(reason.partition(":")[0].strip().lower()) if reason else "finished"


def ended_reply(
    reason: str | None, text: str, reasoning: str = "", calls: tuple[ToolCall, ...] = ()
) -> Reply:
    ending = ending_of(reason)
    reply = reply_from(text, cut=ending in ("cut", None), reasoning=reasoning, calls=calls)
    match ending:
        case "finished" | "cut":
            return reply
        case "refused":
            return replace(reply, status="refused", detail="The model refused.")
        case "filtered":
            return Reply("", "refused", detail="The provider's content filter stopped the reply.")
        case "overflow":
            return replace(reply, status="overflow", detail="The context window filled during the reply.")
        case "tool" if calls:
            return reply
        case "tool":  # any text is a preamble to the missing call, not the answer
            return replace(
                reply, text="", status="empty", detail="The server reported a tool call, but sent none."
            )
        case "broken":
            raise Fault("broken", f"The server broke off its reply ({reason})")
        case None:
            unknown = (
                f"The server ended replies for an unknown reason, {reason!r:.40}, so they count as truncated."
            )
            return replace(reply, detail=unknown, warnings=(unknown,))


# A value out of range is the user's to correct, so only these words count as refusing a field.
_REFUSAL = re.compile(
    r"unsupported|not support|n't support|unknown|unrecogni[sz]ed|unexpected|extra|not permitted|not allowed"
    r"|not accepted|not enabled|deprecated|\bonly\b|instead"
)
_FIELDS = {
    Adaptation.OTHER_CAP: re.compile(r"\bmax_(completion_)?tokens\b"),
    Adaptation.NO_TEMPERATURE: re.compile(r"\btemperature\b"),
    Adaptation.NO_SEED: re.compile(r"\bseed\b"),
    Adaptation.NO_STREAM_COUNTS: re.compile(r"\bstream_options\b"),
    Adaptation.NO_SYSTEM: re.compile(  # not the bare word, which a passing "unexpected system error" has too
        r"\bsystem[ _](role|message|prompt|instruction)|\brole\b.{0,40}\bsystem\b|['\"`]system['\"`]"
        r"|developer instruction|user and assistant roles"
    ),
}
_NOT_FOR_CHAT = re.compile(
    r"/responses\b|responses (api|endpoint)|not a chat model|unsupported_api_for_model"
    r"|chatcompletion operation does not work|requested operation is unsupported"
)
_TOOLS = re.compile(r"\btools\b|\btool[_ -](choice|use|call)|function[_ ]call")


def asked_for(fault: Fault) -> set[Adaptation]:
    """The adaptations that the server's complaint calls for."""
    said = fault.message.lower()
    asked = set()
    if fault.kind in ("rejected", "missing", "model") and _NOT_FOR_CHAT.search(said):
        asked.add(Adaptation.RESPONSES)
    # Chat templates fail inside the server, so their complaints can come as a 500.
    if fault.kind not in ("rejected", "broken"):
        return asked
    if "roles must alternate" in said:
        return {Adaptation.NO_SYSTEM}
    if _REFUSAL.search(said):
        asked |= {adaptation for adaptation, field in _FIELDS.items() if field.search(said)}
    if is_output_limit(fault) and _numbers(said):  # its size is wrong, not its name
        asked.discard(Adaptation.OTHER_CAP)
    return asked


def refuses_tools(fault: Fault) -> bool:
    said = fault.message.lower()
    if fault.kind not in ("rejected", "broken", "missing") or not _TOOLS.search(said):
        return False
    if fault.kind == "rejected" and _REFUSAL.search(said):
        return True
    return bool(re.search(r"requires --|no endpoints|not support|unsupported", said))


SMALLEST_CAP = 200  # tokens; a prompt that leaves less room for a reply is an overflow

_CAP = re.compile(r"max_?(completion_|output_?|new_)?tokens")
_TOO_LARGE = re.compile(
    r"too (large|big|high)|at most|maximum|range|exceed|not be greater|less than|limit|<=|> ?\d"
)
_WINDOW = re.compile(r"(?:context length (?:is|of)|must be <=) (\d+)")
_PROMPT = re.compile(
    r"(?<!at least )\b(\d+) (?:in the messages|input tokens|of text input|`inputs` tokens"
    r"|tokens from the input)"
)


def is_output_limit(fault: Fault) -> bool:
    """Whether the server refuses a cap this large for any prompt."""
    said = fault.message.lower()
    named = _CAP.search(said) and _TOO_LARGE.search(said)
    return fault.kind == "rejected" and bool(named) and "input" not in said


def smaller_cap(fault: Fault, cap: int) -> int | None:
    """The length cap to try next, if the server found this one too large and a smaller one may do."""
    said = fault.message.lower()
    if cap <= SMALLEST_CAP:
        return None
    halved = max(cap // 2, SMALLEST_CAP)
    if is_output_limit(fault):
        return max((number for number in _numbers(said) if 512 <= number < cap), default=halved)
    # The prompt and the cap together are more than the context window, or than a minute's allowance.
    counts_the_cap = _CAP.search(said) or re.search(rf"\b{cap}\b|requested|completion|output", said)
    too_large = fault.kind == "overflow" or (fault.kind == "rejected" and _TOO_LARGE.search(said))
    if not (too_large and counts_the_cap):
        return None
    window, prompt = _WINDOW.search(said), _PROMPT.search(said)
    if window and prompt and (room := int(window[1]) - int(prompt[1])) < cap:
        return room if room >= SMALLEST_CAP else None
    return halved


def _numbers(said: str) -> list[int]:
    """Those that could be counts of tokens. The part before the first colon holds the HTTP status."""
    return [int(number) for number in re.findall(r"\b\d{3,9}\b", said.partition(":")[2])]
