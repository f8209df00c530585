"""Training an adapter, and measuring a model's loss. docs/tuning.md#hardware says what runs where."""

import json
import shutil
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from datetime import date, timedelta
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from unflatter.errors import InputError, ModelError, require
from unflatter.models.local.hardware import GIB, Hardware, choose_hardware, free_memory, release_memory
from unflatter.models.local.loading import (
    context_window,
    has_plain_attention,
    load_config,
    load_generation_config,
    load_model,
    load_tokenizer,
    no_loading_bar,
    outline,
    stop_tokens,
)
from unflatter.models.local.packing import pack_linears
from unflatter.models.local.prompts import TEMPLATE_DATE, Prompter
from unflatter.models.local.source import ModelSource, find_chat_source, find_source
from unflatter.seeds import digest
from unflatter.tuning.encoding import EncodedChat, Encoder, in_training_order
from unflatter.tuning.options import Recipe
from unflatter.tuning.sft import (
    TrainingSetup,
    devices_for,
    last_checkpoint,
    losses_in,
    run_on,
    takes_shortcuts,
)

_RECEIPT = "training.json"  # written last, so it marks a finished adapter
_LONGEST_TRAINING_DAYS = 7
USUAL_LENGTH = 256  # tokens in a FlipFlop conversation, with room to spare
_FOUR_BITS = 0.55  # bytes for a weight, with its share of the scales
_TRAINED_WEIGHT = 16  # bytes: the value, its gradient and Adam's two averages


@dataclass(frozen=True)
class Trained:
    conversations: int
    tokens: int  # in one epoch
    steps: int
    first_loss: float  # means over the first and the last tenth of the steps
    last_loss: float
    template_date: str | None = None  # what the chat template was told that today is, if it asks


@dataclass(frozen=True)
class _Encoded:
    examples: list[EncodedChat]
    key: str  # a hash of everything that decides the adapter's weights
    template_date: str | None


def check_fits(base: str, recipe: Recipe, device: str | None = None, dtype: str | None = None) -> None:
    """Refuse what cannot be trained here. It reads no weights, so it can come before any slow work."""
    source = _base_source(base)
    load_tokenizer(source)
    _plan_devices(source, recipe, choose_hardware(device, dtype), USUAL_LENGTH)


def train_adapter(
    base: str,
    conversations: Path,
    out: Path,
    recipe: Recipe,
    *,
    seed: int = 0,
    device: str | None = None,
    dtype: str | None = None,
    merge: bool = False,
    progress: bool = True,
    cache: Path | None = None,
    template_arguments: Mapping[str, Any] | None = None,
) -> Trained:
    """Write a PEFT adapter into `out`, and with `merge` a whole model into `out`/merged.

    A second call resumes. `conversations` is chat JSONL.
    `cache` is a folder that saves a CPU work in later epochs and calls.
    """
    source, hardware = _base_source(base), choose_hardware(device, dtype)

    def encoded_on(today: date) -> _Encoded:
        encoder = _encoder(source, template_arguments, today)
        examples = encoder.read(conversations)
        lessons = [(example.tokens, example.reply_start) for example in examples]
        key = digest(source.revision, lessons, recipe.model_dump(), seed, hardware.dtype)[:16]
        return _Encoded(examples, key, encoder.prompter.template_date)

    encoded = _with_original_date(out, encoded_on)
    examples, key = encoded.examples, encoded.key
    checkpoints = out / f"checkpoints-{key}"
    if not (out / _RECEIPT).exists():
        devices, share = _plan_devices(source, recipe, hardware, max(len(e.tokens) for e in examples))
        ordered = in_training_order(examples, recipe.epochs, seed)
        run_on(devices, TrainingSetup(source, ordered, share, seed, checkpoints, cache, progress))
        release_memory()
        _finish(out, checkpoints, encoded)
    receipt = json.loads((out / _RECEIPT).read_bytes())
    if receipt.pop("key") != key:
        raise InputError(f"{out} holds an adapter from other data or settings. Choose another folder.")
    shutil.rmtree(checkpoints, ignore_errors=True)
    if merge and not (out / "merged").exists():
        _save_merged(out)
    return Trained(**receipt)


def ordinary_loss(
    model: str,
    conversations: Path,
    *,
    device: str | None = None,
    dtype: str | None = None,
    template_arguments: Mapping[str, Any] | None = None,
) -> list[float]:
    """For each conversation, the mean loss of its last reply, in nats a token. `model` may be an adapter."""
    source, hardware = find_chat_source(model), choose_hardware(device, dtype)
    examples = _encoder(source, template_arguments).read(conversations)
    loaded = load_model(source, hardware)
    if has_plain_attention(loaded.config) or hardware.dtype == "int8":
        pack_linears(loaded, int8=hardware.dtype == "int8")
    losses = [_reply_loss(loaded, example) for example in examples]
    del loaded
    release_memory()
    return losses


def _base_source(base: str) -> ModelSource:
    """A folder is named in full, so that its adapter loads from anywhere."""
    folder = Path(base).expanduser()
    return find_source(str(folder.resolve()) if folder.is_dir() else base)


