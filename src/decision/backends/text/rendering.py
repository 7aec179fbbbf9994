"""A chat template in Jinja's sandbox, with the settings and helpers that transformers gives one.

A template comes with a model, so it is not trusted. It is given functions and never classes, and plain data.
"""

import json
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import Template
from jinja2.exceptions import SecurityError, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace


class _Namespace(Namespace):
    def __setitem__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            raise SecurityError(f"a chat template may not set {name!r}")
        super().__setitem__(name, value)


def _namespace(*pairs: Any, **named: Any) -> Namespace:
    made = _Namespace()
    for name, value in dict(*pairs, **named).items():
        made[name] = value
    return made


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _json(value: Any, ensure_ascii: bool = False, indent: Any = None, **layout: Any) -> str:
    """Jinja's own filter escapes for HTML."""
    separators, sort_keys = layout.get("separators"), layout.get("sort_keys", False)
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


@lru_cache(16)
def compiled(source: str) -> Template:
    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    sandbox.filters["tojson"] = _json
    helpers: dict[str, Any] = {
        "dict": lambda *pairs, **named: dict(*pairs, **named),
        "namespace": _namespace,
        "raise_exception": _refuse,
        "strftime_now": lambda layout: datetime.now().strftime(layout),
    }
    sandbox.globals.update(helpers)
    return sandbox.from_string(source)
