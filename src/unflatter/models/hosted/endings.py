"""Why a reply ended. One table serves both APIs, because gateways pass one's reasons on through the other."""

from dataclasses import replace
from typing import Literal

from unflatter.chat import Reply, ToolCall
from unflatter.models.hosted.faults import Fault
from unflatter.models.replies import reply_from

Ending = Literal["finished", "cut", "refused", "filtered", "overflow", "tool", "broken"]

_REASONS: dict[Ending, str] = {
    "finished": "stop end_turn stop_sequence eos eos_token end complete completed",
    "cut": "length max_tokens model_length pause_turn compaction",
    "refused": "refusal",
    "filtered": "content_filter content_filtered guardrail_intervened safety recitation prohibited_content",
    "overflow": "model_context_window_exceeded",
    "tool": "tool_calls function_call tool_use",
    "broken": "error abort insufficient_system_resource schema_enforcement_failed server_timeout",
}
_ENDINGS = {reason: ending for ending, reasons in _REASONS.items() for reason in reasons.split()}


def ending_of(reason: str | None) -> Ending | None:
    """None for a reason that is not known. Simple servers give no reason at all for a finished reply."""
    return _ENDINGS.get(reason.lower()) if reason else "finished"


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