def _with_original_date(out: Path, encoded_on: Callable[[date], _Encoded]) -> _Encoded:
    """The examples with the date that the training in `out` began with, or else with the pinned one.

    Older folders were given the real date and did not store it. Their files' times show where to look.
    """
    pinned, receipt = encoded_on(TEMPLATE_DATE), out / _RECEIPT
    stored = json.loads(receipt.read_bytes()) if receipt.exists() else {}
    if stored.get("template_date"):
        return encoded_on(date.fromisoformat(stored["template_date"]))
    begun = (
        {stored["key"]: receipt}
        if stored
        else {p.name.partition("-")[2]: p for p in out.glob("checkpoints-*")}
    )
    if not begun or not pinned.template_date or pinned.key in begun:
        return pinned
    last_day = date.fromtimestamp(max(path.stat().st_mtime for path in begun.values()))
    tries = (encoded_on(last_day - timedelta(days)) for days in range(_LONGEST_TRAINING_DAYS))
    return next((each for each in tries if each.key in begun), pinned)


def _encoder(
    source: ModelSource, template_arguments: Mapping[str, Any] | None, today: date = TEMPLATE_DATE
) -> Encoder:
    tokenizer, whole = load_tokenizer(source), source.base or source
    window = context_window(load_config(whole))
    stops = stop_tokens(load_generation_config(whole), tokenizer)
    return Encoder(Prompter(tokenizer, template_arguments, today), stops, tokenizer.eos_token_id, window)


def _plan_devices(
    source: ModelSource, recipe: Recipe, hardware: Hardware, length: int
) -> tuple[list[Hardware], Recipe]:
    """The devices to train on, and the recipe for each. Refuses a job that they cannot run."""
    if hardware.device.type == "cuda":
        require("train", "bitsandbytes")
    if hardware.dtype == "int8" and not takes_shortcuts(load_config(source), hardware):
        raise InputError(f"{source.name}'s architecture cannot be trained in int8. Choose another --dtype.")
    devices = devices_for(hardware, recipe.batch_size)
    share = recipe.model_copy(update={"batch_size": recipe.batch_size // len(devices)})
    for device in devices:
        _check_memory(source, share, device, length)
    return devices, share


def _finish(out: Path, checkpoints: Path, encoded: _Encoded) -> None:
    examples = encoded.examples
    last = last_checkpoint(checkpoints)
    assert last, "the trainer saves its last step"
    for name in ("adapter_model.safetensors", "adapter_config.json"):
        shutil.copyfile(last / name, out / name)
    losses = losses_in(last)
    tenth, tokens = max(1, len(losses) // 10), sum(len(example.tokens) for example in examples)
    first_loss, last_loss = fmean(losses[:tenth]), fmean(losses[-tenth:])
    trained = Trained(len(examples), tokens, len(losses), first_loss, last_loss, encoded.template_date)
    partial = checkpoints / _RECEIPT
    partial.write_text(json.dumps({"key": encoded.key, **asdict(trained)}, indent=2) + "\n")
    partial.replace(out / _RECEIPT)


def _save_merged(out: Path) -> None:
    """In the number type that the base model is stored in."""
    source = find_chat_source(str(out))
    assert source.base
    stored = str(load_config(source.base).dtype).removeprefix("torch.")
    hardware = choose_hardware("cpu", stored if stored in ("bfloat16", "float16") else "float32")
    partial = out / "merged.partial"
    with no_loading_bar():
        load_model(source, hardware).save_pretrained(partial)
    load_tokenizer(source).save_pretrained(partial)
    partial.replace(out / "merged")
    release_memory()


@torch.inference_mode()
def _reply_loss(model: Any, example: EncodedChat) -> float:
    tokens = torch.tensor(example.tokens, device=model.device)
    reply = tokens[example.reply_start :]
    logits = model(input_ids=tokens[None, :-1], logits_to_keep=len(reply), use_cache=False).logits[0]
    return cross_entropy(logits[-len(reply) :].float(), reply).item()


def _check_memory(source: ModelSource, recipe: Recipe, hardware: Hardware, length: int) -> None:
    """`recipe.batch_size` is one device's here, and `length` is that of the longest conversation."""
    model = outline(load_config(source))
    inner, size = model.num_parameters(exclude_embeddings=True), hardware.torch_dtype.itemsize
    embeddings = (model.num_parameters() - inner) * size  # never held in four bits
    weights = embeddings + inner * (_FOUR_BITS if hardware.device.type == "cuda" else size)
    work = work_bytes(model, recipe, hardware, length)
    if weights + work > (free := free_memory(hardware.device)):
        halve = " or --dtype bfloat16" if size == 4 else ""
        remedy = (
            f"Use a smaller model{halve}."
            if weights > free
            else "Lower --batch-size, --layers or --rank, or shorten the longest conversations."
        )
        raise ModelError(
            f"Training {source.name} needs about {(weights + work) / GIB:.1f} GiB ({weights / GIB:.1f} for "
            f"its weights), but {hardware.device} has {free / GIB:.1f} GiB free. {remedy}"
        )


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
