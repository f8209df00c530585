"""The tree engine: each step computes prompts and replies of many jobs in one forward pass."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from unflatter.models.local.architectures import cache_shape
from unflatter.models.local.attention import TreeAttention, plan_blocks, tree_attention_forward
from unflatter.models.local.jobs import Job, checked
from unflatter.models.local.packing import fuse_mlp
from unflatter.models.local.scheduler import Scheduler, Step

AttentionInterface.register("unflatter_tree", tree_attention_forward)


class TreeEngine:
    """Takes over `model`, which no longer works outside it."""

    def __init__(self, model: Any, capacity: int) -> None:
        self.capacity = capacity
        self._model = model
        self._scheduler = Scheduler(capacity)
        layers, key_heads, width = cache_shape(model.config)
        self._queries_per_key = model.config.num_attention_heads // key_heads
        # On a CPU, a page of this takes memory only once it is written.
        self._cache = torch.empty(
            layers, 2, key_heads, capacity, width, dtype=model.dtype, device=model.device
        )
        for layer in model.base_model.layers:
            layer.mlp = fuse_mlp(layer.mlp)
        last_layer = model.base_model.layers[-1]
        last_layer.mlp = self._last_mlp = _SomeRows(last_layer.mlp)
        model.set_attn_implementation("unflatter_tree")

    def add(self, job: Job) -> None:
        self._scheduler.add(job)

    def step(self) -> None:
        step = self._scheduler.next_step()
        if step.spans:
            for branch, logits in zip(step.ready, self._forward(step), strict=True):
                branch.job.tokens.append(branch.job.choose(logits))

    def _forward(self, step: Step) -> list[Tensor]:
        """The next token's logits for each branch that is ready."""
        blocks = plan_blocks(step.spans, self._cache.device)
        nodes = [node for block in blocks for node in block.rows]
        tips = {branch.path[-1] for branch in step.ready}
        wanted = {node: row for row, node in enumerate(nodes) if node in tips}
        # The model cannot be asked for no logits at all.
        self._last_mlp.rows = self._tensor(list(wanted.values()) or [0])
        logits = self._model(
            input_ids=self._tensor([node.token for node in nodes])[None],
            position_ids=self._tensor([position for block in blocks for position in block.positions])[None],
            use_cache=False,
            logits_to_keep=self._last_mlp.rows,
            tree_attention=TreeAttention(blocks, self._cache, self._queries_per_key),
        ).logits[0]
        by_tip = dict(zip(wanted, checked(logits), strict=False))
        return [by_tip[branch.path[-1]] for branch in step.ready]

    def _tensor(self, values: list[int]) -> Tensor:
        return torch.tensor(values, device=self._cache.device)


class _SomeRows(nn.Module):
    """The last layer's MLP feeds no keys or values, so only rows that need logits go through it."""

    rows: Tensor

    def __init__(self, mlp: nn.Module) -> None:
        super().__init__()
        self.mlp = mlp

    def forward(self, hidden: Tensor) -> Tensor:
        return torch.zeros_like(hidden).index_copy_(1, self.rows, self.mlp(hidden[:, self.rows]))
