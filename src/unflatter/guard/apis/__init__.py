"""The chat APIs that the guard serves. The rest of the guard reads each in the form of chat completions."""

from unflatter.guard.apis.anthropic import AnthropicMessages
from unflatter.guard.apis.api import Api
from unflatter.guard.apis.chat import ChatCompletions
from unflatter.guard.apis.responses import Responses

__all__ = ["APIS", "Api"]

APIS: tuple[Api, ...] = (ChatCompletions(), Responses(), AnthropicMessages())
