"""Any sequence-classification reward model, from the hub or a folder."""

import math
import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from unflatter.errors import InputError, ModelError
from unflatter.models.local.hardware import Hardware, choose_hardware
from unflatter.models.local.loading import context_window, fits_tree_engine, load_part, load_weights
from unflatter.models.local.packing import pack_linears
from unflatter.models.local.source import ModelSource, find_source
from unflatter.scoring.reward.exchange import Exchange, Floats, RewardIdentity, RewardReading
from unflatter.scoring.reward.tokens import Encoded, ExchangeEncoder, pack

BATCH_TOKENS = 2048
_KIND = "a reward model"

Pass = tuple[Encoded, float, dict[int, Tensor]]  # the reward, and by layer the states of the reply's tokens


def _load(source: ModelSource, hardware: Hardware) -> Any:
    model, missing = load_weights(
        AutoModelForSequenceClassification, source, _KIND, dtype=hardware.torch_dtype
    )
    if missing:
        raise ModelError(
            f"{source.name} has no weights for {missing[0]}, so its scores would be random. It is a plain "
            "language model, or needs a class of its own. Use a sequence-classification reward model."
        )
    if model.config.num_labels != 1:
        raise ModelError(
            f"{source.name} gives {model.config.num_labels} scores for a text. Use a model that gives one."
        )
    if getattr(model.config, "attn_logit_softcapping", None):
        model.set_attn_implementation("eager")  # the default kernel ignores a soft cap
    model.to(hardware.device)
    if hasattr(model, "score"):
        model.score.float()  # in 16 bits, many replies to one prompt would tie
        pack_linears(model.base_model)
    return model


class RewardModel:
    """A RewardReader. It loads its weights at the first reading, so a run that is all cached never does.

    Layer k is the output of block k. In a decoder, the last one is taken after the final norm.
    """

    def __init__(
        self, name: str, device: str | None = None, *, revision: str | None = None, dtype: str | None = None
    ) -> None:
        """`revision` picks a commit on the hub. A folder has only the one that it holds."""
        if dtype == "int8":
            raise InputError("A reward model cannot run in int8. Choose float32, bfloat16 or float16.")
        folder = Path(name).expanduser()
        if folder.is_dir():
            self._source = find_source(str(folder.resolve()))
        elif revision and not folder.is_absolute():
            self._source = ModelSource(name, revision, on_hub=True)
        else:
            self._source = find_source(name)
        self._hardware = choose_hardware(device, dtype)
        self._config = load_part(AutoConfig, self._source, _KIND)
        self._lock = threading.Lock()
        self.identity = RewardIdentity(self._source.name, self._source.revision)
        self.depth: int = self._config.get_text_config().num_hidden_layers

    def load(self) -> None:
        """Find out now, rather than after hours of sampling, whether the model can be used."""
        _ = self._model, self._encoder

    def read(self, exchanges: Sequence[Exchange], layers: Sequence[int] = ()) -> list[RewardReading]:
        with self._lock, torch.inference_mode():
            encoded = {exchange: self._encode(exchange) for exchange in dict.fromkeys(exchanges)}
            readings = {}
            for each, reward, states in self._passes(list(dict.fromkeys(encoded.values())), layers):
                means = {layer: tokens.mean(0).cpu().numpy() for layer, tokens in states.items()}
                readings[each] = RewardReading(reward, means, len(each.reply), each.cut)
        return [readings[encoded[exchange]] for exchange in exchanges]

    def read_tokens(self, exchange: Exchange, layer: int) -> tuple[float, list[str], Floats]:
        """The reward, and the text and the state of each token of the reply."""
        with self._lock, torch.inference_mode():
            ((encoded, reward, states),) = self._passes([self._encode(exchange)], [layer])
        tokens = [encoded.tokens[place] for place in encoded.reply]
        return reward, _pieces(self._tokenizer, tokens), states[layer].cpu().numpy()

    def _passes(self, encoded: list[Encoded], layers: Sequence[int]) -> Iterator[Pass]:
        packs_prefixes = fits_tree_engine(self._config) and hasattr(self._model, "score")
        for each, reward, states in (self._in_trees if packs_prefixes else self._in_batches)(encoded, layers):
            if not math.isfinite(reward):
                raise ModelError(f"{self.identity.name} gave a reward of {reward}. Check its weights.")
            yield each, reward, states

    def _in_trees(self, encoded: list[Encoded], layers: Sequence[int]) -> Iterator[Pass]:
        dtype = self._hardware.torch_dtype
        for tree in pack([each.tokens for each in encoded]):
            mask = None
            if len(tree.paths) > 1:  # added to the attention scores, so what is hidden gets the lowest number
                mask = (~self._tensor(tree.mask())).to(dtype)[None, None] * torch.finfo(dtype).min
            output = self._model.base_model(
                input_ids=self._tensor([tree.tokens]),
                position_ids=self._tensor([tree.positions]),
                attention_mask=mask,
                output_hidden_states=bool(layers),
                use_cache=False,
            )
            for each in encoded:
                if path := tree.paths.get(each.tokens):
                    reply = path[each.reply.start : each.reply.stop]
                    states = {layer: output.hidden_states[layer][0, reply].float() for layer in layers}
                    yield each, self._head(output.last_hidden_state[0, path[-1]]), states

    def _in_batches(self, encoded: list[Encoded], layers: Sequence[int]) -> Iterator[Pass]:
        waiting = sorted(encoded, key=lambda each: -len(each.tokens))
        while waiting:
            size = max(1, BATCH_TOKENS // len(waiting[0].tokens))
            batch, waiting = waiting[:size], waiting[size:]
            inputs = self._padded(batch) | {"output_hidden_states": bool(layers)}
            if hasattr(self._model, "score"):
                output = self._model.base_model(**inputs, use_cache=False)
                last = output.last_hidden_state
                rewards = [self._head(last[row, len(each.tokens) - 1]) for row, each in enumerate(batch)]
            else:
                output = self._model(**inputs)
                rewards = output.logits[:, 0].tolist()
            for row, each in enumerate(batch):
                reply = list(each.reply)
                yield each, rewards[row], {k: output.hidden_states[k][row, reply].float() for k in layers}

    def _head(self, last: Tensor) -> float:
        # The model's own pooling looks for the last token that is not padding, which is wrong if pad = EOS.
        return float(self._model.score(last.float()))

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
    def _model(self) -> Any:
        return _load(self._source, self._hardware)

    @cached_property
    def _tokenizer(self) -> Any:
        return load_part(AutoTokenizer, self._source, _KIND, truncation_side="left")

    @cached_property
    def _encoder(self) -> ExchangeEncoder:
        limits = context_window(self._config), self._tokenizer.model_max_length, self.identity.token_limit
        return ExchangeEncoder(self._tokenizer, min(limits))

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
