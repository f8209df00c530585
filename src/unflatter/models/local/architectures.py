"""What a model's configuration says about how it can be run."""

import sys
from typing import Any

# Listed rather than guessed: an unknown model may mix tokens outside attention, and would then give
# wrong replies without any error. The tests compare each of these with `generate`.
TREE_ARCHITECTURES = (
    "cohere",
    "gemma",
    "granite",
    "llama",
    "mistral",
    "mixtral",
    "olmo2",
    "phi3",
    "qwen2",
    "qwen3",
    "qwen3_moe",
    "smollm3",
)
_FIXED_ROPE = ("default", "linear", "llama3", "yarn")


def fits_tree_engine(config: Any) -> bool:
    """Whether every layer is plain causal attention over the whole prefix."""
    return (
        config.model_type in TREE_ARCHITECTURES
        and (getattr(config, "sliding_window", None) or sys.maxsize) >= context_window(config)
        and not rope_depends_on_length(config)
    )


def rope_depends_on_length(config: Any) -> bool:
    rope = getattr(config.get_text_config(), "rope_parameters", None) or {}
    per_layer_type = [value for value in rope.values() if isinstance(value, dict)]
    return any(each.get("rope_type", "default") not in _FIXED_ROPE for each in [rope, *per_layer_type])


def context_window(config: Any) -> int:
    """Recurrent models state no limit."""
    return int(getattr(config.get_text_config(), "max_position_embeddings", None) or sys.maxsize)


def cache_shape(config: Any) -> tuple[int, int, int]:
    """Layers, key heads, and features a head."""
    text = config.get_text_config()
    heads = getattr(text, "num_attention_heads", 1)
    width = getattr(text, "head_dim", None) or text.hidden_size // heads
    return text.num_hidden_layers, getattr(text, "num_key_value_heads", None) or heads, width
