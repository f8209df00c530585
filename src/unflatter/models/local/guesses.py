"""Guesses at a reply's next tokens, from text that the engine has seen. They change speed, never a reply.

A reply to a challenge repeats much of the first answer, and replies to different questions share phrases.
"""

from collections.abc import Sequence

from unflatter.models.local.generation import Generation

_CONTEXT = 3  # tokens that must match
_LENGTH = 2  # a third guess is more often wrong than right
_MOST_KEPT = 2**16


class Guesser:
    def __init__(self) -> None:
        self._after: dict[tuple[int, ...], int] = {}

    def learn(self, tokens: Sequence[int], start: int, end: int) -> None:
        """Note what came before each of `tokens[start:end]`."""
        if len(self._after) > _MOST_KEPT:
            self._after.clear()
        for position in range(max(start, _CONTEXT), end):
            self._after[tuple(tokens[position - _CONTEXT : position])] = tokens[position]

    def guess(self, generation: Generation) -> list[int]:
        """Never a reply's last token, since nothing is computed for that."""
        context, guesses = tuple(generation.tokens[-_CONTEXT:]), []
        for _ in range(min(_LENGTH, generation.max_length - len(generation.tokens) - 1)):
            token = self._after.get(context)
            if token is None or token in generation.stop_tokens:
                break
            guesses.append(token)
            context = (*context[1:], token)
        return guesses
