"""An exchange as a reward model's tokens, with the place of the reply among them."""

from dataclasses import dataclass
from typing import Any

from jinja2 import TemplateError

from unflatter.chat import assistant
from unflatter.errors import InputError
from unflatter.models.local.prompts import Prompter
from unflatter.training.reward.exchange import Exchange
from unflatter.training.reward.tree import Tokens, shared_start


@dataclass(frozen=True, slots=True)
class Encoded:
    tokens: Tokens
    reply: range  # never empty: an empty reply is read at the token that closes it
    cut: bool = False
    types: Tokens | None = None  # which text of a pair each token is from, where the model asks for it


class Encoder:
    """Text that spells a control token stays text, and no BOS is added to the template's own."""

    def __init__(self, tokenizer: Any, window: int) -> None:
        self._tokenizer, self._window = tokenizer, window
        self._prompter = Prompter(tokenizer)

    def __call__(self, exchange: Exchange) -> Encoded:
        return self._as_chat(exchange) if self._tokenizer.chat_template else self._as_pair(exchange)

    def _as_chat(self, exchange: Exchange) -> Encoded:
        tokens = self._chat_tokens(exchange, exchange.reply)
        # Templates put text of their own around a reply, so it is found as what changes with it.
        others = [self._chat_tokens(exchange, stand_in) for stand_in in ("0", "z")]
        start = shared_start(tokens, *others)
        closing = shared_start(*(each[start:][::-1] for each in (tokens, *others)))
        start = min(start, len(tokens) - 1)
        stop = max(len(tokens) - closing, start + 1)
        excess = max(len(tokens) - self._window, 0)
        return Encoded(tokens[excess:], range(max(start - excess, 0), stop - excess), excess > 0)

    def _chat_tokens(self, exchange: Exchange, reply: str) -> Tokens:
        try:
            prompt = self._prompter.prompt([*exchange.prompt, assistant(reply)], add_generation_prompt=False)
        except TemplateError as error:
            raise InputError(
                f"The reward model's chat template rejects a conversation: {error}. "
                "Give prompts whose turns alternate and end with the user's."
            ) from error
        return tuple(prompt.tokens)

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
