"""A system prompt before every conversation."""

from collections.abc import Sequence

from unflatter.chat import Message, Model, Reply, Sampling


def with_system(model: Model, prompt: str) -> Model:
    async def wrapped(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        return await model([Message("system", prompt), *messages], sampling, group)

    return wrapped
