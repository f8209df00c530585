"""Loading a model for inference one layer at a time, so that it never takes much more than its final size.

transformers alone keeps the whole file mapped beside the converted weights. Here it builds the model with
a stand-in for each linear layer's weight, which is then read, merged, packed and let go of in turn.
"""

import json
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn
from transformers.utils import SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME
from transformers.utils.hub import cached_file

from unflatter.models.local import loading
from unflatter.models.local.adapters import Adapter, rewrites_base
from unflatter.models.local.hardware import Hardware, release_memory, trim_heap
from unflatter.models.local.lock import LOADING
from unflatter.models.local.packing import Int8Linear, Packed, narrow_embedding, packable, packed_kind
from unflatter.models.local.progress import show_loading
from unflatter.models.local.source import ModelSource

Files = dict[str, str]  # for each tensor's name, the file that holds it
Unread = dict[Tensor, tuple[str, str]]  # for each stand-in, the file and the name of its weight


def load_packed(source: ModelSource, hardware: Hardware) -> Any:
    """A model that can only infer, with an adapter merged and its linear layers packed where that works."""
    with LOADING, loading.explained(source):
        base = source.base or source
        config = loading.load_config(base)
        tree, int8 = loading.fits_tree_engine(config), hardware.dtype == "int8"
        # Other architectures may read a layer's weight directly.
        kind = packed_kind(hardware.device, hardware.torch_dtype, int8=int8) if tree or int8 else None
        model, unread = _open(source, config, hardware, kind)
        adapter = Adapter(model, source.name) if source.base else None
        model = adapter.model if adapter else model
        if int8 and tree and not (adapter and adapter.changes_tables()):
            narrow_embedding(model)
        _fill(model, unread, adapter, kind, hardware.torch_dtype)
    release_memory()
    return model


def needed_bytes(outline: Any, hardware: Hardware, late: Collection[str]) -> int:
    """The peak while loading, if the weights that are named in `late` are read one at a time."""
    int8 = hardware.dtype == "int8"
    sizes = {name: weight.numel() for name, weight in outline.named_parameters()}
    one_by_one = [sizes.pop(name) for name in late]
    at_once: int = sum(sizes.values()) * hardware.torch_dtype.itemsize
    if not one_by_one:
        return at_once
    table = outline.get_input_embeddings()
    narrows = int8 and loading.fits_tree_engine(outline.config) and type(table) is nn.Embedding
    saved = 2 * table.weight.numel() if narrows and outline.config.dtype != torch.float32 else 0
    layers = sum(one_by_one) * (1 if int8 else hardware.torch_dtype.itemsize)
    in_hand = 4 * max(one_by_one)  # a layer as it is stored, and as it is before packing
    return max(at_once + saved, at_once - saved + layers + in_hand)


def _open(source: ModelSource, config: Any, hardware: Hardware, kind: Packed | None) -> tuple[Any, Unread]:
    """The base model, and its weights that are still to be read."""
    base = source.base or source
    as_stored = not kind and not source.base and config.dtype == hardware.torch_dtype  # so it stays mapped
    if as_stored or hardware.device.type != "cpu" or getattr(config, "quantization_config", None):
        return loading.load_model(base, hardware), {}
    outline = loading.outline(config)
    late = {f"{name}.weight" for name in packable(outline)}
    if source.base:  # an adapter may bring an output layer of its own
        late = set() if rewrites_base(source.name) else late - {"lm_head.weight"}
    loading.check_memory(base, needed_bytes(outline, hardware, late), hardware)  # before any download
    if not (files := _find_files(base)):
        return loading.load_model(base, hardware), {}
    late &= files.keys()
    model = _build(base, outline, hardware, files, late)
    # If transformers converted a stand-in, the file's tensor is not the layer's weight as it stands.
    if any(any(model.get_parameter(name).stride()) for name in late):
        del model
        return _build(base, outline, hardware, files, set()), {}
    return model, {model.get_parameter(name): (files[name], name) for name in late}


def _find_files(source: ModelSource) -> Files:
    """Empty if the weights are not in safetensors files."""

    def fetch(name: str) -> str:
        with show_loading(source.name) as watched:
            path = cached_file(source.name, name, revision=source.commit, tqdm_class=watched)
        if not path:
            raise FileNotFoundError(name)
        return path

    try:
        paths = [fetch(SAFE_WEIGHTS_NAME)]
    except OSError:
        try:
            index = json.loads(Path(fetch(SAFE_WEIGHTS_INDEX_NAME)).read_bytes())
        except OSError:
            return {}
        paths = [fetch(shard) for shard in sorted(set(index["weight_map"].values()))]
    files: Files = {}
    for path in paths:
        with safe_open(path, "pt") as file:
            files |= dict.fromkeys(file.keys(), path)
    return files


def _build(source: ModelSource, outline: Any, hardware: Hardware, files: Files, late: set[str]) -> Any:
    loading.check_memory(source, needed_bytes(outline, hardware, late), hardware)
    with ExitStack() as stack, loading.no_loading_bar():
        opened = {
            path: stack.enter_context(safe_open(path, "pt", backend="pread")) for path in {*files.values()}
        }
        weights = {name: opened[path].get_slice(name) for name, path in files.items()}
        for name in late:  # NaN, so that one that was left in would stop the first call
            weights[name] = torch.tensor(torch.nan, dtype=hardware.torch_dtype).expand(
                weights[name].get_shape()
            )
        model, report = type(outline).from_pretrained(
            None,
            config=outline.config,
            state_dict=weights,
            dtype=hardware.torch_dtype,
            attn_implementation=loading.attention_kernel(outline.config),
            generation_config=loading.load_generation_config(source),
            output_loading_info=True,
        )
    loading.check_complete(source, sorted(report["missing_keys"]))
    return model.eval().requires_grad_(False)


def _fill(
    model: Any, unread: Unread, adapter: Adapter | None, kind: Packed | None, dtype: torch.dtype
) -> None:
    linears = set(packable(model))

    def waits(name: str) -> bool:
        module = model.get_submodule(name)
        return getattr(module, "weight", None) in unread or bool(adapter and adapter.changes(module))

    # What is whole already goes first, since packing it makes room for the rest.
    for name in sorted((name for name, _ in model.named_modules()), key=waits):
        module = model.get_submodule(name)
        merged = adapter is not None and adapter.changes(module)
        if name in linears and module.weight in unread:
            path, stored_name = unread.pop(module.weight)
            with safe_open(path, "pt") as file:  # a mapping of its own, which ends with the tensor
                module.weight.data = file.get_tensor(stored_name)
            if kind is not Int8Linear:  # that converts a few rows at a time
                module.weight.data = module.weight.data.to(dtype, copy=not kind)
        if adapter and merged:
            adapter.merge_into(module)
        if kind and name in linears:
            model.set_submodule(name, kind(module.weight.detach(), module.bias))
            trim_heap()  # or the gaps that packing leaves add a quarter to an int8 model
