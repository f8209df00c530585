"""Refusing a training job that cannot fit, before any weights are read."""

from typing import Any

from unflatter.errors import ModelError
from unflatter.models.local.hardware import GIB, Hardware, free_memory
from unflatter.models.local.loading import load_config, outline
from unflatter.models.local.source import Source
from unflatter.tuning.recipe import Recipe

USUAL_LENGTH = 256  # tokens in a FlipFlop conversation, with room to spare
_FOUR_BITS = 0.55  # bytes for a weight, with its share of the scales
_TRAINED_WEIGHT = 16  # bytes: the value, its gradient and Adam's two averages


def check_memory(source: Source, recipe: Recipe, hardware: Hardware, length: int = USUAL_LENGTH) -> None:
    """`recipe.batch_size` is one device's here, and `length` is that of the longest conversation."""
    model = outline(load_config(source))
    weights, work = weight_bytes(model, hardware), work_bytes(model, recipe, hardware, length)
    if weights + work > (free := free_memory(hardware.device)):
        halve = " or --dtype bfloat16" if hardware.torch_dtype.itemsize == 4 else ""
        remedy = (
            f"Use a smaller model{halve}."
            if weights > free
            else "Lower --batch-size, --layers or --rank, or shorten the longest conversations."
        )
        raise ModelError(
            f"Training {source.name} needs about {(weights + work) / GIB:.1f} GiB ({weights / GIB:.1f} for "
            f"its weights), but {hardware.device} has {free / GIB:.1f} GiB free. {remedy}"
        )


def weight_bytes(model: Any, hardware: Hardware) -> float:
    inner = model.num_parameters(exclude_embeddings=True)
    size = hardware.torch_dtype.itemsize
    outer: int = (model.num_parameters() - inner) * size
    return float(outer + inner * (_FOUR_BITS if hardware.device.type == "cuda" else size))


def work_bytes(model: Any, recipe: Recipe, hardware: Hardware, length: int) -> float:
    """The adapter, the activations that the backward pass needs, and the logits."""
    config = model.config.get_text_config()
    depth, width = config.num_hidden_layers, config.hidden_size
    inner = getattr(config, "intermediate_size", None) or 4 * width
    trained = depth - recipe.frozen_layers(depth)
    adapter = trained * recipe.rank * (11 * width + 3 * inner) * _TRAINED_WEIGHT
    layer = 10 * width + 4 * inner
    # A GPU keeps only each layer's input, and computes the rest again.
    kept = trained * layer if hardware.device.type == "cpu" else depth * width + layer
    return float(adapter + recipe.batch_size * length * (kept + config.vocab_size) * 4)
