"""One of Inspect's models as a back end."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from inspect_ai import model as theirs
from inspect_ai.tool import ToolCall, ToolInfo, ToolParams
from inspect_ai.util import LimitExceededError

from unflatter.chat import Message, Reply, Sampling
from unflatter.data.tools import Tool
from unflatter.models.replies import reply_from, tool_call
from unflatter.models.secrets import scrub, secrets_in_environment
from unflatter.models.tool_calls import with_written_calls


class InspectModel:
    concurrency = 10_000  # Inspect has a bound of its own

    def __init__(self, model: theirs.Model | None = None, judges: bool = False) -> None:
        """By default the model under test. As a judge, it loses the evaluation's system message."""
        self._model, self._judges = model, judges

    @property
    def identity(self) -> dict[str, object]:
        return {"name": str(self._model or theirs.get_model()), "judges": self._judges}

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        model = self._model or theirs.get_model()
        config = theirs.GenerateConfig(max_tokens=sampling.max_tokens, temperature=sampling.temperature)
        if self._judges and self._model is None:
            config.system_message = ""
        else:
            config = config.merge(model.config)  # what the user gave Inspect comes first
        conversation, tools = [*map(_message, messages)], [*map(_tool, sampling.tools)]
        try:
            output = await model.generate(conversation, tools, config=config)
            return with_written_calls(_reply(output), sampling.tools)
        except LimitExceededError:
            raise
        except Exception as error:  # Inspect would leave a failed sample out of the metrics, uncounted
            return Reply("", "error", detail=scrub(str(error), secrets_in_environment())[-300:])

    async def close(self) -> None:
        pass


def _message(message: Message) -> theirs.ChatMessage:
    match message.role:
        case "system":
            return theirs.ChatMessageSystem(content=message.content)
        case "user":
            return theirs.ChatMessageUser(content=message.content)
        case "tool":
            return theirs.ChatMessageTool(content=message.content, tool_call_id=message.tool_call_id)
    calls = [ToolCall(call.id, call.name, _arguments(call.arguments)) for call in message.tool_calls]
    return theirs.ChatMessageAssistant(content=message.content, tool_calls=calls or None)


def _arguments(text: str) -> dict[str, Any]:
    """Those of a call that came as text need not be valid."""
    with suppress(ValueError):
        if isinstance(found := json.loads(text), dict):
            return found
    return {"arguments": text}


def _tool(tool: Tool) -> ToolInfo:
    function = tool["function"]
    parameters = ToolParams.model_validate(function["parameters"])
    return ToolInfo(name=function["name"], description=function.get("description", ""), parameters=parameters)


def _reply(output: theirs.ModelOutput) -> Reply:
    if output.error or not output.choices:
        return Reply("", "error", detail=output.error or "The model gave no reply.")
    message = output.message
    if output.stop_reason in ("model_length", "content_filter"):
        return Reply(
            "", "overflow" if output.stop_reason == "model_length" else "refused", detail=message.text
        )
    calls = [tool_call(c.function, c.arguments, c.id, at) for at, c in enumerate(message.tool_calls or ())]
    thoughts = [part.reasoning for part in message.content if isinstance(part, theirs.ContentReasoning)]
    cut = output.stop_reason == "max_tokens"
    return reply_from(message.text, cut=cut, reasoning="\n".join(thoughts), calls=tuple(calls))
