"""The model options, declared once for ``load``, every command, ``DECISION_<NAME>`` and ``decision.toml``.

Imported for ``--help``, so nothing here may be slow to import.
"""

import json
import math
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from decision.support.errors import InputError, located, quote, suggest
from decision.support.limits import MAX_ROTATIONS
from decision.support.paths import user_path

STARTER_MODEL = "google/flan-t5-base"

CASCADE_BELOW = 0.9

EXPORT_FILE = "export.json"  # By which an exported folder is known.

PROVIDERS = ("openai", "openrouter", "typesafe", "llama", "vllm")  # Each is a module of ``loading/engines``.
REMOTE_OPTIONS = ("url", "extra_body", "connections", "request_timeout", "max_spend")
LOCAL_OPTIONS = (
    "revision",
    "backend",
    "device",
    "precision",
    "prompt",
    "rotations",
    "prior_debias",
    "adapter",
    "deterministic",
)
ANSWER_OPTIONS = ("max_error", "coverage")  # They change what is said of an answer, and no score.
ENGINE_OPTIONS = (*LOCAL_OPTIONS, *REMOTE_OPTIONS)  # Each engine says which of these it takes.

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
        f"A folder, a hub id, modelscope:ID, a .gguf file, or {':, '.join(PROVIDERS[:-1])}: or {PROVIDERS[-1]}: and "
        f"a name. Default: the starter model, {STARTER_MODEL}.",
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
    prior_debias: bool = _option(False, "", "Subtract what the model makes of each letter when it has no evidence.")
    adapter: str | None = _option(None, "DIR", "A trained folder or a peft adapter, on top of --model.")
    calibration: str | None = _option(
        None, "FILE|none", "A calibration file. Default: calibration.json in the model's folder."
    )
    force_calibration: bool = _option(False, "", "Use the calibration even if it was fitted for another model.")
    max_error: float | None = _option(
        None, "RATE", "Mark the answers that may be automated at this error level, which the calibration certifies."
    )
    coverage: float | None = _option(
        None, "SHARE", "The coverage of the answer sets, among the calibration's. Default: its highest."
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
            ("coverage", "a fraction such as 0.9", 0, 1),
            ("cascade_below", "a probability such as 0.8", 0, 1),
            ("rotations", f"1 to {MAX_ROTATIONS}", 0, MAX_ROTATIONS + 1),
            ("connections", f"1 to {_MOST_CONNECTIONS}", 0, _MOST_CONNECTIONS + 1),
            ("request_timeout", "seconds, more than 0 and less than a day", 0, 86_400),
            ("max_spend", "an amount above 0", 0, math.inf),
        ):
            if (value := getattr(self, name)) is not None and not above < value < below:
                raise InputError(f"expected {expected}, not {value}.", (name,))

    @classmethod
    def of(cls, keywords: Mapping[str, Any], *, answering: bool = False) -> Self:
        """From a caller's keywords, which may hold paths or misspelt names.

        A loaded Decider as ``model`` stands for its options. Its error level and coverage count only for ``answering``.
        """
        known = [option.name for option in fields(cls)]
        if unknown := [name for name in keywords if name not in known]:
            raise InputError(f"{quote(unknown[0])} is not a model option. {suggest(unknown[0], known)}")
        if loaded := getattr(keywords.get("model"), "loaded", None):
            keywords = loaded.keywords(keywords, answering=answering)
        values: dict[str, Any] = {n: os.fspath(v) if isinstance(v, os.PathLike) else v for n, v in keywords.items()}
        return cls(**values)

    @property
    def name(self) -> str:
        return STARTER_MODEL if self.model is None else self.model

    @property
    def served(self) -> bool:
        """Whether another program runs the model."""
        return bool(self.remote or self.gguf)

    @property
    def remote(self) -> tuple[str, str] | None:
        """The provider and the name after its colon, for a model on a server."""
        engine, colon, name = (self.model or "").partition(":")
        return (engine, name.strip()) if colon and engine in PROVIDERS else None

    @property
    def gguf(self) -> Path | None:
        """The model's path, if it is a file for a llama-server of our own."""
        path = user_path(self.model or "")
        return path if not self.remote and path.suffix.lower() == ".gguf" and not path.is_dir() else None

    @property
    def exported(self) -> bool:
        """Whether the model is a folder that ``export`` wrote. Another program's may have such a file too."""
        folder = user_path(self.name)
        return os.path.isfile(folder / EXPORT_FILE) and not (folder / "config.json").is_file()  # noqa: PTH113

    def refuse(self, names: Collection[str], subject: str) -> None:
        """Ignoring an option that does not apply would let a user believe in a setting that had no effect."""
        for option in fields(self):
            if option.name in names and getattr(self, option.name) != option.default:
                raise InputError(f"--{option.name.replace('_', '-')} does not apply to {subject}. Leave it out.")


def read_options(path: Path) -> dict[str, Any]:
    """The options that the file sets. It may have come with a cloned folder, so it cannot run code or draw a key."""
    import tomllib

    with located(str(path)):
        try:
            stored = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}.") from None
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"not valid TOML in UTF-8: {error}.") from None
        except (RecursionError, ValueError):
            raise InputError("holds a value that is nested too deeply or too long to read.") from None
        settings = {key.replace("-", "_"): value for key, value in stored.items()}
        if barred := [o.name for o in fields(ModelOptions) if o.name in settings and not o.metadata["in_file"]]:
            raise InputError(f"{quote(barred[0])} cannot be set in a file. Pass --{barred[0].replace('_', '-')}.")
        if isinstance(settings.get("extra_body"), dict):
            settings["extra_body"] = json.dumps(settings["extra_body"], default=str)
        if isinstance(settings.get("url"), str):
            settings["url"] = UrlFromFile(settings["url"])
        ModelOptions.of(settings)  # A wrong name or value is reported here, with the file's name.
    return settings
