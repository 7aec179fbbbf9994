"""The model options, declared once for ``load``, every command, ``DECISION_<NAME>`` and ``decision.toml``.

Imported for ``--help``, so nothing here may be slow to import.
"""

from dataclasses import dataclass, field, fields
from typing import Any

from decision.core.errors import InputError, quote, suggest
from decision.core.limits import MAX_ROTATIONS

STARTER_MODEL = "google/flan-t5-base"


def _option(default: object, metavar: str, text: str, *, choices: tuple[str, ...] = (), in_file: bool = True) -> Any:
    return field(default=default, metadata={"metavar": metavar, "help": text, "choices": choices, "in_file": in_file})


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    model: str | None = _option(None, "MODEL", f"A folder or a hub id. Default: the starter model, {STARTER_MODEL}.")
    revision: str | None = _option(None, "REV", "The hub branch, tag or commit.")
    backend: str = _option(
        "auto", "NAME", "auto takes the fast path where it applies.", choices=("auto", "fast", "reference")
    )
    device: str = _option("auto", "DEVICE", "auto, cpu, cuda, cuda:N or mps.")
    precision: str = _option(
        "auto",
        "NAME",
        "auto takes bf16 only where it is native.",
        choices=("auto", "float32", "bf16", "fp8", "fp8-weight", "int8"),
    )
    prompt: str = _option("auto", "FORMAT", "auto, startlux or plain. auto goes by the model's folder.")
    rotations: int = _option(1, "N", "Average over up to N orders of the options. Default: 1.")
    adapter: str | None = _option(None, "DIR", "Heads or a LoRA adapter, as `decision train` writes them.")
    calibration: str | None = _option(
        None, "FILE|none", "A calibration file. Default: calibration.json in the model's folder."
    )
    force_calibration: bool = _option(False, "", "Use the calibration even if it was fitted for another model.")
    max_error: float | None = _option(
        None, "RATE", "Mark the answers that may be automated at this error level, which the calibration certifies."
    )
    # Not read from decision.toml: a file in a folder that one has just cloned must not be able to ask for this.
    trust_remote_code: bool = _option(False, "", "Run Python code that comes with the model.", in_file=False)

    def __post_init__(self) -> None:
        for option in fields(self):
            value, choices = getattr(self, option.name), option.metadata["choices"]
            kind: Any = option.type
            if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
                expected = {int: "a whole number", float | None: "a fraction", bool: "true or false"}.get(kind, "text")
                raise InputError(f"expected {expected}, not {quote(value)}.", (option.name,))
            if choices and value not in choices:
                raise InputError(f"{quote(value)} is not known. {suggest(str(value), choices)}", (option.name,))
        if self.max_error is not None and not 0 < self.max_error < 1:
            raise InputError(f"expected a fraction such as 0.05, not {self.max_error}.", ("max_error",))
        if not 1 <= self.rotations <= MAX_ROTATIONS:
            raise InputError(f"expected 1 to {MAX_ROTATIONS}, not {self.rotations}.", ("rotations",))
