"""How much of its device a model has taken."""

import torch


def peak_device_bytes(device: torch.device) -> int | None:
    """The most that CUDA's allocator has held, which includes the pools of CUDA graphs. None on other devices."""
    return torch.cuda.max_memory_reserved(device) if device.type == "cuda" else None
