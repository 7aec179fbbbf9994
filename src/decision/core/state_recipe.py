"""The state recipe: how a row becomes a state. Heads and certificates hold only for states that were made alike."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Self

from pydantic import BaseModel, Field

from decision.core.answers import Notice
from decision.core.requests import Request
from decision.support.errors import quote
from decision.support.values import Json, is_blank

OTHER_STATE = "other_state"  # The code of the warning that ``mismatch`` gives.

_NAMES_SHOWN = 6


class StateRecipe(BaseModel, frozen=True):
    """One column gives the bare text, whatever its name. Several give an object with these keys, in this order."""

    columns: dict[str, str] = Field(min_length=1)  # By key.

    @classmethod
    def of(cls, states: Iterable[Json], columns: Mapping[str, str]) -> Self | None:
        """What these states have in common, if anything. ``columns`` are the table's that they came from, by key."""
        shapes = {_shape(state) for state in states if not is_blank(state)}
        if len(shapes) != 1 or (keys := shapes.pop()) is None or len(keys) == 1:
            return None
        if not keys:
            return cls(columns={"state": next(iter(columns.values()), "state")})
        return cls(columns={key: columns.get(key, key) for key in keys})

    @property
    def is_text(self) -> bool:
        return len(self.columns) == 1

    def __str__(self) -> str:
        return listed(self.columns.values())

    def makes_states_like(self, other: "StateRecipe") -> bool:
        return (self.is_text and other.is_text) or list(self.columns) == list(other.columns)

    def match(self, names: Iterable[str]) -> dict[str, str]:
        """By key and in the recipe's order, those of the names that are its columns, in any case or spelling."""
        given = {name: name for name in names}
        given = {_folded(name): name for name in given} | given
        tries = {key: (column, _folded(column), key, _folded(key)) for key, column in self.columns.items()}
        found = {key: next((given[name] for name in each if name in given), None) for key, each in tries.items()}
        return {key: name for key, name in found.items() if name is not None}

    def applied_to(self, request: Request) -> Request:
        """An object of the recipe's columns gets its order and keys. Any other state stays as it is."""
        state = request.state
        if not isinstance(state, Mapping) or len(state) != len(self.columns):
            return request
        if self.is_text:
            (text,) = state.values()
            return replace(request, state=text) if isinstance(text, str) else request
        if list(state) == list(self.columns) or len(set((found := self.match(state)).values())) < len(state):
            return request
        return replace(request, state={key: state[name] for key, name in found.items()})

    def mismatch(self, request: Request) -> Notice | None:
        """The warning for a state that the recipe cannot have made, even with its keys put in order."""
        state = self.applied_to(request).state
        if is_blank(state) or (shape := _shape(state)) == (() if self.is_text else tuple(self.columns)):
            return None
        found = f"an object with {listed(shape)}" if shape else "plain text" if shape == () else "no text or object"
        wanted = "plain text" if self.is_text else f"an object with {listed(self.columns)}"
        cause = f"the state is {found}, but the model was trained or calibrated on {wanted}"
        return Notice("other_state", f"{cause}, so no threshold holds. Give it that.")


def listed(names: Iterable[str]) -> str:
    shown = [quote(name, 40) for name in names]
    return " + ".join(shown[:_NAMES_SHOWN]) + (" + …" if len(shown) > _NAMES_SHOWN else "")


def _shape(state: Json) -> tuple[str, ...] | None:
    """An object's keys, none for text, and None for anything else."""
    return () if isinstance(state, str) else tuple(state) if isinstance(state, Mapping) else None


def _folded(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())
