"""Reading a model's configuration and loading its weights, with a clear error early if it cannot work."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    GenerationConfig,
)
from transformers.utils.logging import set_tqdm_hook

from unflatter.errors import ModelError
from unflatter.models.local.adapters import Adapter
from unflatter.models.local.hardware import GIB, Hardware, free_memory
from unflatter.models.local.lock import LOADING
from unflatter.models.local.progress import show_loading
from unflatter.models.local.source import ModelSource

# Listed rather than guessed: an unknown model may mix tokens outside attention, and would then give
# wrong replies without any error. The tests compare each of these with `generate`.
PLAIN_ATTENTION = (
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
# These tell the attention function each layer's window and soft cap, and are tested with a short window.
SLIDING_ATTENTION = (
    "cohere2",
    "gemma2",
    "gemma3",
    "gemma3_text",
    "gemma4",
    "gemma4_text",
    "ministral",
    "mistral",
    "mixtral",
    "olmo3",
    "phi3",
    "qwen2",
    "qwen3",
    "qwen3_moe",
)
_FIXED_ROPE = ("default", "linear", "llama3", "proportional", "yarn")


def fits_tree_engine(config: Any) -> bool:
    """Whether every layer is causal attention, over the whole prefix or a window of it."""
    looks_ahead = getattr(config.get_text_config(), "use_bidirectional_attention", None) in (True, "all")
    return has_plain_attention(config) or (
        config.model_type in SLIDING_ATTENTION and not looks_ahead and not rope_depends_on_length(config)
    )


def has_plain_attention(config: Any) -> bool:
    """Whether every layer is plain causal attention over the whole prefix."""
    return (
        config.model_type in PLAIN_ATTENTION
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


def load_part(auto_class: Any, source: ModelSource, kind: str = "a chat model", **options: Any) -> Any:
    """`from_pretrained` at the source's revision, running none of its code. `kind` is for the error."""
    with LOADING, explained(source, kind), show_loading(source.name):
        return _pretrained(auto_class, source, **options)


def _pretrained(auto_class: Any, source: ModelSource, **options: Any) -> Any:
    return auto_class.from_pretrained(source.name, revision=source.commit, trust_remote_code=False, **options)


def load_weights(auto_class: Any, source: ModelSource, kind: str, **options: Any) -> tuple[Any, list[str]]:
    """A model for inference, and the weights that its files lack, which transformers fills in at random."""
    with no_loading_bar(), explained(source, kind), show_loading(source.name) as watched:
        model, report = _pretrained(
            auto_class, source, output_loading_info=True, tqdm_class=watched, **options
        )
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
    """A model that can be trained or saved. An adapter comes merged into its base model.

    `quantization` is a transformers configuration.
    """
    with LOADING, explained(source):
        if source.base:
            adapter = Adapter(load_model(source.base, hardware), source.name)
            for module in adapter.model.modules():
                adapter.merge_into(module)
            return adapter.model
        config = load_config(source)
        # A quantised model's size does not follow from its number of parameters.
        if quantization is None and not getattr(config, "quantization_config", None):
            check_memory(source, outline(config).num_parameters() * hardware.torch_dtype.itemsize, hardware)
        model, missing = load_weights(
            _auto_class(config),
            source,
            "a chat model",
            dtype=hardware.torch_dtype,
            attn_implementation=attention_kernel(config),
            device_map=None if hardware.device.type == "cpu" else hardware.device,
            **({"quantization_config": quantization} if quantization else {}),
        )
    check_complete(source, missing)
    return model


def attention_kernel(config: Any) -> str | None:
    """None is transformers' default, which ignores a soft cap."""
    return "eager" if getattr(config.get_text_config(), "attn_logit_softcapping", None) else None


def load_encoder(source: ModelSource, auto_class: Any, kind: str) -> tuple[Any, Any, list[str]]:
    """A small model in float32 on the CPU: its tokenizer, itself, and the weights that its files lack."""
    with no_loading_bar():
        tokenizer = load_part(AutoTokenizer, source, kind)
    return tokenizer, *load_weights(auto_class, source, kind, dtype="float32")


def load_config(source: ModelSource) -> Any:
    return load_part(AutoConfig, source)


def outline(config: Any) -> Any:
    """The model's modules and sizes, with no memory behind them."""
    with LOADING, torch.device("meta"):
        return _auto_class(config).from_config(config, trust_remote_code=False)


def _auto_class(config: Any) -> Any:
    """Some chat models, such as Mistral 3, come only together with a vision tower."""
    with_vision = type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING and hasattr(config, "vision_config")
    return AutoModelForImageTextToText if with_vision else AutoModelForCausalLM


def load_generation_config(source: ModelSource) -> Any:
    """The generation settings, read without loading any weights."""
    try:
        with show_loading(source.name):
            return GenerationConfig.from_pretrained(source.name, revision=source.commit or "main")
    except OSError:
        return GenerationConfig.from_model_config(load_config(source))


def stop_tokens(generation_config: Any, tokenizer: Any) -> frozenset[int]:
    named = generation_config.eos_token_id
    tokens = [*(named if isinstance(named, list) else [named]), tokenizer.eos_token_id]
    return frozenset(token for token in tokens if token is not None)


def check_complete(source: ModelSource, missing: list[str]) -> None:
    if missing:
        raise ModelError(f"{source.name} lacks weights that a chat model needs, such as {missing[0]}.")


def check_memory(source: ModelSource, needed: int, hardware: Hardware) -> None:
    if needed > (free := free_memory(hardware.device)):
        halve = ", try --dtype bfloat16 (half the size)" if hardware.dtype == "float32" else ""
        raise ModelError(
            f"{source.name} needs {needed / GIB:.1f} GiB to load in {hardware.dtype}, but "
            f"{hardware.device} has {free / GIB:.1f} GiB free. Free some{halve} or use a smaller model."
        )


@contextmanager
def no_loading_bar() -> Iterator[None]:
    """Hide transformers' loading bar, which would garble our progress display."""
    with LOADING:
        previous = set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
        try:
            yield
        finally:
            set_tqdm_hook(previous)


@contextmanager
def explained(source: ModelSource, kind: str = "a chat model") -> Iterator[None]:
    try:
        yield
    except ModelError:
        raise
    except Exception as error:  # each file format has errors of its own
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(f"{source.name} could not be loaded as {kind}: {cause}") from error
