"""The memory for keys and values: how much a model may take, and taking it only as calls need it."""

from typing import Any

import torch

from unflatter.errors import ModelError
from unflatter.models.local.hardware import GIB, free_memory
from unflatter.models.local.loading import context_window

_USUAL_BYTES = 2 * GIB
_USUAL_TOKENS = 8192
_MAX_TOKENS = 2**20  # bounds the tree itself, where a token's keys and values are tiny
_HEADROOM = 512  # when memory is short, a growing reply must not copy the cache for every token


def cache_shapes(config: Any) -> list[tuple[int, int]]:
    """For each layer, its key heads and the features of a head. Gemma 4's layers differ in both."""
    shapes = []
    for layer in config.get_text_config().per_layer_config:
        heads = getattr(layer, "num_attention_heads", 1)
        width = getattr(layer, "head_dim", None) or layer.hidden_size // heads
        shapes.append((getattr(layer, "num_key_value_heads", None) or heads, width))
    return shapes


def cache_capacity(model: Any, cache_gib: float | None) -> int:
    """The most tokens whose keys and values may ever be kept."""
    if cache_gib is None:
        wanted = max(_USUAL_BYTES // _token_bytes(model), context_window(model.config))
        return min(wanted, _spare_tokens(model), _MAX_TOKENS)
    if cache_gib * GIB > (free := free_memory(model.device)):
        raise ModelError(
            f"A cache of {cache_gib:g} GiB does not fit in the {free / GIB:.1f} GiB that the weights leave "
            "free. Lower --cache-gib."
        )
    return min(int(cache_gib * GIB) // _token_bytes(model), _MAX_TOKENS)


class GrowingCache:
    """The tree engine's slots. It starts empty, so that a second model finds the memory free.

    Old prefixes alone never take a default cache past its usual size; only a long conversation does.
    """

    def __init__(self, model: Any, cache_gib: float | None) -> None:
        self.capacity = cache_capacity(model, cache_gib)
        self.size = 0
        self.layers = [  # each is (key or value, head, slot, feature)
            torch.empty(2, heads, 0, width, dtype=model.dtype, device=model.device)
            for heads, width in cache_shapes(model.config)
        ]
        self._model = model
        self._named = cache_gib is not None
        self._usual = (
            self.capacity if self._named else max(_USUAL_BYTES // _token_bytes(model), _USUAL_TOKENS)
        )
        self._affordable = self.capacity

    def grow(self, used: int, wanted: int, longest: int) -> None:
        """`used` slots are written, and `wanted` would spare any eviction. `longest` tokens have to fit."""
        while self._usual < min(2 * longest, self.capacity):
            self._usual *= 2
        size = self.size
        if min(wanted, most := min(self._usual, self._affordable)) > size:
            size = min(max(wanted, 2 * size), most)
            # Another model may have loaded since the capacity was set.
            if not self._named and size > (spare := self.size + _spare_tokens(self._model)):
                size = self._affordable = spare
        if size < longest:
            size = min(longest + _HEADROOM, self.capacity)
        if size > self.size:
            self._resize(size, used)

    def _resize(self, size: int, used: int) -> None:
        for index, old in enumerate(self.layers):  # one at a time, so that the cache is never held twice
            self.layers[index] = old.new_empty(*old.shape[:2], size, old.shape[3])
            self.layers[index][:, :, :used] = old[:, :, :used]
        self.size = size
        if self._model.device.type == "cuda":
            torch.cuda.empty_cache()


def _token_bytes(model: Any) -> int:
    features = sum(heads * width for heads, width in cache_shapes(model.config))
    return int(2 * features * model.dtype.itemsize)


def _spare_tokens(model: Any) -> int:
    return max(0, free_memory(model.device)) * 3 // 4 // _token_bytes(model)  # the rest is for activations
