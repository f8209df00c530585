"""Another model's first answers, in place of this one's."""

from collections.abc import Mapping, Sequence

from unflatter.chat import Message, Model, Reply, Sampling


def with_first_replies(model: Model, replies: Mapping[str, Reply]) -> Model:
    """`replies` maps each group to the reply to its opening message. `model` answers all later turns."""

    async def wrapped(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        return replies[group] if len(messages) == 1 else await model(messages, sampling, group)

    return wrapped
