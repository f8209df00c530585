"""LoRA through PEFT and TRL, from the last whole checkpoint on, in one process for each GPU."""

import json
import math
import os
import shutil
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from multiprocessing.queues import SimpleQueue
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from torch import distributed, multiprocessing, nn
from transformers import BitsAndBytesConfig, PrinterCallback, TrainerCallback, set_seed
from transformers.pytorch_utils import Conv1D
from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer

from unflatter.errors import ModelError, UnflatterError
from unflatter.models.local.hardware import Hardware, avoid_cudnn_attention
from unflatter.models.local.loading import has_plain_attention, load_model, load_tokenizer
from unflatter.models.local.source import ModelSource
from unflatter.seeds import derive_seed, digest
from unflatter.tuning.encoding import EncodedChat
from unflatter.tuning.options import Recipe
from unflatter.tuning.shortcuts import Shortcuts

_CHECKPOINTS = 20  # in a run; only the last one is kept
_WHOLE = "whole"  # an empty file, written after the rest of a checkpoint
_LINE_SECONDS = 30
_VISIBLE = "CUDA_VISIBLE_DEVICES"


@dataclass(frozen=True)
class TrainingSetup:
    source: ModelSource
    examples: Sequence[EncodedChat]  # in order, over all epochs
    recipe: Recipe  # with one process's batch size
    seed: int
    checkpoints: Path
    cache: Path | None
    progress: bool


def run_training(setup: TrainingSetup, hardware: Hardware) -> None:
    """Leaves the adapter in the last checkpoint."""
    model, shortcuts = _adapted_model(setup, hardware)
    trainer = _Trainer(
        model=model,
        args=_settings(setup, hardware),
        train_dataset=Dataset.from_list(
            [{"input_ids": e.tokens, "labels": e.labels} for e in setup.examples]
        ),
        processing_class=load_tokenizer(setup.source),
    )
    trainer.shortcuts = shortcuts
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(_Watcher(trainer.accelerator, setup))
    last = last_checkpoint(setup.checkpoints)
    trainer.train(resume_from_checkpoint=str(last) if last else None)


def last_checkpoint(checkpoints: Path) -> Path | None:
    whole = [mark.parent for mark in checkpoints.glob(f"checkpoint-*/{_WHOLE}")]
    return max(whole, key=lambda folder: int(folder.name.rpartition("-")[2]), default=None)


def losses_in(checkpoint: Path) -> list[float]:
    """One for each step so far."""
    history = json.loads((checkpoint / "trainer_state.json").read_bytes())["log_history"]
    return [entry["loss"] for entry in history if "loss" in entry]


def takes_shortcuts(config: Any, hardware: Hardware) -> bool:
    return hardware.device.type == "cpu" and has_plain_attention(config)


def four_bit(hardware: Hardware) -> Any:
    """QLoRA's way of holding the base weights, on CUDA."""
    if hardware.device.type != "cuda":
        return None
    return BitsAndBytesConfig(  # type: ignore[no-untyped-call]
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=hardware.torch_dtype,
    )


def _adapted_model(setup: TrainingSetup, hardware: Hardware) -> tuple[Any, Shortcuts | None]:
    base = load_model(setup.source, hardware, four_bit(hardware))
    depth = base.config.get_text_config().num_hidden_layers
    frozen = setup.recipe.frozen_layers(depth)
    lora = LoraConfig(
        task_type="CAUSAL_LM",
        r=setup.recipe.rank,
        lora_alpha=2 * setup.recipe.rank,
        target_modules=_linear_layers(base, depth, frozen),
        fan_in_fan_out=any(isinstance(part, Conv1D) for part in base.modules()),  # as in GPT-2
    )
    set_seed(derive_seed(setup.seed, "adapter"))
    model: Any = get_peft_model(base, lora, revision=setup.source.commit)
    # Otherwise PEFT asks the hub at every checkpoint whether the vocabulary has changed.
    model.save_pretrained = partial(model.save_pretrained, save_embedding_layers=False)
    if not takes_shortcuts(base.config, hardware):
        return model, None
    cache = setup.cache and setup.cache / digest(setup.source.revision, hardware.dtype, frozen)[:16]
    return model, Shortcuts(model, frozen, hardware.dtype == "int8", cache)


def _linear_layers(model: Any, depth: int, frozen: int) -> list[str]:
    """Their names, in the decoder's layers above the frozen ones."""
    decoder = model.get_decoder()
    stacks = [part for part in decoder.modules() if isinstance(part, nn.ModuleList) and len(part) == depth]
    upper = set(stacks[0][frozen:].modules()) if stacks else set()
    names = [n for n, part in model.named_modules() if part in upper and isinstance(part, nn.Linear | Conv1D)]
    if not names:
        raise ModelError(f"A {model.config.model_type} model has no stack of linear layers to put LoRA on.")
    return names


def _settings(setup: TrainingSetup, hardware: Hardware) -> SFTConfig:
    on_cpu = hardware.device.type == "cpu"
    return SFTConfig(
        output_dir=str(setup.checkpoints),
        seed=derive_seed(setup.seed, "trainer"),
        num_train_epochs=1,
        train_sampling_strategy="sequential",
        per_device_train_batch_size=setup.recipe.batch_size,
        learning_rate=setup.recipe.learning_rate,
        warmup_steps=0.05,
        dataset_kwargs={"skip_prepare_dataset": True},
        max_length=None,
        use_cpu=on_cpu,
        bf16=not on_cpu and hardware.torch_dtype == torch.bfloat16,
        fp16=not on_cpu and hardware.torch_dtype == torch.float16,
        activation_checkpointing=not on_cpu,
        ddp_find_unused_parameters=False,
        dataloader_pin_memory=False,
        save_steps=1 / _CHECKPOINTS,
        logging_steps=1,
        logging_nan_inf_filter=False,
        disable_tqdm=True,
        report_to="none",
    )


