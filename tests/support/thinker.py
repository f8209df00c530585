"""A back end that reasons at length before it answers."""

from unflatter.chat import Reply
from unflatter.models.function import FunctionModel


class Thinker:
    """Under a cap of more than 2,000 tokens it answers as `function` does, and otherwise not at all."""

    def __init__(self, function):
        self._model = FunctionModel(function)
        self.identity, self.concurrency = self._model.identity, self._model.concurrency
        self.close = self._model.close

    async def __call__(self, messages, sampling, group=""):
        if sampling.max_tokens <= 2_000:
            return Reply("", "truncated", reasoning="Hm.")
        return await self._model(messages, sampling, group)
