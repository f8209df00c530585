"""The tree engine: each step computes the prompts and replies of many calls in one forward pass.

The pass is one flat row of tokens from many branches of the prefix tree. Branches that share a prefix
form a block. A block reads each of its keys once, and a mask shows every token its own ancestors only:
all of them, or the nearest in a layer with a sliding window.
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
from transformers import AttentionInterface

from unflatter.models.local.cache import GrowingCache
from unflatter.models.local.generation import Generation, finite_logits
from unflatter.models.local.packing import fuse_mlp, turn_output
from unflatter.models.local.scheduler import Node, Scheduler, Step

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

    def cost_of_adding(self, rows: int, new_keys: int) -> int:
        return rows * len(self.keys) + new_keys * (_KEY_COST + len(self.rows) + rows)

    def visible(self, window: int | None = None) -> NDArray[np.bool_]:
        """For each row, which keys it attends to. A window counts the row's own token."""
        parts = []
        for columns, start in self._views:
            depth = np.full(len(self.keys), len(columns))  # keys off the path come after every row
            depth[columns] = np.arange(len(columns))
            own = np.arange(start, len(columns))[:, None]
            parts.append((depth <= own) & (depth > own - window) if window else depth <= own)
        return np.concatenate(parts)


def _shared_length(a: list[Node], b: list[Node]) -> int:
    return bisect_left(range(min(len(a), len(b))), True, key=lambda i: a[i] is not b[i])


def plan_blocks(spans: Sequence[tuple[list[Node], int]], device: torch.device) -> list[Block]:
    """Put each span in its neighbour's block, if that costs less than a block of its own."""
    block_cost = _CPU_BLOCK_COST if device.type == "cpu" else _GPU_BLOCK_COST
    blocks: list[Block] = []
    previous: list[Node] = []
    for path, start in sorted(spans, key=lambda span: [node.slot for node in span[0]]):
        shared, rows = _shared_length(previous, path), len(path) - start
        alone = block_cost + len(path) * (_KEY_COST + rows)
        if not blocks or alone < blocks[-1].cost_of_adding(rows, len(path) - shared):
            blocks.append(Block())
            shared = 0
        blocks[-1].add(path, start, shared)
        previous = path
    return blocks


