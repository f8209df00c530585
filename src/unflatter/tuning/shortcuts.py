"""What makes training bearable on a CPU. The tests compare each of these with the plain path.

1. A batch is packed into a tree, so that a shared prefix is computed once and nothing is padded.
2. Logits are computed only where there is loss.
3. Layers below the adapters run packed, and their output is kept on disk for later epochs and adapters.
4. In int8, the frozen weights under the adapters are multiplied in 8 bits, forwards and backwards.
"""

import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from peft.tuners.lora import LoraLayer
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from unflatter.models.local.hardware import GIB
from unflatter.models.local.packing import Int8Linear, pack_linears
from unflatter.scoring.reward.tokens import Tokens, Tree, pack
from unflatter.seeds import digest
from unflatter.tuning.encoding import NO_LOSS

_SPARE_DISK = 4 * GIB


class Shortcuts:
    """Takes over a PEFT `model`, which then works only through `loss`. Its adapter can still be saved.

    `cache` is a folder for this base model, number type and count of `frozen` layers alone.
    """

    def __init__(self, model: Any, frozen: int, int8: bool, cache: Path | None) -> None:
        layers = model.get_base_model().base_model.layers
        self._dtype = model.dtype
        self._lower = _LowerLayers(layers[:frozen], cache if frozen else None)
        if frozen:
            # The upper layers keep their places, because the adapter's weights are named after them.
            for index in range(frozen):
                layers[index] = _Skipped() if index else self._lower
            pack_linears(self._lower, int8=int8)
        if int8:
            for layer in [module for module in layers.modules() if isinstance(module, LoraLayer)]:
                layer.base_layer = _FrozenInt8(layer.base_layer)

    def loss(self, model: Callable[..., Any], batch: dict[str, Tensor]) -> Tensor:
        """The summed loss of a batch that is padded on the right."""
        rows = zip(batch["input_ids"], batch["labels"], batch["attention_mask"].sum(1), strict=True)
        # Nothing follows the last token, so it is a label only.
        labelled = [
            (tuple(tokens[: length - 1].tolist()), labels[1:length]) for tokens, labels, length in rows
        ]
        trees = pack([tokens for tokens, _ in labelled])
        return torch.stack([self._tree_loss(model, tree, labelled) for tree in trees]).sum()

    def _tree_loss(
        self, model: Callable[..., Any], tree: Tree, labelled: Sequence[tuple[Tokens, Tensor]]
    ) -> Tensor:
        places = torch.tensor([place for tokens, _ in labelled for place in tree.paths.get(tokens, [])])
        labels = torch.cat([labels for tokens, labels in labelled if tokens in tree.paths])
        counted = labels != NO_LOSS
        wanted, rows = torch.unique(places[counted], return_inverse=True)
        self._lower.tree = tree
        mask = torch.where(torch.from_numpy(tree.mask()), 0.0, -torch.inf).to(self._dtype)
        logits = model(
            input_ids=torch.tensor([tree.tokens]),
            position_ids=torch.tensor([tree.positions]),
            attention_mask=mask[None, None],
            logits_to_keep=wanted,
            use_cache=False,
        ).logits[0]
        return cross_entropy(logits[rows].float(), labels[counted], reduction="sum")


class _LowerLayers(nn.Module):
    tree: Tree

    def __init__(self, layers: nn.ModuleList, cache: Path | None) -> None:
        super().__init__()
        self.layers, self.cache = layers, cache

    def forward(self, hidden: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        paths = self.tree.paths.items()
        files = [(self.cache / digest(tokens), path) for tokens, path in paths] if self.cache else []
        if files and all(file.exists() for file, _ in files):
            hidden = torch.empty_like(hidden)
            for file, path in files:
                hidden[0, path] = load_file(file)["states"]
            return hidden
        for layer in self.layers:
            hidden = layer(hidden, *args, **kwargs)
        for file, path in files:
            _keep(hidden[0, path], file)
        return hidden


class _Skipped(nn.Module):
    def forward(self, hidden: Tensor, *_: Any, **__: Any) -> Tensor:
        return hidden


def _keep(states: Tensor, file: Path) -> None:
    file.parent.mkdir(0o700, parents=True, exist_ok=True)  # text can be recovered from its states
    if not file.exists() and shutil.disk_usage(file.parent).free > _SPARE_DISK:
        partial = file.with_suffix(f".{os.getpid()}")
        save_file({"states": states}, partial)
        partial.replace(file)


class _FrozenInt8(nn.Module):
    def __init__(self, linear: Any) -> None:
        super().__init__()
        self.forwards = Int8Linear(linear.weight, linear.bias)
        self.backwards = Int8Linear(linear.weight.T, None)

    def forward(self, rows: Tensor) -> Any:
        return _Int8Product.apply(rows, self)  # type: ignore[no-untyped-call]


class _Int8Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, layer: _FrozenInt8) -> Tensor:
        context.layer = layer
        return layer.forwards.forward(rows)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return context.layer.backwards(gradients[0]), None
