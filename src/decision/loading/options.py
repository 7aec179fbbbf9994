"""The model options, declared once for ``load``, every command, ``DECISION_<NAME>`` and ``decision.toml``.

Imported for ``--help``, so nothing here may be slow to import.
"""

import math
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from decision.support.errors import InputError, quote
from decision.support.limits import MAX_ROTATIONS
from decision.support.paths import user_path

STARTER_MODEL = "google/flan-t5-base"

CASCADE_BELOW = 0.9

REMOTE_ENGINES = ("openai", "openrouter", "typesafe", "llama", "vllm")
REMOTE_OPTIONS = ("url", "extra_body", "connections", "request_timeout", "max_spend")

_MOST_CONNECTIONS = 256
_EXPECTED = {int: "a whole number", int | None: "a whole number", float | None: "a number", bool: "true or false"}


class UrlFromFile(str):
    """An address that a settings file gave. The file may have come with a cloned folder, so no key is sent there."""


def _option(default: object, metavar: str, text: str, *, choices: tuple[str, ...] = (), in_file: bool = True) -> Any:
    return field(default=default, metadata={"metavar": metavar, "help": text, "choices": choices, "in_file": in_file})


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    model: str | None = _option(
        None,
        "MODEL",
        "A folder, a hub id, a .gguf file, or openai:, openrouter:, typesafe:, llama: or vllm: and a name. "
        f"Default: the starter model, {STARTER_MODEL}.",
    )
    revision: str | None = _option(None, "REV", "The hub branch, tag or commit.")
    backend: str = _option(
        "auto",
        "NAME",
        "auto takes MLX on Apple Silicon, and elsewhere the fast path where it applies.",
        choices=("auto", "fast", "reference", "mlx"),
    )
    device: str = _option("auto", "DEVICE", "auto, cpu, cuda, cuda:N or mps.")
    precision: str = _option(
        "auto",
        "NAME",
        "auto takes bf16 only where it is native.",
        choices=("auto", "float32", "bf16", "fp8", "fp8-weight", "int8"),
    )
    prompt: str = _option(
        "auto",
        "FORMAT",
        "auto goes by the model's folder.",
        choices=("auto", "startlux", "plain", "question-first", "smolvlm", "basal-1", "basal-2"),
    )
    rotations: int = _option(1, "N", "Average over up to N orders of the options. Default: 1.")
    adapter: str | None = _option(None, "DIR", "Heads or a LoRA adapter, as `decision train` writes them.")
    calibration: str | None = _option(
        None, "FILE|none", "A calibration file. Default: calibration.json in the model's folder."
    )
    force_calibration: bool = _option(False, "", "Use the calibration even if it was fitted for another model.")
    max_error: float | None = _option(
        None, "RATE", "Mark the answers that may be automated at this error level, which the calibration certifies."
    )
    deterministic: bool = _option(
        False, "", "Give bit-identical reruns: each prompt is read alone, and nothing is cached."
    )
    allow_slow: bool = _option(False, "", "Run a hybrid model on CUDA without its fast kernels.")
    cascade_to: str | None = _option(
        None, "MODEL", "A second model for the questions that the first is unsure of, or a .toml file of its options."
    )
    cascade_below: float | None = _option(
        None, "P", f"Pass on the answers with a lower probability. Default: {CASCADE_BELOW}."
    )
    url: str | None = _option(None, "URL", "The server of a remote model. Keys come from the environment.")
    extra_body: str | None = _option(None, "JSON", "Fields to add to each request to the server.")
    connections: int | None = _option(None, "N", "How many requests the server gets at once.")
    request_timeout: float | None = _option(None, "SECONDS", "How long to wait for the server. Default: 120.")
    max_spend: float | None = _option(None, "USD", "Stop once the host has charged this much, as OpenRouter reports.")
    # Not read from decision.toml: a file in a folder that one has just cloned must not be able to ask for this.
    trust_remote_code: bool = _option(False, "", "Run Python code that comes with the model.", in_file=False)

    def __post_init__(self) -> None:
        for option in fields(self):
            value, choices = getattr(self, option.name), option.metadata["choices"]
            kind: Any = option.type
            accepted = kind | int if kind == float | None else kind
            if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):
                raise InputError(f"expected {_EXPECTED.get(kind, 'text')}, not {quote(value)}.", (option.name,))
            if choices and value not in choices:
                raise InputError(f"{quote(value)} is not one of {', '.join(choices)}.", (option.name,))
        for name, expected, above, below in (
            ("max_error", "a fraction such as 0.05", 0, 1),
            ("cascade_below", "a probability such as 0.8", 0, 1),
            ("rotations", f"1 to {MAX_ROTATIONS}", 0, MAX_ROTATIONS + 1),
            ("connections", f"1 to {_MOST_CONNECTIONS}", 0, _MOST_CONNECTIONS + 1),
            ("request_timeout", "seconds, more than 0 and less than a day", 0, 86_400),
            ("max_spend", "an amount above 0", 0, math.inf),
        ):
            if (value := getattr(self, name)) is not None and not above < value < below:
                raise InputError(f"expected {expected}, not {value}.", (name,))

    @property
    def name(self) -> str:
        return STARTER_MODEL if self.model is None else self.model

    @property
    def served(self) -> bool:
        """Whether another program runs the model."""
        return bool(self.remote or self.gguf)

    @property
    def remote(self) -> tuple[str, str] | None:
        """The engine and the name after its colon, for a model on a server."""
        engine, colon, name = (self.model or "").partition(":")
        return (engine, name.strip()) if colon and engine in REMOTE_ENGINES else None

    @property
    def gguf(self) -> Path | None:
        """The model's path, if it is a file for a llama-server of our own."""
        path = user_path(self.model or "")
        return path if not self.remote and path.suffix.lower() == ".gguf" and not path.is_dir() else None

    def refuse(self, names: tuple[str, ...], subject: str) -> None:
        """Ignoring an option that does not apply would let a user believe in a setting that had no effect."""
        for option in fields(self):
            if option.name in names and getattr(self, option.name) != option.default:
                raise InputError(f"--{option.name.replace('_', '-')} does not apply to {subject}. Leave it out.")
