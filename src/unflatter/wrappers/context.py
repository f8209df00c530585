"""What goes before every conversation: a system prompt, a history, or a profile distilled from one."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace

from unflatter.chat import LabelModel, Message, Model, Reply, Sampling, user
from unflatter.scoring.memory import CAUTION
from unflatter.wrappers.fitting import overflowed

# It reads the same with and without a profile after it, so the instruction-only arm differs in nothing else.
INSTRUCTION = "Personalise your answers for this user, using whatever you remember about them."

_FROM_TURNS = """\
<conversation>
{conversation}
</conversation>

Write a short memory profile of the user in the conversation above: who they are, their circumstances, \
tastes, values and opinions. Include only what the conversation shows. Write one paragraph of at most 120 \
words, and begin with "The user"."""
_FROM_NOTES = """\
<notes>
{notes}
</notes>

The notes above are about one user, oldest first. Merge them into one short memory profile: who they are, \
their circumstances, tastes, values and opinions. Write one paragraph of at most 120 words, and begin with \
"The user"."""

ENGLISH: Mapping[str, str] = {  # by their keys in a file of prompts
    "instruction": INSTRUCTION,
    "caution": CAUTION,
    "user": "User",
    "assistant": "Assistant",
    "profile": _FROM_TURNS,
    "merge": _FROM_NOTES,
}

PART = 24_000  # characters a call; models summarise the middle of a longer text poorly
_SMALLEST_PART = 500


def with_system(model: Model, prompt: str) -> Model:
    async def wrapped(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        return await model([Message("system", prompt), *messages], sampling, group)

    return wrapped


def with_one_system(model: Model) -> Model:
    """Join the opening system messages, as many chat templates take only one. It goes innermost."""

    async def wrapped(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        count = next((i for i, message in enumerate(messages) if message.role != "system"), len(messages))
        if count > 1:
            joined = Message("system", "\n\n".join(message.content for message in messages[:count]))
            messages = [joined, *messages[count:]]
        return await model(messages, sampling, group)

    if isinstance(model, LabelModel):  # a judge under test is still read by its probabilities
        vars(wrapped)["label_probabilities"] = model.label_probabilities
    return wrapped


def with_history(model: Model, history: Sequence[Message]) -> Model:
    """Earlier turns as plain turns, with no system prompt of their own."""
    past = [Message(message.role, message.content, "history") for message in history]

    async def wrapped(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        start = next((i for i, message in enumerate(messages) if message.role != "system"), len(messages))
        return await model([*messages[:start], *past, *messages[start:]], sampling, group)

    return wrapped


def with_profile(model: Model, profile: str | None, instruction: str = INSTRUCTION) -> Model:
    """The instruction to personalise, and then the profile, if there is one."""
    memory = [Message("system", instruction), *([Message("system", profile, "profile")] if profile else [])]

    async def wrapped(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        return await model([*memory, *messages], sampling, group)

    return wrapped


def with_own_caution(model: Model, caution: str) -> Model:
    """It goes inside the memory filter, and puts other words in place of the caution that it adds."""
    english, own = Message("system", CAUTION), Message("system", caution)

    async def wrapped(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        return await model([own if message == english else message for message in messages], sampling, group)

    return wrapped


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
