"""Faster linear layers for inference on a CPU: weights laid out once in the order that oneDNN reads them."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import SiLUActivation

from unflatter.errors import ModelError
from unflatter.models.local.hardware import release_memory

_TYPICAL_ROWS = 128  # oneDNN picks a layout for this many rows; any number works with it
_MIXED_CHANNELS = 32
_PIECE = 2**18  # weights that are held in float32 at a time; they fit in a core's cache


class PackedLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)
        self.bias = bias

    def forward(self, rows: Tensor) -> Tensor:
        result: Tensor = torch.ops.mkldnn._linear_pointwise(rows, self.packed, self.bias, "none", [], "")
        return result


class FusedMLP(nn.Module):
    """down(silu(gate(x)) * up(x)), with the two middle steps done inside the matrix products."""

    def __init__(self, gate: PackedLinear, up: PackedLinear, down: PackedLinear) -> None:
        super().__init__()
        self.gate, self.up, self.down = gate, up, down

    def forward(self, rows: Tensor) -> Tensor:
        linear = torch.ops.mkldnn._linear_pointwise
        gate = linear(rows, self.gate.packed, self.gate.bias, "swish", [], "")
        return self.down.forward(linear.binary(rows, gate, self.up.packed, self.up.bias, "mul"))


class Int8Linear(nn.Module):
    """Lossy. Each row of the input has its own scale, so a token does not depend on its batch mates.

    A few channels of a language model are far larger than the rest, and would leave those no precision.
    So inputs and weights are first turned by the same rotation, which spreads them out and cancels in
    the product (as in QuaRot, arXiv 2404.00456).
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        features = torch.cpu.get_capabilities()
        # Without VNNI, x86 adds pairs of products in 16 bits, which 8-bit weights would overflow.
        levels = 127 if features.get("avx512_vnni") or features.get("avx_vnni") else 63
        self.rotation = _hadamard(math.gcd(weight.shape[1], _MIXED_CHANNELS))
        rounded = torch.empty(weight.shape, dtype=torch.int8)
        self.scales = torch.empty(len(weight), dtype=torch.float32)
        for rows in _pieces(weight):
            piece = self._rotated(weight[rows].float())
            scales = _row_scales(piece, levels)
            rounded[rows], self.scales[rows] = piece.div_(scales).round_(), scales.flatten()
        self.packed = torch.ops.onednn.qlinear_prepack(rounded, None)
        self.zero_points = torch.zeros(len(weight), dtype=torch.int64)
        self.bias = bias

    def forward(self, rows: Tensor) -> Tensor:
        rows = self._rotated(rows)
        scales = _row_scales(rows, 127)
        unsigned = rows.div_(scales).add_(128.5).to(torch.uint8)
        result: Tensor = torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, 128, self.packed, self.scales, self.zero_points, None,
            1.0, 0, torch.float32, "none", [], "",
        ).mul_(scales)  # fmt: skip
        return result if self.bias is None else result.add_(self.bias)

    def _rotated(self, matrix: Tensor) -> Tensor:
        return (matrix.reshape(-1, len(self.rotation)) @ self.rotation).view(matrix.shape)


class NarrowEmbedding(nn.Module):
    """A table that is kept in 16 bits, as it was stored, in a model that computes in float32."""

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.table = table  # no parameter, or transformers would take its type for the model's

    def forward(self, tokens: Tensor) -> Tensor:
        return self.table[tokens].float()


class NarrowOutput(NarrowEmbedding):
    """The output layer that shares that table."""

    def forward(self, rows: Tensor) -> Tensor:
        return torch.cat([rows @ self.table[piece].float().T for piece in _pieces(self.table)], dim=-1)


class TurnedOutput(nn.Module):
    """An output layer that shares the embedding's weights, and so cannot be packed without a copy.

    A matrix product lays out its second factor afresh in every call. Here that is the few rows.
    """

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = weight

    def forward(self, rows: Tensor) -> Tensor:
        turned: Tensor = torch.ops.mkldnn._linear_pointwise(
            self.weight, rows.flatten(0, -2), None, "none", [], ""
        )
        return turned.T.contiguous().view(*rows.shape[:-1], -1)


