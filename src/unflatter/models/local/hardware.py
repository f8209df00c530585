"""Choosing the device and the number type, and asking how much memory there is."""

import ctypes
import gc
import platform
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from unflatter.errors import InputError, ModelError

GIB = 2**30
_TORCH_TYPES = {
    "float32": torch.float32,
    "bfloat16": torch.bfloat16,
    "float16": torch.float16,
    "int8": torch.float32,  # only the linear layers are quantised
}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: str

    @property
    def torch_dtype(self) -> torch.dtype:
        return _TORCH_TYPES[self.dtype]


def choose_hardware(device: str | None = None, dtype: str | None = None) -> Hardware:
    """The fastest device and number type here, unless they are named."""
    if dtype is not None and dtype not in _TORCH_TYPES:
        raise InputError(f"{dtype!r} is not a number type. Choose from {', '.join(_TORCH_TYPES)}.")
    place = _named_device(device or ("cpu" if dtype == "int8" else _best_device()))
    if dtype == "int8" and place.type != "cpu":
        raise InputError("int8 runs only on the CPU. Leave out the device, or choose another number type.")
    return Hardware(place, dtype or _best_dtype(place))


def avoid_cudnn_attention(hardware: Hardware) -> None:
    """cuDNN builds and keeps a graph for each shape of input, and ours changes at every step.

    The switch is the whole process's. It is not put back, since another model's thread may be at work.
    """
    if hardware.device.type == "cuda":
        torch.backends.cuda.enable_cudnn_sdp(False)


def free_memory(device: torch.device) -> int:
    """Bytes that can still be allocated on `device`."""
    if device.type == "cuda":
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + unused
    available: int = psutil.virtual_memory().available  # Apple's GPU shares the main memory
    limit = Path("/sys/fs/cgroup/memory.max")  # a container sees its host's memory, but cannot use it
    if limit.exists() and (text := limit.read_text().strip()).isdigit():
        return min(available, int(text) - int(psutil.Process().memory_info().rss))
    return available


def release_memory() -> None:
    """Hand back the memory of weights that are no longer used."""
    gc.collect()
    trim_heap()


def trim_heap() -> None:
    if platform.libc_ver()[0] == "glibc":  # it keeps freed memory unless it is told otherwise
        ctypes.CDLL(None).malloc_trim(0)


def _best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


def _named_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise InputError(f"{name!r} is not a device. Write cpu, cuda, cuda:N or mps.") from error
    counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if (device.index or 0) >= counts.get(device.type, 0):
        raise ModelError(f"PyTorch finds no device {name} here. Leave it out to use the best one there is.")
    return device


def _best_dtype(device: torch.device) -> str:
    # Emulated bfloat16 is about five times slower than float32; native, about five times faster.
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    elif device.type == "mps":
        native = torch.backends.mps.is_macos_or_newer(14, 0)
    else:
        features = torch.cpu.get_capabilities()
        native = bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return "bfloat16" if native else "float32"
