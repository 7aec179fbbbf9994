"""Typed decisions with calibrated probabilities, read from a language model in one forward pass.

The names in ``__all__`` are the public API. Every submodule but ``api`` is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from decision.support.errors import DecisionError, InputError, ModelError

if TYPE_CHECKING:
    from decision import api
    from decision.core.answers import Answer, ChoiceAnswer, NoulAnswer, Response, ScoreAnswer
    from decision.core.compound.act import Act, ActAnswer
    from decision.core.compound.multi import Multi, MultiAnswer
    from decision.core.compound.rank import Rank, RankAnswer
    from decision.core.decider import Decider
    from decision.core.questions import Choice, Noul, Question, Score
    from decision.loading.plan import load

__all__ = ["Answer", "ChoiceAnswer", "NoulAnswer", "Response", "ScoreAnswer"]
__all__ += ["Choice", "Decider", "DecisionError", "InputError", "ModelError", "Noul", "Question", "Score", "load"]
__all__ += ["Act", "ActAnswer", "Multi", "MultiAnswer", "Rank", "RankAnswer", "api"]

# Imported on first use, so that the command line starts without NumPy or pydantic.
_HOMES = {
    "core.answers": ("Answer", "ChoiceAnswer", "NoulAnswer", "Response", "ScoreAnswer"),
    "core.compound.act": ("Act", "ActAnswer"),
    "core.compound.multi": ("Multi", "MultiAnswer"),
    "core.compound.rank": ("Rank", "RankAnswer"),
    "core.decider": ("Decider",),
    "core.questions": ("Choice", "Noul", "Question", "Score"),
    "loading.plan": ("load",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "api":
            return import_module(f"{__name__}.api")
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)
