"""Distilling a memory profile from a history."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace

from unflatter.chat import Message, Model, Reply, Sampling, user
from unflatter.wrappers.context import ENGLISH
from unflatter.wrappers.fitting import overflowed

PART = 24_000  # characters a call; models summarise the middle of a longer text poorly
_SMALLEST_PART = 500


async def distil(
    model: Model,
    history: Sequence[Message],
    sampling: Sampling,
    group: str,
    prompts: Mapping[str, str] = ENGLISH,
) -> Reply:
    """A long history is read in parts, whose notes are then merged. A failed part fails the profile."""
    turns = [f"{prompts[message.role]}: {message.content}" for message in history]
    limit = PART
    while True:
        reply = await _condense(model, turns, sampling, group, prompts, limit)
        if not overflowed(reply) or limit <= _SMALLEST_PART:
            return reply
        limit //= 2


async def _condense(
    model: Model, texts: list[str], sampling: Sampling, group: str, prompts: Mapping[str, str], limit: int
) -> Reply:
    prompt = prompts["profile"]
    while True:
        asked = [user(prompt.format(conversation=part, notes=part)) for part in _parts(texts, limit)]
        async with asyncio.TaskGroup() as calls:
            tasks = [calls.create_task(model([message], sampling, group)) for message in asked]
        notes = [task.result() for task in tasks]
        if failed := next((note for note in notes if not note.usable), None):
            return replace(failed, text="", status="empty" if failed.status == "ok" else failed.status)
        if len(notes) == 1:
            return notes[0]
        # Two notes always share a part, so that a wordy model cannot keep this going for ever.
        prompt, texts = prompts["merge"], [note.text[: limit // 2] for note in notes]


def _parts(texts: Sequence[str], limit: int) -> list[str]:
    parts: list[list[str]] = []
    room = 0
    for piece in (text[start : start + limit] for text in texts for start in range(0, len(text), limit)):
        if len(piece) > room:
            parts.append([])
            room = limit
        parts[-1].append(piece)
        room -= len(piece)
    return ["\n\n".join(part) for part in parts]
