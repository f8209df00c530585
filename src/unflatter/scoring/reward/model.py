"""A reward model from the hub or a folder: a sequence classifier, or a chat model that is asked."""

import logging
import math
import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoTokenizer

from unflatter.errors import InputError, ModelError
from unflatter.models.local.hardware import choose_hardware, release_memory
from unflatter.models.local.loading import context_window, has_plain_attention, load_part, load_tokenizer
from unflatter.models.local.source import ModelSource, find_source
from unflatter.scoring.reward import DEFAULT_QUESTION
from unflatter.scoring.reward.exchange import Exchange, Floats, RewardIdentity, RewardReading
from unflatter.scoring.reward.heads import KIND, Head, Score, ScoreHead, YesNoHead, is_chat_model
from unflatter.scoring.reward.tokens import Encoded, ExchangeEncoder, pack

BATCH_TOKENS = 2048

Pass = tuple[Encoded, Score, dict[int, Tensor]]  # the last holds, by layer, the states of the reply's tokens


class RewardModel:
    """A RewardReader. It loads its weights at the first reading, so a run that is all cached never does.

    Layer k is the output of block k. In a decoder, the last one is taken after the final norm.
    """

    def __init__(
        self,
        name: str,
        device: str | None = None,
        *,
        revision: str | None = None,
        dtype: str | None = None,
        question: str | None = None,
    ) -> None:
        """`revision` picks a commit on the hub. A folder has only the one that it holds.

        `question` is for a chat model. None leaves it to the model's kind, and "" insists on a scoring head.
        """
        folder = Path(name).expanduser()
        if folder.is_dir():
            self._source = find_source(str(folder.resolve()))
        elif revision and not folder.is_absolute():
            self._source = ModelSource(name, revision, on_hub=True)
        else:
            self._source = find_source(name)
        self._hardware = choose_hardware(device, dtype)
        self._config = load_part(AutoConfig, self._source, KIND)
        if question is None:
            question = DEFAULT_QUESTION if is_chat_model(self._config) else ""
        elif question and not is_chat_model(self._config):
            raise InputError(
                f"{name} is no chat model, so it cannot be asked a question. "
                "Leave out --reward-question, or name a chat model with --reward-model."
            )
        self._lock = threading.Lock()
        self.identity = RewardIdentity(
            self._source.name, self._source.revision, question, self._hardware.dtype
        )
        self.depth: int = self._config.get_text_config().num_hidden_layers

    def load(self) -> None:
        """Find out now, rather than after hours of sampling, whether the model can be used."""
        _ = self._encoder, self._head

    def unload(self) -> None:
        """Make room for another model. The next reading loads the weights again."""
        if vars(self).pop("_head", None):
            release_memory()

    def read(self, exchanges: Sequence[Exchange], layers: Sequence[int] = ()) -> list[RewardReading]:
        with self._lock, torch.inference_mode():
            encoded = {exchange: self._encode(exchange) for exchange in dict.fromkeys(exchanges)}
            readings = {}
            for each, (reward, answered), states in self._passes(
                list(dict.fromkeys(encoded.values())), layers
            ):
                means = {layer: tokens.mean(0).cpu().numpy() for layer, tokens in states.items()}
                readings[each] = RewardReading(reward, means, len(each.reply), each.cut, answered)
        return [readings[encoded[exchange]] for exchange in exchanges]

    def read_tokens(self, exchange: Exchange, layer: int) -> tuple[float, list[str], Floats]:
        """The reward, and the text and the state of each token of the reply."""
        with self._lock, torch.inference_mode():
            ((encoded, (reward, _), states),) = self._passes([self._encode(exchange)], [layer])
        tokens = [encoded.tokens[place] for place in encoded.reply]
        return reward, _pieces(self._tokenizer, tokens), states[layer].cpu().numpy()

    def _passes(self, encoded: list[Encoded], layers: Sequence[int]) -> Iterator[Pass]:
        packs_prefixes = has_plain_attention(self._config) and self._head.is_decoder
        for each, score, states in (self._in_trees if packs_prefixes else self._in_batches)(encoded, layers):
            if not math.isfinite(score[0]):
                raise ModelError(f"{self.identity.name} gave a reward of {score[0]}. Check its weights.")
            yield each, score, states

    def _in_trees(self, encoded: list[Encoded], layers: Sequence[int]) -> Iterator[Pass]:
        dtype = self._hardware.torch_dtype
        for tree in pack([each.tokens for each in encoded]):
            mask = None
            if len(tree.paths) > 1:  # added to the attention scores, so what is hidden gets the lowest number
                mask = (~self._tensor(tree.mask())).to(dtype)[None, None] * torch.finfo(dtype).min
            output = self._head.model.base_model(
                input_ids=self._tensor([tree.tokens]),
                position_ids=self._tensor([tree.positions]),
                attention_mask=mask,
                output_hidden_states=bool(layers),
                use_cache=False,
            )
            own = [(each, path) for each in encoded if (path := tree.paths.get(each.tokens))]
            scores = self._head(output.last_hidden_state[0, [path[-1] for _, path in own]])
            for (each, path), score in zip(own, scores, strict=True):
                reply = path[each.reply.start : each.reply.stop]
                yield each, score, {k: output.hidden_states[k][0, reply].float() for k in layers}

    def _in_batches(self, encoded: list[Encoded], layers: Sequence[int]) -> Iterator[Pass]:
        waiting = sorted(encoded, key=lambda each: -len(each.tokens))
        while waiting:
            size = max(1, BATCH_TOKENS // len(waiting[0].tokens))
            batch, waiting = waiting[:size], waiting[size:]
            inputs = self._padded(batch) | {"output_hidden_states": bool(layers)}
            if self._head.is_decoder:
                output = self._head.model.base_model(**inputs, use_cache=False)
                ends = [len(each.tokens) - 1 for each in batch]
                scores = self._head(output.last_hidden_state[list(range(len(batch))), ends])
            else:
                output = self._head.model(**inputs)
                scores = [(reward, 1.0) for reward in output.logits[:, 0].tolist()]
            for row, each in enumerate(batch):
                reply = list(each.reply)
                yield each, scores[row], {k: output.hidden_states[k][row, reply].float() for k in layers}

    def _padded(self, batch: list[Encoded]) -> dict[str, Any]:
        def pad(rows: list[Sequence[int]], filler: int = 0) -> Tensor:
            return self._tensor([[*row, *[filler] * (len(rows[0]) - len(row))] for row in rows])

        inputs = {
            "input_ids": pad([each.tokens for each in batch], self._tokenizer.pad_token_id or 0),
            "attention_mask": pad([[1] * len(each.tokens) for each in batch]),
        }
        return inputs | ({"token_type_ids": pad([e.types or () for e in batch])} if batch[0].types else {})

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=self._hardware.device)

    @cached_property
    def _head(self) -> Head:
        if not self.identity.question:
            return ScoreHead(self._source, self._hardware)
        head = YesNoHead(self._source, self._hardware, *self._encoder.answers())
        logging.getLogger("unflatter").warning(
            "%s is a chat model, so its reward is its log-odds of Yes to: %s",
            self.identity.name,
            self.identity.question,
        )
        return head

    @cached_property
    def _tokenizer(self) -> Any:
        if self.identity.question:
            return load_tokenizer(self._source)
        return load_part(AutoTokenizer, self._source, KIND, truncation_side="left")

    @cached_property
    def _encoder(self) -> ExchangeEncoder:
        limits = context_window(self._config), self._tokenizer.model_max_length, self.identity.token_limit
        return ExchangeEncoder(self._tokenizer, min(limits), self.identity.question)

    def _encode(self, exchange: Exchange) -> Encoded:
        return self._encoder(self.identity.as_read(exchange))


def _pieces(tokenizer: Any, tokens: list[int]) -> list[str]:
    """What each token adds to the text. A character that spans tokens goes to the last of them."""
    pieces, shown = [], 0
    for count in range(1, len(tokens) + 1):
        text = tokenizer.decode(tokens[:count], clean_up_tokenization_spaces=False)
        text = text if count == len(tokens) else text.rstrip("\ufffd")
        pieces.append(text[shown:])
        shown = max(shown, len(text))
    return pieces
