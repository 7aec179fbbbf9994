"""The most memory that a model took while it loaded and ran."""

import threading
from typing import Self

import psutil
import torch

from decision.backends.pytorch.hardware import release_memory

_SAMPLE_SECONDS = 0.01


class PeakMemory:
    """A GPU's allocated bytes, or else this process's resident ones. The system's own peak cannot be reset."""

    def __init__(self, device: torch.device) -> None:
        self.bytes = 0
        self._device = device
        self._done = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        release_memory()  # Or the model before would count.
        if self._device.type == "cuda":
            torch.cuda.init()
            torch.cuda.reset_peak_memory_stats(self._device)
        self._watcher.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._watcher.join()
        if self._device.type == "cuda":
            self.bytes = torch.cuda.max_memory_allocated(self._device)

    def _watch(self) -> None:
        process = psutil.Process()
        while True:
            self.bytes = max(self.bytes, process.memory_info().rss)
            if self._done.wait(_SAMPLE_SECONDS):
                return
