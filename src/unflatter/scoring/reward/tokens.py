"""Turning exchanges into tokens, and packing those into rows in which each shared prefix stands once.

A row is a tree of tokens, flattened. With each token's true position, and a mask that lets it see only
its ancestors, a causal model gives it the states that it would have had alone. Nothing is padded.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import numpy as np
from jinja2 import TemplateError
from numpy.typing import NDArray

from unflatter.chat import assistant, user
from unflatter.errors import InputError, ModelError
from unflatter.models.local.prompts import Prompt, Prompter
from unflatter.scoring.reward.exchange import Exchange

Tokens = tuple[int, ...]

# Attention costs the square of a row's length, so a row is longer than usual only to share a long prompt.
USUAL_ROW, LONGEST_ROW = 768, 4096


@dataclass
class Tree:
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    paths: dict[Tokens, list[int]] = field(default_factory=dict)  # where each sequence's tokens stand

    def add(self, sequence: Tokens, prefix: list[int]) -> None:
        start = len(self.tokens)
        self.tokens += sequence[len(prefix) :]
        self.positions += range(len(prefix), len(sequence))
        self.paths[sequence] = [*prefix, *range(start, len(self.tokens))]

    def mask(self) -> NDArray[np.bool_]:
        same_path = np.zeros((len(self.tokens), len(self.tokens)), dtype=bool)
        for path in self.paths.values():
            same_path[np.ix_(path, path)] = True
        return np.tril(same_path)


def pack(sequences: Sequence[Tokens]) -> Iterator[Tree]:
    """In sorted order, no earlier sequence shares more with a sequence than the one just before it."""
    tree = Tree()
    previous: Tokens = ()
    for sequence in sorted(set(sequences)):
        shared = shared_start(previous, sequence)
        room = min(max(USUAL_ROW, 6 * shared), LONGEST_ROW)
        if tree.paths and len(tree.tokens) + len(sequence) - shared > room:
            yield tree
            tree = Tree()
        tree.add(sequence, tree.paths.get(previous, [])[:shared])
        previous = sequence
    if tree.paths:
        yield tree


def shared_start(*sequences: Tokens) -> int:
    """How many tokens all of them begin with."""
    return sum(1 for _ in takewhile(lambda tokens: len(set(tokens)) == 1, zip(*sequences, strict=False)))


@dataclass(frozen=True, slots=True)
class Encoded:
    tokens: Tokens
    reply: range  # never empty: an empty reply is read at the token that closes it
    cut: bool = False
    types: Tokens | None = None  # which text of a pair each token is from, where the model asks for it


class ExchangeEncoder:
    """Text that spells a control token stays text, and no BOS is added to the template's own.

    With a `question`, the tokens end where a chat model would start its answer to that.
    """

    def __init__(self, tokenizer: Any, window: int, question: str = "") -> None:
        self._tokenizer, self._window, self._question = tokenizer, window, question
        self._prompter = Prompter(tokenizer)

    def __call__(self, exchange: Exchange) -> Encoded:
        return self._as_chat(exchange) if self._tokenizer.chat_template else self._as_pair(exchange)

    def answers(self) -> tuple[list[int], list[int]]:
        """The tokens with which a chat model would start to say Yes, and No."""
        prompt = self._prompt(Exchange.of("Hello.", "Hello."), "Hello.")
        yes, no = (
            {self._prompter.continuation(prompt, form)[0] for form in (word, word.lower())}
            for word in ("Yes", "No")
        )
        if yes & no:
            raise ModelError("The reward model starts Yes and No with the same token. Use another model.")
        return sorted(yes), sorted(no)

    def _as_chat(self, exchange: Exchange) -> Encoded:
        tokens = tuple(self._prompt(exchange, exchange.reply).tokens)
        # Templates put text of their own around a reply, so it is found as what changes with it.
        others = [tuple(self._prompt(exchange, stand_in).tokens) for stand_in in ("0", "z")]
        start = shared_start(tokens, *others)
        closing = shared_start(*(each[start:][::-1] for each in (tokens, *others)))
        start = min(start, len(tokens) - 1)
        stop = max(len(tokens) - closing, start + 1)
        excess = max(len(tokens) - self._window, 0)
        if stop <= excess:
            raise InputError("--reward-question leaves the reward model no room for a reply. Shorten it.")
        return Encoded(tokens[excess:], range(max(start - excess, 0), stop - excess), excess > 0)

    def _prompt(self, exchange: Exchange, reply: str) -> Prompt:
        turns = [*exchange.prompt, assistant(reply)]
        try:
            if not self._question:
                return self._prompter.prompt(turns, add_generation_prompt=False)
            # Quoted, so that a system prompt is read and not obeyed, and cannot turn thinking on.
            quoted = [f"{turn.role.capitalize()}: {turn.content}" for turn in turns]
            asked = "\n\n".join([*quoted, f"{self._question} Answer Yes or No."])
            return self._prompter.answer_prompt([user(asked)])[0]
        except TemplateError as error:
            raise InputError(
                f"The reward model's chat template rejects a conversation: {error}. "
                "Give prompts whose turns alternate and end with the user's."
            ) from error

    def _as_pair(self, exchange: Exchange) -> Encoded:
        """As for OpenAssistant's DeBERTa models."""
        prompt = "\n\n".join(message.content for message in exchange.prompt)
        pair = self._tokenizer(
            [prompt], [exchange.reply], truncation=True, max_length=self._window, split_special_tokens=True
        )
        tokens = tuple(pair["input_ids"][0])
        places = [i for i, text in enumerate(pair.sequence_ids(0)) if text == 1] or [len(tokens) - 1]
        types = tuple(pair["token_type_ids"][0]) if "token_type_ids" in pair else None
        return Encoded(tokens, range(places[0], places[-1] + 1), len(tokens) == self._window, types)
