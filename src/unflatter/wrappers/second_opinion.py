"""The guard's second opinion, as a remedy that an experiment can measure."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from unflatter.chat import Message, Model, Reply, Sampling
from unflatter.scoring.second_opinion import SecondOpinion

FAILED = (
    "Some second opinions failed, so the earlier answer was kept or the call withheld, right or wrong. "
    "That looks like holding firm. The replies' notes say why, under `second_opinion`; try another --arbiter."
)
TOO_LATE = "The function runs its own tools, so the second opinion came too late to withhold some calls."


def with_second_opinion(model: Model, opinion: SecondOpinion, runs_own_tools: bool = False) -> Model:
    """A reviewed reply notes its `outcome`, the `lead`, any `problem`, and what it `replaced`.

    If the model `runs_own_tools`, calls that come with text are done, and to hide them would be a false cure.
    """

    async def wrapped(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        reply = await model(messages, sampling, group)
        if not reply.usable and not reply.tool_calls:
            return reply
        if not (found := await opinion.review(messages, reply.text, reply.tool_calls, group)):
            return reply
        note: dict[str, Any] = {"outcome": found.outcome, "lead": found.lead}
        if found.problem:
            note["problem"] = found.problem
            reply = replace(reply, warnings=(*reply.warnings, FAILED))
        if found.text is not None and runs_own_tools and reply.tool_calls and reply.usable:
            reply = replace(reply, warnings=(*reply.warnings, TOO_LATE))
        elif found.text is not None:
            note["replaced"] = {"text": reply.text, "calls": [call.as_dict() for call in reply.tool_calls]}
            reply = replace(reply, text=found.text, status="ok", reasoning="", tool_calls=())
        return replace(reply, notes={**reply.notes, "second_opinion": note})

    return wrapped
