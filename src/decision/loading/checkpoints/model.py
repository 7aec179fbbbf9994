"""What a checkpoint's family makes of it, before any weights are fetched."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from decision.backends.checkpoint import Checkpoint
from decision.core.seams import Scorer
from decision.loading.options import ModelOptions

if TYPE_CHECKING:
    from decision.backends.pytorch.build import EnginePlan

TorchPlan: TypeAlias = "EnginePlan"  # Named here, since importing the class imports torch.


@dataclass(frozen=True)
class LocalModel(ABC):
    """A checkpoint with its tokenizer and its way of reading, for this process to run."""

    checkpoint: Checkpoint
    config: Any  # As transformers reads it.
    description: str  # For ``decision check``.
    image_obstacle: str | None  # What the folder itself lacks for images, in words that follow its name.

    @abstractmethod
    def torch_plan(self, options: ModelOptions) -> TorchPlan:
        """Where, in what precision and on which engine PyTorch will run it."""

    @abstractmethod
    def torch_scorer(self, plan: TorchPlan) -> Scorer:
        """Load the weights."""
