"""Training in one process for each GPU. accelerate, inside TRL's trainer, joins them up."""

import os
import socket
from collections.abc import Sequence
from dataclasses import replace
from multiprocessing.queues import SimpleQueue

import torch
from torch import distributed, multiprocessing

from unflatter.errors import ModelError, UnflatterError
from unflatter.models.local.hardware import Hardware
from unflatter.tuning.sft import TrainingSetup, run_training


def devices_for(hardware: Hardware, batch_size: int) -> list[Hardware]:
    """As many GPUs as share a batch evenly, unless one is named."""
    if hardware.device.type != "cuda" or hardware.device.index is not None:
        return [hardware]
    count = max(n for n in range(1, torch.cuda.device_count() + 1) if batch_size % n == 0)
    return [replace(hardware, device=torch.device("cuda", index)) for index in range(count)]


def run_on(devices: Sequence[Hardware], plan: TrainingSetup) -> None:
    # Even one GPU gets a process: the trainer would take them all, and its memory comes back at the end.
    if len(devices) == 1 and devices[0].device.type != "cuda":
        run_training(plan, devices[0])
        return
    errors = multiprocessing.get_context("spawn").SimpleQueue()
    try:
        # On Linux these processes end with their parent, so none is left to disturb a resumed run.
        multiprocessing.spawn(_work, (devices, plan, _free_port(), errors), len(devices))  # type: ignore[attr-defined, no-untyped-call]
    except (multiprocessing.ProcessRaisedException, multiprocessing.ProcessExitedException) as error:  # type: ignore[attr-defined]
        if not errors.empty():
            raise errors.get() from None
        cause = str(error).strip().rpartition("\n")[2]
        raise ModelError(f"A training process failed ({cause}). Run the command again to resume.") from error


def _work(
    rank: int,
    devices: Sequence[Hardware],
    plan: TrainingSetup,
    port: int,
    errors: "SimpleQueue[UnflatterError]",
) -> None:
    os.environ.update(
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT=str(port),
        WORLD_SIZE=str(len(devices)),
        LOCAL_WORLD_SIZE=str(len(devices)),
        RANK=str(rank),
        LOCAL_RANK=str(devices[rank].device.index or rank),
    )
    try:
        run_training(plan, devices[rank])
    except UnflatterError as error:
        errors.put(error)
        raise
    if distributed.is_initialized():
        distributed.destroy_process_group()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])
