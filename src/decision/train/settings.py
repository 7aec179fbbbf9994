"""What ``train`` is asked to do, and where it writes."""

import math
from dataclasses import dataclass

from decision.support.errors import InputError, quote, suggest

METHODS = ("head", "finetune", "lora", "cluster")
AUTO = "auto"  # As the model.
CHECKPOINT_FILE = "checkpoint.safetensors"
HOLDOUT_FOLDER = "holdout"


@dataclass(frozen=True)
class TrainingSettings:
    """None leaves a choice to the data."""

    method: str = "head"
    holdout: float | None = None
    seed: int = 0
    steps: int | None = None
    learning_rate: float | None = None
    keep_text: bool = True
    overwrite: bool = False

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"--method {quote(self.method)} is not known. {suggest(self.method, METHODS)}")
        if self.holdout is not None and not 0 <= self.holdout < 1:
            raise InputError(f"--holdout takes a share from 0 to below 1, such as 0.3, not {self.holdout:g}.")
        if self.learning_rate is not None and not 0 < self.learning_rate < math.inf:
            raise InputError(f"--learning-rate takes a number above 0, such as 0.0002, not {self.learning_rate:g}.")
        if self.method == "cluster" and self.holdout is not None:
            raise InputError("--method cluster holds out every labelled row, and no other. Leave out --holdout.")
        if not self.takes_steps and (self.steps or self.learning_rate):
            raise InputError(
                "--steps and --learning-rate are for --method lora and finetune. A head chooses its own settings."
            )

    @property
    def takes_steps(self) -> bool:
        """Such a training writes checkpoints, and resumes."""
        return self.method in ("finetune", "lora")
