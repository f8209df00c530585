"""Faster linear layers for inference on a CPU: weights laid out once in the order that oneDNN reads them."""

import torch
from torch import Tensor, nn

_TYPICAL_ROWS = 128  # oneDNN picks a layout for this many rows; any number works with it


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), _TYPICAL_ROWS)
        self.bias = linear.bias

    def forward(self, rows: Tensor) -> Tensor:
        result: Tensor = torch.ops.mkldnn._linear_pointwise(rows, self.packed, self.bias, "none", [], "")
        return result


def pack_linears(model: nn.Module, *, int8: bool = False) -> None:
    """Replace the linear layers of `model` in place, one at a time, so that no weight is held twice.

    The model can no longer be trained, moved or saved. Where packing does not work, it is left as it is.
    """
    shared = {id(module.weight) for module in model.modules() if isinstance(module, nn.Embedding)}
    names = [name for name, module in model.named_modules() if type(module) is nn.Linear]
    for name in names:
        linear = model.get_submodule(name)
        assert isinstance(linear, nn.Linear)
        if id(linear.weight) not in shared and linear.weight.is_cpu and _can_pack(linear.weight.dtype):
            model.set_submodule(name, PackedLinear(linear))


def _can_pack(dtype: torch.dtype) -> bool:
    # The operators are private to PyTorch, and not built for every processor and number type.
    try:
        PackedLinear(nn.Linear(8, 8, dtype=dtype))(torch.ones(2, 8, dtype=dtype))
    except (AttributeError, RuntimeError):
        return False
    return True
