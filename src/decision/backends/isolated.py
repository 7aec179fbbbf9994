"""The backend for ``--deterministic``."""

from collections.abc import Sequence

from decision.backends.local import LocalBackend
from decision.core.prompts import Prompt
from decision.core.seams import Hidden, Reading
from decision.support.errors import DecisionError


class IsolatedBackend(LocalBackend):
    """Reads each prompt by itself, because a batch's shape decides the order of the sums, and so the last bits."""

    def read(self, prompts: Sequence[Prompt]) -> list[Reading | DecisionError]:
        read = super().read
        return [read([prompt])[0] for prompt in prompts]

    def hidden_states(self, prompts: Sequence[Prompt], layers: Sequence[int]) -> list[Hidden | DecisionError]:
        read = super().hidden_states
        return [read([prompt], layers)[0] for prompt in prompts]
