"""A YAML document as JSON values, within the limits on size."""

import logging
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import yaml

from decision.datasets.text import too_large
from decision.support.errors import InputError, LimitError, quote
from decision.support.limits import MAX_NESTING, MAX_RECORD_BYTES, MAX_YAML_VALUES

logger = logging.getLogger(__name__)

_HAND_WRITTEN = 1 << 16  # Characters.
_WORDS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_NULLS = {"", "~", "null", "Null", "NULL"}
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)
_FRACTION = re.compile(r"-?(0|[1-9]\d{0,17})?\.\d+(e[-+]?\d{1,2})?|-?[1-9]e-\d{1,2}", re.ASCII)


class _Loader(yaml.BaseLoader):
    """Between brackets PyYAML ends unquoted text at a question mark. YAML does not, nor does libyaml."""

    _in_text = False

    def scan_plain(self) -> Any:
        self._in_text = True
        token = super().scan_plain()
        self._in_text = False
        return token

    def peek(self, index: int = 0) -> Any:
        found = super().peek(index)
        return "a" if self._in_text and found == "?" else found  # Only where the text ends is decided by peeking.


def parse_yaml(content: str, typed: bool) -> Any:
    try:
        # libyaml is ten times faster, but refuses {a:, b:}, which people write by hand.
        is_large = len(content) > _HAND_WRITTEN
        if is_large:
            _check_size(yaml.parse(content, yaml.CBaseLoader))
        root = yaml.compose(content, yaml.CBaseLoader if is_large else _Loader)
        return None if root is None else _Builder(content, typed).build(root, 0)
    except yaml.MarkedYAMLError as error:
        cause = ", ".join(filter(None, (error.context, error.problem)))
        mark = error.problem_mark
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        unquoted = any(words in cause for words in ("a flow mapping", "a flow sequence", "mapping values"))
        remedy = " Close every bracket, and put text with a colon or a bracket in quotes." * unquoted
        raise InputError(f"not valid YAML: {cause}{where}.{remedy}") from None
    except yaml.YAMLError as error:
        raise InputError(f"not valid YAML: {str(error).splitlines()[0]}.") from None
    except RecursionError:
        raise LimitError(f"nested more than {MAX_NESTING} levels deep. Flatten it.") from None


def _check_size(events: Iterable[yaml.Event]) -> None:
    """Stops at the first value past a limit, before the rest is parsed."""
    values = depth = 0
    for event in events:
        values += isinstance(event, yaml.NodeEvent)
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if values > 2 * MAX_YAML_VALUES:  # Each may have a key.
            raise _too_many_values()
        if depth > MAX_NESTING + 1:
            raise RecursionError


def _too_many_values() -> LimitError:
    return LimitError(f"more than {MAX_YAML_VALUES:,} values, with its aliases written out. Split it.")


class _Builder:
    """Turns YAML nodes into JSON values. Keys are text, and so are yes, no, on, 007, 12:30 and dates.

    Options' names and order are in fingerprints, and ruamel.yaml changes both: it reads {a:, b:} as the keys "a:" and
    "b:", and merges [*a, *b] with b's keys first.
    """

    def __init__(self, content: str, typed: bool) -> None:
        self._content = content
        self._typed = typed
        self._values = 0
        self._characters = 0

    def build(self, node: yaml.Node, depth: int) -> Any:
        self._values += 1
        if self._values > MAX_YAML_VALUES:
            raise _too_many_values()
        if depth > MAX_NESTING:
            raise RecursionError
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth)
        assert isinstance(node, yaml.ScalarNode)
        return self._text(node) if node.style else self._plain(self._text(node))

    def _text(self, node: yaml.ScalarNode) -> str:
        self._characters += len(node.value)
        if self._characters > MAX_RECORD_BYTES:
            raise too_large()
        return str(node.value)

    def _plain(self, word: str) -> Any:
        if word in _NULLS:
            return None
        if not self._typed:
            return word
        if _INTEGER.fullmatch(word):
            return int(word)
        return float(word) if _FRACTION.fullmatch(word) else _WORDS.get(word, word)

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        if node.flow_style:
            self._check_commas(node)
        for key_node, value_node in node.value:
            line = f"line {key_node.start_mark.line + 1}"
            if not isinstance(key_node, yaml.ScalarNode):
                raise InputError(f"{line}: a key is a list or an object. Put it in quotes.")
            key, typed = self._text(key_node), self._typed
            self._typed = typed and (depth, key) != (0, "questions")
            value, self._typed = self.build(value_node, depth + 1), typed
            if key == "<<" and not key_node.style:
                for base in value if isinstance(value, list) else [value]:
                    if not isinstance(base, dict):
                        raise InputError(f"{line}: '<<' merges objects, not {quote(base)}.")
                    merged |= {name: item for name, item in base.items() if name not in merged}
            elif key in own:
                raise InputError(f"{line}: the key {quote(key)} appears twice in one object. Remove or rename one.")
            else:
                own[key] = value
        return merged | own

    def _check_commas(self, node: yaml.MappingNode) -> None:
        """Between braces a comma ends unquoted text, and the rest of the sentence becomes a key with no value."""
        for (name, text), (key, value) in pairwise(node.value):
            if not all(isinstance(each, yaml.ScalarNode) and not each.style for each in (name, text, key, value)):
                continue
            if not text.value or value.value or ":" in self._content[key.end_mark.index : value.start_mark.index]:
                continue
            fault = f"line {key.start_mark.line + 1}: a comma cuts {quote(key.value)} off {quote(text.value)}."
            remedy = "Put the whole text in quotes, or if that is a key of its own, write a colon after it."
            if " " in key.value or name.value in ("instructions", "question"):
                raise InputError(f"{fault} {remedy}")
            logger.warning("%s %s", fault, remedy)  # One word may well be an option with no description.
