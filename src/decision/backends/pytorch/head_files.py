"""Reading the small files that hold a checkpoint's own head, in formats and types that only PyTorch knows."""

from pathlib import Path

import torch
from safetensors.torch import load_file

from decision.backends.local import Logits
from decision.support.errors import ModelError


def read_matrix(path: Path, rounded_to: str) -> Logits:
    """The file's ``weight`` in float32, after rounding to the type of that name."""
    return load_file(path)["weight"].to(getattr(torch, rounded_to)).float().numpy().copy()


def read_pickle(path: Path) -> object:
    """Tensors and plain values alone, so that the file can run no code."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # Unpickling raises many classes, and torch's message suggests running the file's code.
        fault = f"{path} is damaged, or holds more than the tensors and plain values of a head"
        raise ModelError(f"{fault}. Download or copy it again, or use another model.") from error
