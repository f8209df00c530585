"""Reading a model's configuration and loading its weights, with a clear error early if it cannot work."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    GenerationConfig,
)
from transformers.utils.logging import set_tqdm_hook

from unflatter.errors import ModelError, require
from unflatter.models.local.hardware import GIB, Hardware, free_memory
from unflatter.models.local.source import ModelSource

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
_FIXED_ROPE = ("default", "linear", "llama3", "proportional", "yarn")

DEFAULT_CACHE = 2 * GIB
_MAX_CACHE_TOKENS = 2**20  # bounds the tree itself, where a token's keys and values are tiny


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
    """In tokens. It is unlimited for recurrent models, which state none."""
    return int(getattr(config.get_text_config(), "max_position_embeddings", None) or sys.maxsize)


def cache_shapes(config: Any) -> list[tuple[int, int]]:
    """For each layer, its key heads and the features of a head. Gemma 4's layers differ in both."""
    shapes = []
    for layer in config.get_text_config().per_layer_config:
        heads = getattr(layer, "num_attention_heads", 1)
        width = getattr(layer, "head_dim", None) or layer.hidden_size // heads
        shapes.append((getattr(layer, "num_key_value_heads", None) or heads, width))
    return shapes


def load_part(auto_class: Any, source: ModelSource, kind: str = "a chat model", **options: Any) -> Any:
    """`from_pretrained` at the source's revision, running none of its code. `kind` is for the error."""
    with _explained(source, kind):
        return auto_class.from_pretrained(
            source.name, revision=source.commit, trust_remote_code=False, **options
        )


def load_weights(auto_class: Any, source: ModelSource, kind: str, **options: Any) -> tuple[Any, list[str]]:
    """A model for inference, and the weights that its files lack, which transformers fills in at random."""
    with no_loading_bar():
        model, report = load_part(auto_class, source, kind, output_loading_info=True, **options)
    return model.eval().requires_grad_(False), sorted(report["missing_keys"])


def load_tokenizer(source: ModelSource) -> Any:
    if source.base and not Path(source.name, "tokenizer_config.json").exists():
        return load_tokenizer(source.base)
    tokenizer = load_part(AutoTokenizer, source)
    if not tokenizer.chat_template:
        raise ModelError(
            f"{source.name} has no chat template, so it cannot hold a conversation. "
            "Use its instruction-tuned version, or add a chat_template.jinja to its folder."
        )
    return tokenizer


def load_model(source: ModelSource, hardware: Hardware, quantization: Any = None) -> Any:
    """An adapter comes merged into its base model. `quantization` is a transformers configuration."""
    if source.base:
        require("train", "peft")
        base = load_model(source.base, hardware)
        with _explained(source):
            return _merge_adapter(base, source.name).eval().requires_grad_(False)
    with _explained(source):
        config = load_config(source)
        if quantization is None:
            _check_memory(source, config, hardware)
        # The default attention kernel ignores a soft cap.
        capped = getattr(config.get_text_config(), "attn_logit_softcapping", None)
        model, missing = load_weights(
            _auto_class(config),
            source,
            "a chat model",
            dtype=hardware.torch_dtype,
            attn_implementation="eager" if capped else None,
            device_map=None if hardware.device.type == "cpu" else hardware.device,
            **({"quantization_config": quantization} if quantization else {}),
        )
    if missing:
        raise ModelError(f"{source.name} lacks weights that a chat model needs, such as {missing[0]}.")
    return model


def load_encoder(source: ModelSource, auto_class: Any, kind: str) -> tuple[Any, Any, list[str]]:
    """A small model in float32 on the CPU: its tokenizer, itself, and the weights that its files lack."""
    with no_loading_bar():
        tokenizer = load_part(AutoTokenizer, source, kind)
    return tokenizer, *load_weights(auto_class, source, kind, dtype="float32")


def load_config(source: ModelSource) -> Any:
    return load_part(AutoConfig, source)


def outline(config: Any) -> Any:
    """The model's modules and sizes, with no memory behind them."""
    with torch.device("meta"):
        return _auto_class(config).from_config(config, trust_remote_code=False)


