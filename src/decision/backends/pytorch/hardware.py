"""Which device and precision to run in, and how much room they have."""

import ctypes
import gc
import os
import re
import sys
from dataclasses import dataclass

import psutil
import torch

from decision.support.errors import InputError, quote
from decision.support.threads import cgroup_words

_DTYPES = {"float32": torch.float32, "bf16": torch.bfloat16}


@dataclass(frozen=True)
class Placement:
    device: torch.device
    precision: str  # A key of _DTYPES.

    @property
    def dtype(self) -> torch.dtype:
        return _DTYPES[self.precision]


def choose_placement(device: str, precision: str) -> Placement:
    chosen = _choose_device(device)
    if precision == "auto":
        precision = "bf16" if has_native_bf16(chosen) else "float32"
    return Placement(chosen, precision)


def _choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"{quote(name)} is not known. Use auto, cpu, cuda, cuda:N or mps.", ("device",))
    device = torch.device(name)
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if (device.index or 0) >= present[device.type]:
        raise InputError(f"torch {torch.__version__} sees no {name} on this machine. Use --device auto.", ("device",))
    return device


def has_native_bf16(device: torch.device) -> bool:
    """Where bf16 is emulated it is several times slower than float32."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def has_onednn(device: torch.device) -> bool:
    """Its prepacked float32, bf16 and int8 products are used on x86 alone."""
    x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return device.type == "cpu" and x86 and torch.backends.mkldnn.is_available()


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device}, {torch.cuda.get_device_name(device)}"
    if device.type == "cpu":
        threads = torch.get_num_threads()
        return f"cpu, {torch.backends.cpu.get_cpu_capability()}, {threads} thread{'s' * (threads > 1)}"
    return str(device)


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    free = psutil.virtual_memory().available
    match cgroup_words("memory.max"), cgroup_words("memory.stat"):
        case [limit], stat if limit.isdigit() and "anon" in stat:
            return min(free, int(limit) - int(stat[stat.index("anon") + 1]))
    return free


def peak_device_bytes(device: torch.device) -> int | None:
    """The most that CUDA's allocator has held, which includes the pools of CUDA graphs. None on other devices."""
    return torch.cuda.max_memory_reserved(device) if device.type == "cuda" else None


def release_memory(*, cycles: bool = True) -> None:
    """Hand freed tensors' memory back to the system. glibc and CUDA's allocator would keep it for themselves.

    Looking for ``cycles`` of references, which transformers' models have, takes a tenth of a second.
    """
    if cycles:
        gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    trim_heap()


def trim_heap() -> None:
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def respect_cpu_quota() -> None:
    """torch starts a thread for each of the host's cores, and a container's quota then throttles them all."""
    match cgroup_words("cpu.max"):
        case [quota, period] if quota.isdigit() and "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(min(torch.get_num_threads(), max(1, int(quota) // int(period))))
