"""Merging a LoRA adapter into its base model, with only one layer at a time held in float32."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from unflatter.errors import require


def rewrites_base(folder: str) -> bool:
    """Whether PEFT computes with the base's weights as it opens this adapter, as it does for PiSSA."""
    require("train", "peft")
    from peft import LoraConfig

    settings: Any = LoraConfig.from_pretrained(folder)
    return settings.init_lora_weights not in (True, False, "gaussian")


class Adapter:
    """Opening one leaves `model` with its own modules. The caller merges each in turn."""

    def __init__(self, base: Any, folder: str) -> None:
        require("train", "peft")
        from peft import PeftModel
        from peft.tuners.lora import LoraLayer

        with warnings.catch_warnings():
            # PEFT only warns, and would leave those layers as they were.
            warnings.filterwarnings("error", message=".*missing adapter keys")
            adapted: Any = PeftModel.from_pretrained(base, folder, torch_device=str(base.device))
        self._dtype, self._noise = base.dtype, torch.Generator(base.device).manual_seed(0)
        self._waiting: dict[nn.Module, list[Any]] = {}
        for layer in adapted.modules():
            if isinstance(layer, LoraLayer):
                self._waiting.setdefault(layer.get_base_layer(), []).append(layer)
        self.model = adapted.unload().eval().requires_grad_(False)

    def changes(self, module: nn.Module) -> bool:
        return module in self._waiting

    def changes_tables(self) -> bool:
        return any(map(self.changes, (self.model.get_input_embeddings(), self.model.get_output_embeddings())))

    def merge_into(self, module: nn.Module) -> None:
        for layer in self._waiting.pop(module, ()):
            module.float()
            layer.merge(safe_merge=True)
            for weight in module.parameters():
                weight.data = _rounded_at_random(weight.data, self._dtype, self._noise)


def _rounded_at_random(weight: Tensor, dtype: torch.dtype, noise: torch.Generator) -> Tensor:
    """`weight` in `dtype`, rounded up or down at random so that it is right on average.

    Much of an adapter is under half a step of a 16-bit weight, so the nearest value would be the old one.
    """
    if weight.dtype == dtype:
        return weight
    step = torch.finfo(dtype).eps * weight.abs().log2().floor().exp2()
    dither = torch.rand(weight.shape, generator=noise, device=weight.device) - 0.5
    return (weight + dither * step).to(dtype)
