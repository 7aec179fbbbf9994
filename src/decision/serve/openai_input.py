"""Checking the fields of OpenAI's ``/v1/decisions`` by its SDK's types, and reading its ``input`` as a state."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from decision.core.marks import MARK
from decision.core.questions import as_text
from decision.serve.refusals import Refusal
from decision.support.errors import quote, suggest

Path: TypeAlias = tuple[str | int, ...]
Kinds: TypeAlias = type | tuple[type, ...]

TEXT_OR_PARTS = (str, list)
_WORDS = {str: "text", list: "a list", dict: "an object", bool: "a boolean"}


def invalid(message: str, path: Path, code: str | None = "invalid_value") -> Refusal:
    return Refusal(400, message, path, code=code)


def require_kind(value: object, kinds: Kinds, path: Path) -> None:
    if not isinstance(value, kinds):
        expected = " or ".join(_WORDS[each] for each in (kinds if isinstance(kinds, tuple) else (kinds,)))
        raise invalid(f"expected {expected}, not {quote(value)}.", path, "invalid_type")


def require_length(items: list[Any], path: Path, fewest: int = 1, most: int | None = None) -> None:
    if len(items) < fewest:
        code = "array_below_min_length" if items else "empty_array"
        raise invalid(f"expected {fewest} or more, not {len(items)}.", path, code)
    if most is not None and len(items) > most:
        raise invalid(f"expected at most {most}, not {len(items):,}.", path, "array_above_max_length")


@dataclass(frozen=True)
class Shape:
    """An object's fields, each with the classes of its values. An optional one may be null."""

    required: Mapping[str, Kinds]
    optional: Mapping[str, Kinds] = field(default_factory=dict)

    def check(self, value: Any, path: Path, *tags: str) -> None:
        """``tags`` are further fields, by which this shape was chosen."""
        require_kind(value, dict, path)
        known = {**self.required, **self.optional}
        for key, item in value.items():
            if key not in (*known, *tags):
                fault = f"there is no field {quote(key)}. {suggest(key, [*tags, *known])}"
                raise invalid(fault, (*path, key) if key.isprintable() else path, "unknown_parameter")
            if key in self.required or (key in known and item is not None):
                require_kind(item, known[key], (*path, key))
        for key in self.required:
            if key not in value:
                raise invalid("missing. This field is required.", (*path, key), "missing_required_parameter")


def checked_tag(value: Any, path: Path, shapes: Mapping[str, Shape], tag: str = "type", *more: str) -> str:
    """The value of ``tag``, which names the shape that the object has been checked against."""
    require_kind(value, dict, path)
    if tag not in value:
        raise invalid(f"missing. {suggest('', shapes)}", (*path, tag), "missing_required_parameter")
    if not isinstance(name := value[tag], str) or name not in shapes:
        raise invalid(f"{quote(name)} is not allowed here. {suggest('', shapes)}", (*path, tag))
    shapes[name].check(value, path, tag, *more)
    return name


_CACHE = {"prompt_cache_breakpoint": dict}
_PARTS = {
    "input_text": Shape({"text": str}, _CACHE),
    "input_image": Shape({"image_url": str}, {"detail": str, **_CACHE}),
    "input_json": Shape({"data": (dict, list)}),
    "output_text": Shape({"text": str}),
    "refusal": Shape({"refusal": str}),
}
_MESSAGE = Shape({"content": TEXT_OR_PARTS})
_ROLES = dict.fromkeys(("user", "system", "developer"), _MESSAGE)
_ROLES["assistant"] = Shape(_MESSAGE.required, {"phase": str})
_RECORD = {"id": str, "status": str}
_ITEMS = {
    "message": _MESSAGE,  # Its role has the shape.
    "function_call": Shape({"call_id": str, "name": str, "arguments": str}, {"namespace": str, **_RECORD}),
    "custom_tool_call": Shape({"call_id": str, "name": str, "input": str}, {"namespace": str, **_RECORD}),
    "function_call_output": Shape({"call_id": str, "output": TEXT_OR_PARTS}, _RECORD),
    "custom_tool_call_output": Shape({"call_id": str, "output": TEXT_OR_PARTS}, _RECORD),
}
# The parts that each may hold.
_HOLDS = {
    "user": ("input_text", "input_image", "input_json"),
    "system": ("input_text",),
    "developer": ("input_text",),
    "assistant": ("output_text", "refusal"),
    "output": ("input_text", "input_image"),
    "instructions": ("input_text", "input_json"),
}


class InputReader:
    """One request's. Each image leaves a mark in the text, and is kept with its place in the body."""

    def __init__(self) -> None:
        self.images: dict[Path, str] = {}
        self._calls: set[tuple[str, str]] = set()

    def state(self, given: str | list[Any]) -> Any:
        """A user's messages are their content. Any other list stays one, so that the model sees who said what."""
        if isinstance(given, str):
            return given
        require_length(given, ("input",))
        items = [self._item(item, ("input", at)) for at, item in enumerate(given)]
        return _joined([each["content"] for each in items]) if all(e.get("role") == "user" for e in items) else items

    def content(self, given: str | list[Any], path: Path, holder: str) -> Any:
        if isinstance(given, str):
            return given
        require_length(given, path)
        shapes = {name: _PARTS[name] for name in _HOLDS[holder]}
        return _joined([self._part(part, (*path, at), shapes) for at, part in enumerate(given)])

    def _item(self, item: Any, path: Path) -> dict[str, Any]:
        require_kind(item, dict, path)
        if item.get("type", "message") == "message":
            role = checked_tag(item, path, _ROLES, "role", "type")
            return {"role": role, "content": self.content(item["content"], (*path, "content"), role)}
        kind = checked_tag(item, path, _ITEMS)
        read = {"type": kind} | {key: item[key] for key in _ITEMS[kind].required}
        call = kind.removesuffix("_output"), item["call_id"]
        if "output" not in item:
            self._calls.add(call)
            return read
        if call not in self._calls:
            raise invalid(f"no {call[0]} before this output has the id {quote(call[1])}.", (*path, "call_id"))
        return read | {"output": self.content(item["output"], (*path, "output"), "output")}

    def _part(self, part: Any, path: Path, shapes: Mapping[str, Shape]) -> Any:
        (key,) = shapes[checked_tag(part, path, shapes)].required
        if key != "image_url":
            return part[key]
        if not part[key].startswith("data:"):
            raise invalid("this server fetches nothing. Send the image as a data URL.", (*path, key), None)
        self.images[*path, key] = part[key]
        return MARK


def _joined(pieces: list[Any]) -> Any:
    """JSON that stands alone stays JSON, as a state recipe expects it."""
    texts = (each if isinstance(each, str) else as_text(each) or "" for each in pieces)
    return pieces[0] if len(pieces) == 1 else "\n\n".join(texts)
