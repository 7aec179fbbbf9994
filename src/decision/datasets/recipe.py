"""Reading a table by the state recipe that was stored with a head or a calibration."""

import logging
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from decision.core.state_recipe import StateRecipe, listed
from decision.datasets.columns import Layout
from decision.datasets.options import DataOptions
from decision.support.errors import InputError

logger = logging.getLogger(__name__)

# In another file, "state" may be a place or a status, and a headerless one may have its text elsewhere.
_SAYS_NOTHING = re.compile(r"state|column \d+", re.IGNORECASE)


@dataclass(frozen=True)
class StoredRecipe:
    recipe: StateRecipe
    owner: str  # The file or folder that holds it.
    other_columns: Literal["allow", "warn", "refuse"]

    @property
    def columns(self) -> list[str]:
        """The names to expect in a header."""
        return [name for name in self.recipe.columns.values() if not _SAYS_NOTHING.fullmatch(name)]

    def columns_in(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, str]:
        """By key, the recipe's columns as these rows spell them. Empty unless they have all."""
        found = self.recipe.match({name: None for row in rows for name in row})
        if self.recipe.is_text and any(map(_SAYS_NOTHING.fullmatch, found.values())):
            return {}
        return found if len(set(found.values())) == len(self.recipe.columns) else {}

    def layout(
        self, rows: Sequence[Mapping[str, Any]], options: DataOptions, choose: Callable[[DataOptions], Layout]
    ) -> Layout:
        """The recipe's columns where the rows have them and no flag names others, in its order and under its keys."""
        present = self.columns_in(rows)
        names = options.state_columns or tuple(present.values())
        try:
            layout = choose(replace(options, state_columns=names))
        except InputError as error:
            if names or self.other_columns == "allow":
                raise
            raise InputError(f"{error.message} {self.owner} was made with {self.recipe}.", error.path) from None
        chosen = list(dict.fromkeys(layout.state.values()))
        if present and set(chosen) == set(present.values()):
            return replace(layout, state=present)
        # A column of whole objects is no text, and each of those states is held against the recipe by itself.
        whole = len(chosen) == 1 and any(isinstance(row.get(chosen[0]), dict) for row in rows)
        renamed = self.recipe.is_text and len(chosen) == 1 and not present
        if not (whole or renamed):
            self._object(chosen)
        return layout

    def _object(self, chosen: Collection[str]) -> None:
        fault = f"the state would be from {listed(chosen) or 'no column'}, but {self.owner} was made with {self.recipe}"
        remedy = "Give the file those columns under those names, and name no others with --state-column"
        remedy = "Name the one column that holds that text with --state-column" if self.recipe.is_text else remedy
        if self.other_columns == "refuse":
            raise InputError(f"{fault}. No threshold holds for other columns. {remedy}.")
        if self.other_columns == "warn":
            logger.warning("%s, so its answers may be worse. %s.", fault, remedy)
