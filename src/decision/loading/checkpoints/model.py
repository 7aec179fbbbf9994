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
class PreparedModel(ABC):
    """A checkpoint with its tokenizer and its way of reading, for this process to run."""

    checkpoint: Checkpoint
    config: Any  # As transformers reads it, or a stand-in for that.
    description: str  # For ``decision check``.
    image_obstacle: str | None  # What the folder itself lacks for images, in words that follow its name.

    @property
    def hears_audio(self) -> bool:
        return False

    @abstractmethod
    def open(self, options: ModelOptions) -> Scorer:
        """Load the weights."""


@dataclass(frozen=True)
class LocalModel(PreparedModel):
    """One that runs on our PyTorch engines, which ``check`` and ``quantize`` plan before they load it."""

    def open(self, options: ModelOptions) -> Scorer:
        return self.torch_scorer(self.torch_plan(options))

    @abstractmethod
    def torch_plan(self, options: ModelOptions) -> TorchPlan:
        """Where, in what precision and on which engine PyTorch will run it."""

    @abstractmethod
    def torch_scorer(self, plan: TorchPlan) -> Scorer:
        """Load the weights."""
