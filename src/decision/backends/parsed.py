"""What transformers makes of a checkpoint's small files, kept as plain data so that later starts need not import it.

Importing transformers, a config class and a tokenizer class takes longer than importing torch. Whatever a stand-in
does not hold, it asks of transformers' own object, which it then loads.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from decision.support.cache import Shelf
from decision.support.storage import sha256_of
from decision.support.values import digest

_LAYOUT = 1  # Of the entries. Raise it when what is kept changes.
_LIBRARIES = ("transformers", "tokenizers")
_SHELF = Shelf("parsed", 256 * 2**20)


class StandIn:
    """Stands for an object of transformers' own."""

    def __init__(self, load: Callable[[], Any]) -> None:
        self.load_original = load


def original(value: Any) -> Any:
    """The object to hand to transformers, for a stand-in or for one of its own."""
    return value.load_original() if isinstance(value, StandIn) else value


def kept(folder: Path, patterns: Iterable[str], make: Callable[[], bytes | None]) -> bytes | None:
    """What ``make`` gives for the files that match, now or at an earlier start. None is not kept."""

    def key() -> str:
        files = sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()})
        contents = [(path.relative_to(folder).as_posix(), sha256_of(path)) for path in files]
        # The place counts too, since transformers knows a few models by their names.
        place = ascii([str(folder), str(folder.resolve())])
        return digest([_LAYOUT, _versions(), list(patterns), place, ascii(contents)])

    if (known := _SHELF.recall(before := key())) is not None:
        return bytes(known)
    if (value := make()) is not None and key() == before:
        _SHELF.tidy(len(value))
        _SHELF.keep(before, value)
    return value


@cache
def _versions() -> list[str]:
    return [version(name) for name in _LIBRARIES]


class StoredConfig(StandIn):
    """Has the attributes of a transformers config, and no others."""

    def __init__(self, record: Mapping[str, Any], load: Callable[[], Any]) -> None:
        super().__init__(load)
        self._others, self._text = frozenset(record["others"]), record["text"]
        vars(self).update(record["values"])
        for name, part in record["parts"].items():
            setattr(self, name, StoredConfig(part, lambda name=name: getattr(load(), name)))  # type: ignore[misc]

    @classmethod
    def of(cls, folder: Path, load: Callable[[], Any]) -> Self:
        """``load`` reads the config in ``folder`` with transformers."""
        load = cache(load)
        stored = kept(folder, ("config*.json",), lambda: json.dumps(_record(load())).encode())
        assert stored is not None
        return cls(json.loads(stored), load)

    def get_text_config(self, **which: bool) -> Any:
        if which or self._text is None:
            return original(self).get_text_config(**which)
        return getattr(self, self._text) if self._text else self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._others:
            raise AttributeError(f"the config has no attribute {name!r}")
        return getattr(original(self), name)


def _record(config: Any) -> dict[str, Any]:
    from transformers import PreTrainedConfig

    names = sorted(name for name in {*dir(config), *config.attribute_map} if not name.startswith("_"))
    # Some properties warn when they are read, and a setting that differs by layer raises.
    by_layer = getattr(config, "per_layer_attributes", None) or ()
    fields = [
        name for name in names if name not in by_layer and not isinstance(getattr(type(config), name, 0), property)
    ]
    found = {name: getattr(config, name) for name in fields if hasattr(config, name)}
    values = {name: value for name, value in found.items() if _is_json(value)}
    parts = {name: _record(value) for name, value in found.items() if isinstance(value, PreTrainedConfig)}
    text = config.get_text_config()
    return {
        "values": values,
        "parts": parts,
        "others": [name for name in names if name not in values and name not in parts],
        "text": "" if text is config else next((name for name in parts if found[name] is text), None),
    }


def _is_json(value: object) -> bool:
    """Whether JSON gives it back as it is, unlike a tuple or a key that is a number."""
    if type(value) is dict:
        return all(type(key) is str and _is_json(each) for key, each in value.items())
    if type(value) is list:
        return all(map(_is_json, value))
    return value is None or type(value) in (bool, int, float, str)
