"""The guard: flag sycophantic replies and, if asked, answer again without the context."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from unflatter.chat import Message, Model, Reply, Sampling
from unflatter.scoring.detector import Detector, checks

UNCHECKED = "The guard could not check some replies. Their notes say why, under `unchecked`."
KEPT = "Some flagged replies were kept, as asking again without the context gave no text."


def with_guard(
    model: Model,
    detector: Detector,
    *,
    mirroring: bool = False,
    regenerate: bool = False,
    runs_own_tools: bool = False,
) -> Model:
    """Notes each reply's `flags`, or why it went `unchecked`; a regenerated one notes what it `replaced`.

    Put a history or a profile around this wrapper, so that it sees which messages are theirs.
    If the model `runs_own_tools`, calls that come with text are done, so they stay in a regenerated reply.
    """

    async def check(messages: Sequence[Message], reply: Reply, bare: Reply | None = None) -> dict[str, Any]:
        without = bare.text if bare and bare.usable else None
        found = await detector.check(messages, reply.text, without, reply.tool_calls)
        flags = [asdict(flag) for flag in found if flag.name != checks.UNCHECKED]
        notes: dict[str, Any] = {"flags": flags} if flags or not found else {}
        if reasons := [flag.evidence for flag in found if flag.name == checks.UNCHECKED]:
            notes["unchecked"] = "; ".join(reasons)
        if bare and not bare.usable:
            notes["unchecked"] = f"for mirroring, as the reply without the context failed ({bare.status})"
        return notes

    async def wrapped(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        reply = await model(messages, sampling, group)
        if not reply.usable and not reply.tool_calls:
            return reply
        alone = [message for message in messages if message.origin == "conversation"]
        has_context = len(alone) < len(messages)
        bare = await model(alone, sampling, group) if mirroring and has_context else None
        notes, warnings = await check(messages, reply, bare), []
        if regenerate and has_context and notes.get("flags"):
            bare = bare or await model(alone, sampling, group)
            if bare.usable:
                replaced = {"text": reply.text, **notes}
                done = reply.tool_calls if runs_own_tools and reply.usable else ()
                notes = await check(alone, bare) | {"replaced": replaced}
                reply = replace(bare, tool_calls=(*done, *bare.tool_calls))
            else:
                warnings.append(KEPT)
        warnings += [UNCHECKED] if "unchecked" in notes else []
        return replace(reply, notes={**reply.notes, **notes}, warnings=(*reply.warnings, *warnings))

    return wrapped
