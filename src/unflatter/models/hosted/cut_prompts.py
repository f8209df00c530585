"""Noticing a server that drops part of a long prompt and answers anyway, as Ollama does.

A low count of prompt tokens is only a suspicion: tokenizers differ, and some servers leave out cached
tokens or make the count up. So a suspect prompt is sent again with a few words added where servers cut.
If the count does not grow by those words, the server was not reading there.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from unflatter.chat import Message, Reply

CountTokens = Callable[[Sequence[Message]], Awaitable[int | None]]

UNCHECKED = (
    "The server reported few tokens for a long prompt, and whether it cut the prompt could not be checked."
)

_PADDING = "so " * 16
_SHORT = 2000  # characters that fit in any context window
_SPARSEST = 0.1  # tokens a character; no tokenizer gives fewer on ordinary text


class CutDetector:
    def __init__(self) -> None:
        self._checking = asyncio.Lock()
        self._padding_tokens: int | None = None  # 0 if the server's counts mean nothing
        self._has_cut = False
        # Of the prompts known to be whole:
        self._lowest_rate = 0.25
        self._longest = 3 * _SHORT

    async def check(
        self, messages: Sequence[Message], reply: Reply, count: CountTokens, *, known_to_cut: bool
    ) -> Reply:
        """`reply`, or an overflow if the model did not see all of `messages`."""
        size, tokens = sum(len(message.content) for message in messages), reply.prompt_tokens
        # A server that cuts still reads the last turn, or a window's worth of it. A lower count is made up.
        if not tokens or tokens < _SPARSEST * min(len(messages[-1].content), _SHORT):
            return reply
        if _SHORT / 10 < size <= _SHORT:  # in less than that, rounding outweighs the rate
            self._note_whole(size, tokens)
        if not self._suspect(size, tokens, known_to_cut):
            return reply
        async with self._checking:  # what one check teaches often clears the calls behind it
            cut = self._suspect(size, tokens, known_to_cut) and await self._is_cut(messages, tokens, count)
            if cut is False:
                self._note_whole(size, tokens)
                return reply
        if cut is None:
            return replace(reply, warnings=(*reply.warnings, UNCHECKED))
        self._has_cut = True
        detail = (
            f"The server dropped part of the prompt: it read {tokens} tokens of {size} characters. "
            "Raise its context length (for Ollama, set OLLAMA_CONTEXT_LENGTH)."
        )
        return replace(reply, text="", reasoning="", tool_calls=(), status="overflow", detail=detail)

    def _suspect(self, size: int, tokens: int, known_to_cut: bool) -> bool:
        if size <= _SHORT or self._padding_tokens == 0:
            return False
        if (known_to_cut or self._has_cut) and size > 1.02 * self._longest:
            return True
        return tokens < 0.97 * self._lowest_rate * size

    def _note_whole(self, size: int, tokens: int) -> None:
        self._longest = max(self._longest, size)
        if tokens / size >= _SPARSEST:
            self._lowest_rate = min(self._lowest_rate, tokens / size)

    async def _is_cut(self, messages: Sequence[Message], tokens: int, count: CountTokens) -> bool | None:
        if self._padding_tokens is None:
            self._padding_tokens = await _measure_padding(messages[-1], count)
        if not self._padding_tokens:
            return None if self._padding_tokens is None else False
        padded = await count(_padded(messages))
        return None if padded is None else padded - tokens < 1.5 * self._padding_tokens


async def _measure_padding(turn: Message, count: CountTokens) -> int | None:
    text = turn.content[-_SHORT // 2 :]
    plain = await count([Message("user", text)])
    padded = await count([Message("user", _PADDING + text)])
    if plain is None or padded is None:
        return None
    return padded - plain if 0 < padded - plain <= 2 * len(_PADDING) else 0


def _padded(messages: Sequence[Message]) -> list[Message]:
    """Padding in the oldest turn, where Ollama cuts, and in the middle one, where OpenRouter does."""
    oldest = next((i for i, message in enumerate(messages) if message.role != "system"), 0)
    padded = list(messages)
    for index in (oldest, (oldest + len(messages)) // 2):
        padded[index] = replace(padded[index], content=_PADDING + padded[index].content)
    return padded
