"""One function for each command, under its name (``evaluate`` for ``eval``), with its flags as keywords.

The commands call these and print what they return. Each lives in the module of its name with an underscore before it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from decision.api._ask import ask
    from decision.api._batch import batch
    from decision.api._calibrate import calibrate
    from decision.api._check import check
    from decision.api._compare import compare
    from decision.api._evaluate import evaluate
    from decision.api._export import export
    from decision.api._gate import gate
    from decision.api._label import label
    from decision.api._latency import latency
    from decision.api._mcp import mcp
    from decision.api._monitor import monitor
    from decision.api._quantize import quantize
    from decision.api._report import report
    from decision.api._serve import serve
    from decision.api._train import train
else:

    def __getattr__(name: str) -> object:
        """Imported on first use, so that no command waits for another's libraries."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}._{name}"), name)

    def __dir__() -> list[str]:
        return list(__all__)


__all__ = ["ask", "batch", "calibrate", "check", "compare", "evaluate", "export"]
__all__ += ["gate", "label", "latency", "mcp", "monitor", "quantize", "report", "serve", "train"]