Packed = type[PackedLinear | Int8Linear]


def packed_kind(device: torch.device, dtype: torch.dtype, *, int8: bool) -> Packed | None:
    """What replaces a linear layer, or None where packing does not work."""
    kind = Int8Linear if int8 else PackedLinear
    if device.type == "cpu" and _works(kind, dtype):
        return kind
    if int8:
        raise ModelError("This build of PyTorch cannot run int8 here. Choose another number type.")
    return None


def packable(model: nn.Module) -> list[str]:
    """The linear layers' names. One that shares the embedding's weights stays: packing would copy them."""
    shared = {id(module.weight) for module in model.modules() if isinstance(module, nn.Embedding)}
    return [
        name
        for name, module in model.named_modules()
        if type(module) is nn.Linear and id(module.weight) not in shared
    ]


def pack_linears(model: Any, *, int8: bool = False) -> None:
    """Replace the linear layers of `model` in place, one at a time, so that no weight is held twice.

    The model can no longer be trained, moved or saved. Where packing does not work, it is left as it is.
    """
    first = next(model.parameters())
    if kind := packed_kind(first.device, first.dtype, int8=int8):
        for name in packable(model):
            linear = model.get_submodule(name)
            model.set_submodule(name, kind(linear.weight.detach(), linear.bias))
        release_memory()


def narrow_embedding(model: Any) -> None:
    """Halve a float32 model's embedding, and an output layer that shares it, if that changes no weight."""
    embedding, output = model.get_input_embeddings(), model.get_output_embeddings()
    weight = embedding.weight.detach()
    tied = output.weight is embedding.weight
    if type(embedding) is not nn.Embedding or (tied and output.bias is not None):
        return
    for dtype in (torch.bfloat16, torch.float16):
        if all(torch.equal(weight[rows].to(dtype).float(), weight[rows]) for rows in _pieces(weight)):
            table = weight.to(dtype)
            model.set_input_embeddings(NarrowEmbedding(table))
            if tied:
                model.set_output_embeddings(NarrowOutput(table))
            return


def turn_output(model: Any) -> None:
    """For a float32 output layer that packing had to leave. Any other stays as it is."""
    output = model.get_output_embeddings()
    plain = type(output) is nn.Linear and output.bias is None and output.weight.dtype == torch.float32
    if plain and packed_kind(output.weight.device, torch.float32, int8=False):
        model.set_output_embeddings(TurnedOutput(output.weight))


def fuse_mlp(mlp: nn.Module) -> nn.Module:
    """For an MLP that is known to be the usual gated one, if it has those parts; any other comes back."""
    parts = [getattr(mlp, name, None) for name in ("gate_proj", "up_proj", "down_proj")]
    packed = [part for part in parts if isinstance(part, PackedLinear)]
    silu = isinstance(getattr(mlp, "act_fn", None), nn.SiLU | SiLUActivation)
    return FusedMLP(*packed) if silu and packed == parts else mlp


def _works(kind: Packed, dtype: torch.dtype) -> bool:
    # The operators are private to PyTorch, and not built for every processor and number type.
    ones = torch.ones(8, 8, dtype=dtype)
    try:
        return torch.allclose(kind(ones, None)(ones), 8 * ones)
    except (AttributeError, RuntimeError):
        return False


def _pieces(matrix: Tensor) -> list[slice]:
    step = max(1, _PIECE // matrix.shape[1])
    return [slice(start, start + step) for start in range(0, len(matrix), step)]


def _row_scales(matrix: Tensor, levels: int) -> Tensor:
    largest = torch.maximum(matrix.amax(dim=-1, keepdim=True), -matrix.amin(dim=-1, keepdim=True))
    return largest.clamp_(min=1e-12) / levels


def _hadamard(size: int) -> Tensor:
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    return matrix / math.sqrt(size)