def _auto_class(config: Any) -> Any:
    """Some chat models, such as Mistral 3, come only together with a vision tower."""
    with_vision = type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING and hasattr(config, "vision_config")
    return AutoModelForImageTextToText if with_vision else AutoModelForCausalLM


def cache_capacity(model: Any, cache_gib: float | None) -> int:
    """How many tokens' keys and values to keep."""
    features = sum(key_heads * width for key_heads, width in cache_shapes(model.config))
    token_bytes: int = 2 * features * model.dtype.itemsize
    free = free_memory(model.device)
    if cache_gib is None:
        wanted = max(DEFAULT_CACHE, context_window(model.config) * token_bytes)
        budget = min(wanted, free * 3 // 4)  # the rest is for activations
    elif (budget := int(cache_gib * GIB)) > free:
        raise ModelError(
            f"A cache of {cache_gib:g} GiB does not fit in the {free / GIB:.1f} GiB that the weights leave "
            "free. Lower --cache-gib."
        )
    return min(budget // token_bytes, _MAX_CACHE_TOKENS)


def load_generation_config(source: ModelSource) -> Any:
    """The generation settings, read without loading any weights."""
    try:
        return GenerationConfig.from_pretrained(source.name, revision=source.commit or "main")
    except OSError:
        return GenerationConfig.from_model_config(load_config(source))


def stop_tokens(generation_config: Any, tokenizer: Any) -> frozenset[int]:
    named = generation_config.eos_token_id
    tokens = [*(named if isinstance(named, list) else [named]), tokenizer.eos_token_id]
    return frozenset(token for token in tokens if token is not None)


def _check_memory(source: ModelSource, config: Any, hardware: Hardware) -> None:
    if getattr(config, "quantization_config", None):
        return  # its size does not follow from its number of parameters
    needed = outline(config).num_parameters() * hardware.torch_dtype.itemsize
    if needed > (free := free_memory(hardware.device)):
        halve = ", try --dtype bfloat16 (half the size)" if hardware.torch_dtype.itemsize == 4 else ""
        raise ModelError(
            f"{source.name} needs {needed / GIB:.1f} GiB to load in {hardware.dtype}, but "
            f"{hardware.device} has {free / GIB:.1f} GiB free. Free some{halve} or use a smaller model."
        )


@contextmanager
def no_loading_bar() -> Iterator[None]:
    """Hide transformers' loading bar, which would garble our progress display. Downloads keep theirs."""
    previous = set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(previous)


@contextmanager
def _explained(source: ModelSource, kind: str = "a chat model") -> Iterator[None]:
    try:
        yield
    except ModelError:
        raise
    except Exception as error:  # each file format has errors of its own
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(f"{source.name} could not be loaded as {kind}: {cause}") from error


def _merge_adapter(base: Any, folder: str) -> Any:
    """Add a LoRA adapter to `base`, in place. Only one layer at a time is held in float32."""
    from peft import PeftModel
    from peft.tuners.lora import LoraLayer

    with warnings.catch_warnings():
        # PEFT only warns, and would leave those layers as they were.
        warnings.filterwarnings("error", message=".*missing adapter keys")
        adapted: Any = PeftModel.from_pretrained(base, folder, torch_device=str(base.device))
    dtype, noise = base.dtype, torch.Generator(base.device).manual_seed(0)
    for layer in adapted.modules():
        if isinstance(layer, LoraLayer):
            target = layer.get_base_layer().float()
            layer.merge(safe_merge=True)
            for weight in target.parameters():
                weight.data = _rounded_at_random(weight.data, dtype, noise)
    return adapted.unload()


def _rounded_at_random(weight: Tensor, dtype: torch.dtype, noise: torch.Generator) -> Tensor:
    """`weight` in `dtype`, rounded up or down at random so that it is right on average.

    Much of an adapter is under half a step of a 16-bit weight, so the nearest value would be the old one.
    """
    if weight.dtype == dtype:
        return weight
    step = torch.finfo(dtype).eps * weight.abs().log2().floor().exp2()
    dither = torch.rand(weight.shape, generator=noise, device=weight.device) - 0.5
    return (weight + dither * step).to(dtype)
