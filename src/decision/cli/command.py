"""What makes a function a command: its list of parameters, and the values that it is given for them."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from decision.cli.flags.model import model_options
from decision.datasets.options import DataOptions
from decision.loading.options import ModelOptions


@dataclass(frozen=True)
class Given:
    keywords: dict[str, Any]  # For the command's function in ``decision.api``. What was not given is left out.
    json: bool
    model: ModelOptions

    def __getitem__(self, name: str) -> Any:
        return self.keywords.get(name)

    @property
    def data(self) -> DataOptions:
        return DataOptions.take(dict(self.keywords))


def command(*own: inspect.Parameter, model: Sequence[inspect.Parameter] = ()) -> Callable[..., Callable[..., None]]:
    """``model`` holds the flags that fall back on ``decision.toml``."""

    def decorate(function: Callable[[Given], None]) -> Callable[..., None]:
        @functools.wraps(function)
        def run(**values: Any) -> None:
            chosen = {each.name: values.pop(each.name) for each in model}
            options, as_json = model_options(chosen, values.pop("model_argument", None)), values.pop("json", False)
            values |= {name: getattr(options, name) for name in chosen}
            function(Given({name: value for name, value in values.items() if value is not None}, as_json, options))

        run.__signature__ = inspect.Signature([*own, *model])  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in (*own, *model)}
        return run

    return decorate