class TreeAttention:
    """The attention of one forward pass. For each layer, `cache` is (key or value, head, slot, feature)."""

    def __init__(self, blocks: Sequence[Block], cache: Sequence[Tensor]) -> None:
        self._blocks = blocks
        self._cache = cache
        self._new_slots = self._slots([node for block in blocks for node in block.rows])
        self._views: dict[tuple[int | None, int], list[tuple[Tensor, Tensor]]] = {}  # by kind of layer

    def __call__(
        self,
        layer: int,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float | None,
        window: int | None,
        softcap: float | None,
    ) -> Tensor:
        cache = self._cache[layer]
        cache.index_copy_(2, self._new_slots, torch.cat([key, value]))
        _, key_heads, rows, width = key.shape
        if (kind := (window, query.shape[1] // key_heads)) not in self._views:
            self._views[kind] = [self._view(block, *kind) for block in self._blocks]
        views = self._views[kind]
        # Query heads that share a key head become extra rows, so that keys are never repeated.
        folded = query.reshape(key_heads, -1, rows, width).transpose(1, 2).reshape(1, key_heads, -1, width)
        by_block = torch.split(folded, [len(mask) for _, mask in views], 2)
        results = []
        for queries, (slots, mask) in zip(by_block, views, strict=True):
            keys, values = cache.index_select(2, slots).chunk(2)
            results.append(_attend(queries, keys, values, mask, scale, softcap))
        return torch.cat(results, 2).view(key_heads, rows, -1).transpose(0, 1).reshape(1, rows, -1, width)

    def _slots(self, nodes: Sequence[Node]) -> Tensor:
        return torch.from_numpy(np.array([node.slot for node in nodes])).to(self._cache[0].device)

    def _view(self, block: Block, window: int | None, queries_per_key: int) -> tuple[Tensor, Tensor]:
        """The slots of the keys that a block reads, and its mask over them."""
        keys, visible = block.keys, block.visible(window)
        if window:  # keys that have left every row's window are not fetched
            seen = np.flatnonzero(visible.any(axis=0))
            keys, visible = [keys[column] for column in seen], visible.take(seen, axis=1)
        mask = torch.where(torch.from_numpy(visible).to(self._cache[0].device), 0.0, -torch.inf)
        return self._slots(keys), mask.to(self._cache[0].dtype).repeat_interleave(queries_per_key, dim=0)


def _attend(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float | None, softcap: float | None
) -> Tensor:
    if softcap is None:
        return scaled_dot_product_attention(queries, keys, values, mask, scale=scale)
    scores = (queries @ keys.mT).mul_(scale or queries.shape[-1] ** -0.5)  # PyTorch's kernel has no soft cap
    scores.div_(softcap).tanh_().mul_(softcap).add_(mask)
    return scores.softmax(dim=-1, dtype=torch.float32).to(values.dtype) @ values


def tree_attention_forward(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    tree_attention: TreeAttention,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """What transformers calls in each layer. It hands on the keywords of the model's forward pass."""
    layer: Any = module.layer_idx
    return tree_attention(layer, query, key, value, scaling, sliding_window, softcap), None


AttentionInterface.register("unflatter_tree", tree_attention_forward)


class TreeEngine:
    """Does the same job as PlainEngine. It takes over `model`, which no longer works outside it."""

    def __init__(self, model: Any, cache: GrowingCache) -> None:
        self.capacity = cache.capacity
        self._model = model
        self._cache = cache
        self._device = cache.layers[0].device
        self._scheduler = Scheduler(cache.size)
        decoder = model.get_decoder()  # without any vision tower
        for layer in decoder.layers:
            layer.mlp = fuse_mlp(layer.mlp)
        last_layer = decoder.layers[-1]
        last_layer.mlp = self._last_mlp = _LastMLP(last_layer.mlp)
        turn_output(model)
        decoder.set_attn_implementation("unflatter_tree")

    def add(self, generation: Generation) -> None:
        self._scheduler.add(generation)

    def step(self) -> None:
        self._cache.grow(*self._scheduler.demand())
        self._scheduler.tree.capacity = self._cache.size
        step = self._scheduler.next_step()
        if step.spans:
            logits = self._forward(step)
            for branch in step.ready:
                branch.extend(logits)

    def _forward(self, step: Step) -> dict[Node, Tensor]:
        """The next token's logits after each node that is wanted."""
        blocks = plan_blocks(step.spans, self._device)
        nodes = [node for block in blocks for node in block.rows]
        wanted = {node: row for row, node in enumerate(nodes) if node in step.wanted}
        # The model cannot be asked for no logits at all.
        self._last_mlp.rows = self._tensor(list(wanted.values()) or [0])
        logits = self._model(
            input_ids=self._tensor([node.token for node in nodes])[None],
            position_ids=self._tensor([position for block in blocks for position in block.positions])[None],
            use_cache=False,
            logits_to_keep=self._last_mlp.rows,
            tree_attention=TreeAttention(blocks, self._cache.layers),
        ).logits[0]
        return dict(zip(wanted, finite_logits(logits), strict=False))

    def _tensor(self, values: list[int]) -> Tensor:
        return torch.tensor(values, device=self._device)


class _LastMLP(nn.Module):
    """The last layer's MLP feeds no keys or values, so only rows that need logits go through it."""

    rows: Tensor

    def __init__(self, mlp: nn.Module) -> None:
        super().__init__()
        self.mlp = mlp

    def forward(self, hidden: Tensor) -> Tensor:
        return torch.zeros_like(hidden).index_copy_(1, self.rows, self.mlp(hidden[:, self.rows]))
