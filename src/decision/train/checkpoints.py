"""The checkpoint from which a killed training resumes: named groups of tensors, and a record of its progress."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from decision.core.provenance import Provenance
from decision.support.errors import InputError
from decision.support.storage import replacing
from decision.train.results import Validation


class TrainingState(BaseModel):
    """A checkpoint's metadata."""

    format: Literal[1] = 1
    provenance: Provenance
    recipe: dict[str, str | float]  # What must stay the same, under the names that the user knows it by.
    step: int = 0
    validations: list[Validation] = []


State = TypeVar("State", bound=TrainingState)


def save_checkpoint(path: Path, state: TrainingState, parts: Mapping[str, Mapping[str, Tensor]]) -> None:
    tensors = {f"{part}/{name}": each.contiguous() for part, named in parts.items() for name, each in named.items()}
    with replacing(path) as scratch:
        save_file(tensors, scratch, {"state": state.model_dump_json()})


def read_parts(path: Path) -> defaultdict[str, dict[str, Tensor]]:
    parts: defaultdict[str, dict[str, Tensor]] = defaultdict(dict)
    with safe_open(path, framework="pt") as file:
        for key in file.keys():  # noqa: SIM118
            part, _, name = key.partition("/")
            parts[part][name] = file.get_tensor(key).clone()
    return parts


def resumed(path: Path, fresh: State) -> State:
    """The checkpoint's state, or ``fresh`` where there is none. One of another training is refused."""
    if not path.is_file():
        return fresh
    remedy = f"Run the earlier command to resume, or delete {path} to start again."
    try:
        with safe_open(path, framework="pt") as file:
            state = type(fresh).model_validate_json((file.metadata() or {}).get("state", ""))
    except (SafetensorError, ValidationError):
        raise InputError(f"{path} is damaged, or from another release. Delete it to start again.") from None
    state.provenance.require_same(fresh.provenance, str(path), remedy)
    if changed := [name for name, value in fresh.recipe.items() if state.recipe.get(name) != value]:
        raise InputError(f"{path} is of an unfinished training, and {' and '.join(changed)} changed since. {remedy}")
    return state
