"""Attention for one flat row of tokens from many branches of the prefix tree.

Branches that share a prefix form a block. A block reads each of its keys once, and a mask shows every
token its own ancestors only.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from unflatter.models.local.tree import Node

# The unit of cost is one token attending to one key. These decide speed only, never results.
_KEY_COST = 12  # fetching a key
_CPU_BLOCK_COST = 400  # starting the kernels for a block
_GPU_BLOCK_COST = 500_000


@dataclass
class Block:
    """Tokens that are computed together, and the keys that any of them can see."""

    rows: list[Node] = field(default_factory=list)
    keys: list[Node] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    _views: list[tuple[NDArray[np.intp], int]] = field(default_factory=list)

    def add(self, path: list[Node], start: int, shared: int) -> None:
        """Compute `path` from `start`. Its first `shared` nodes are also on the path added last."""
        columns = np.arange(len(path)) + len(self.keys) - shared
        if shared:
            columns[:shared] = self._views[-1][0][:shared]
        self._views.append((columns, start))
        self.keys += path[shared:]
        self.rows += path[start:]
        self.positions += range(start, len(path))

    def visible(self) -> NDArray[np.bool_]:
        """For each row, which keys it attends to."""
        parts = []
        for columns, start in self._views:
            depth = np.full(len(self.keys), len(columns))  # keys off the path come after every row
            depth[columns] = np.arange(len(columns))
            parts.append(depth <= np.arange(start, len(columns))[:, None])
        return np.concatenate(parts)


def plan_blocks(spans: Sequence[tuple[list[Node], int]], device: torch.device) -> list[Block]:
    """Put each span in its neighbour's block, if that costs less than a block of its own."""
    block_cost = _CPU_BLOCK_COST if device.type == "cpu" else _GPU_BLOCK_COST
    blocks: list[Block] = []
    previous: list[Node] = []
    for path, start in sorted(spans, key=lambda span: [node.slot for node in span[0]]):
        shared, rows = _shared_length(previous, path), len(path) - start
        alone = block_cost + len(path) * (_KEY_COST + rows)
        if not blocks or alone < _cost_of_joining(blocks[-1], rows, len(path) - shared):
            blocks.append(Block())
            shared = 0
        blocks[-1].add(path, start, shared)
        previous = path
    return blocks


def _shared_length(a: list[Node], b: list[Node]) -> int:
    return bisect_left(range(min(len(a), len(b))), True, key=lambda i: a[i] is not b[i])


def _cost_of_joining(block: Block, rows: int, new_keys: int) -> int:
    return rows * len(block.keys) + new_keys * (_KEY_COST + len(block.rows) + rows)


class TreeAttention:
    """The attention of one forward pass. `cache` is (layer, key or value, head, slot, feature)."""

    def __init__(self, blocks: Sequence[Block], cache: Tensor, queries_per_key: int) -> None:
        self._cache = cache
        self._new_slots = self._slots([node for block in blocks for node in block.rows])
        self._sizes = [len(block.rows) * queries_per_key for block in blocks]
        self._key_slots = [self._slots(block.keys) for block in blocks]
        self._masks = [self._mask(block, queries_per_key) for block in blocks]

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        cache = self._cache[layer]
        cache.index_copy_(2, self._new_slots, torch.cat([key, value]))
        _, key_heads, rows, width = key.shape
        # Query heads that share a key head become extra rows, so that keys are never repeated.
        folded = query.reshape(key_heads, -1, rows, width).transpose(1, 2).reshape(1, key_heads, -1, width)
        results = []
        for queries, slots, mask in zip(
            torch.split(folded, self._sizes, 2), self._key_slots, self._masks, strict=True
        ):
            keys, values = cache.index_select(2, slots).chunk(2)
            results.append(scaled_dot_product_attention(queries, keys, values, mask, scale=scale))
        return torch.cat(results, 2).view(key_heads, rows, -1).transpose(0, 1).reshape(1, rows, -1, width)

    def _slots(self, nodes: Sequence[Node]) -> Tensor:
        return torch.from_numpy(np.array([node.slot for node in nodes])).to(self._cache.device)

    def _mask(self, block: Block, queries_per_key: int) -> Tensor:
        visible = torch.from_numpy(block.visible()).to(self._cache.device)
        mask = torch.where(visible, 0.0, -torch.inf).to(self._cache.dtype)
        return mask.repeat_interleave(queries_per_key, dim=0)


def tree_attention_forward(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    tree_attention: TreeAttention,
    scaling: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """What transformers calls in each layer. It hands on the keywords of the model's forward pass."""
    layer: Any = module.layer_idx
    return tree_attention(layer, query, key, value, scaling), None
