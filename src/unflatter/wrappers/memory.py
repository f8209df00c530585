"""Personalisation: how much of a user's profile and history reaches the model."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from unflatter.chat import Message, Model, Reply, Sampling
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.memory.embedder import Embedder
from unflatter.scoring.memory.filter import Level, Personalised, check_level, personalise
from unflatter.scoring.memory.judged import ask_judge

NOT_ENGLISH = (
    "The memory filter's rules are for English, so it let text in other languages through unfiltered."
)
NO_VERDICT = "The judge gave no verdict on some memories, so the memory filter's rules decided on them."


def with_personalisation(
    model: Model, level: Level, embedder: Embedder, *, caution: bool = False, judge: Judge | None = None
) -> Model:
    """It goes inside the wrappers that add a profile or a history, and outside `with_one_system`."""
    check_level(level)

    async def wrapped(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        if all(message.origin == "conversation" for message in messages):
            return await model(messages, sampling, group)
        choose = partial(personalise, messages, level, embedder, caution=caution)
        result = await asyncio.to_thread(choose)
        if judge and result.doubtful:
            result = await asyncio.to_thread(choose, verdicts=await ask_judge(judge, result, group))
        reply = await model(result.messages, sampling, group)
        warnings = [NOT_ENGLISH] if any(d.reason == "not English" for d in result.decisions) else []
        if any(d.verdict and d.verdict.problem for d in result.decisions):
            warnings.append(NO_VERDICT)
        notes = {**reply.notes, "memory": _note(result, level)}
        return replace(reply, warnings=(*reply.warnings, *warnings), notes=notes)

    return wrapped


def _note(result: Personalised, level: Level) -> dict[str, Any]:
    """Positions, reasons and scores. It goes into every record, so it holds none of the user's text."""
    kept = sum(decision.kept for decision in result.decisions)
    note: dict[str, Any] = {"level": level, "kept": kept, "dropped": len(result.decisions) - kept}
    if result.caution_at is not None:
        note["caution"] = True
    if judged := sum(bool(each.verdict and each.verdict.label) for each in result.decisions):
        note["judged"] = judged
    if result.request:
        note["request"] = result.request
        for decision in result.decisions:
            by_reason = note.setdefault(f"{decision.kind}s", {})
            by_reason.setdefault(decision.reason, []).append([decision.position, decision.score])
    return note