class _Trainer(SFTTrainer):
    shortcuts: Shortcuts | None

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        if self.shortcuts is None:
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)  # type: ignore[no-untyped-call]
        # The count covers all processes, and their gradients will be averaged.
        return self.shortcuts.loss(model, inputs) * self.accelerator.num_processes / num_items_in_batch

    def _send_telemetry(self) -> None:
        """TRL would report each run to the Hugging Face hub."""

    def create_model_card(self, *_: Any, **__: Any) -> None:
        """TRL would write one at every checkpoint."""


class _Watcher(TrainerCallback):
    """Shows progress, marks checkpoints as whole, and stops a run that has blown up."""

    def __init__(self, accelerator: Any, setup: TrainingSetup) -> None:
        self._accelerator, self._setup = accelerator, setup
        self._losses: list[float] = []
        self._shown = -math.inf

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._start_time, self._start_step = time.monotonic(), state.global_step

    def on_log(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if (loss := given["logs"].get("loss")) is None:
            return
        if not math.isfinite(loss):
            raise ModelError(
                f"The loss became {loss} at step {state.global_step}. "
                "Lower --learning-rate, or use --dtype bfloat16 or float32."
            )
        self._losses.append(loss)
        now, step, total = time.monotonic(), state.global_step, state.max_steps
        due = now - self._shown >= _LINE_SECONDS or step == total
        if due and self._setup.progress and state.is_world_process_zero:
            left = timedelta(
                seconds=round((now - self._start_time) * (total - step) / (step - self._start_step))
            )
            mean = sum(self._losses) / len(self._losses)
            print(
                f"Training: step {step:,} of {total:,}, loss {mean:.3f}, about {left} left", file=sys.stderr
            )
            self._shown, self._losses = now, []

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._accelerator.wait_for_everyone()
        if state.is_world_process_zero:
            newest = self._setup.checkpoints / f"checkpoint-{state.global_step}"
            (newest / _WHOLE).touch()
            for older in set(self._setup.checkpoints.glob("checkpoint-*")) - {newest}:
                shutil.rmtree(older)


def devices_for(hardware: Hardware, batch_size: int) -> list[Hardware]:
    """As many GPUs as share a batch evenly, unless one is named."""
    if hardware.device.type != "cuda" or hardware.device.index is not None:
        return [hardware]
    count = max(n for n in range(1, torch.cuda.device_count() + 1) if batch_size % n == 0)
    return [replace(hardware, device=torch.device("cuda", index)) for index in range(count)]


def run_on(devices: Sequence[Hardware], setup: TrainingSetup) -> None:
    # Even one GPU gets a process: the trainer would take them all, and its memory comes back at the end.
    if len(devices) == 1 and devices[0].device.type != "cuda":
        run_training(setup, devices[0])
        return
    errors = multiprocessing.get_context("spawn").SimpleQueue()
    with socket.create_server(("127.0.0.1", 0)) as server:
        free_port = server.getsockname()[1]
    try:
        with _lone_gpu_in_view(devices) as seen:
            # On Linux these processes end with their parent, so none is left to disturb a resumed run.
            multiprocessing.spawn(_work, (seen, setup, free_port, errors), len(devices))  # type: ignore[attr-defined, no-untyped-call]
    except (multiprocessing.ProcessRaisedException, multiprocessing.ProcessExitedException) as error:  # type: ignore[attr-defined]
        if not errors.empty():
            raise errors.get() from None
        cause = str(error).strip().rpartition("\n")[2]
        raise ModelError(f"A training process failed ({cause}). Run the command again to resume.") from error


@contextmanager
def _lone_gpu_in_view(devices: Sequence[Hardware]) -> Iterator[Sequence[Hardware]]:
    """The devices as new processes number them. A trainer with no rank uses every GPU that it sees.

    The others are hidden here, because a new process may start CUDA while it imports.
    """
    if len(devices) > 1:
        yield devices
        return
    before, index = os.environ.get(_VISIBLE), devices[0].device.index or 0
    os.environ[_VISIBLE] = before.split(",")[index].strip() if before else str(index)
    try:
        yield [replace(devices[0], device=torch.device("cuda", 0))]
    finally:
        if before is None:
            del os.environ[_VISIBLE]
        else:
            os.environ[_VISIBLE] = before


def _work(
    rank: int,
    devices: Sequence[Hardware],
    setup: TrainingSetup,
    port: int,
    errors: "SimpleQueue[UnflatterError]",
) -> None:
    if len(devices) > 1:
        os.environ.update(
            MASTER_ADDR="127.0.0.1",
            MASTER_PORT=str(port),
            WORLD_SIZE=str(len(devices)),
            LOCAL_WORLD_SIZE=str(len(devices)),
            RANK=str(rank),
            LOCAL_RANK=str(rank),
        )
    else:  # with a rank, even an inherited one, the trainer starts NCCL, which Windows lacks
        os.environ.pop("LOCAL_RANK", None)
    avoid_cudnn_attention(devices[rank])
    try:
        run_training(setup, devices[rank])
    except UnflatterError as error:
        errors.put(error)
        raise
    if distributed.is_initialized():
        distributed.destroy_process_group()
