"""Users' text, made safe to show."""

import json
import re

from decision.support.values import Json

# Control characters, and the marks that reorder or hide the text around them.
_UNSAFE = "\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_IN_BLOCK = re.compile(f"[{_UNSAFE}]")
_IN_LINE = re.compile(f"[{_UNSAFE}\n\t]")


def printable(text: str, *, keep_lines: bool = False) -> str:
    """``text`` with anything that a terminal would obey written as an escape sequence."""
    return (_IN_BLOCK if keep_lines else _IN_LINE).sub(lambda match: ascii(match[0])[1:-1], text)


def excerpt(value: Json, width: int = 300) -> str:
    """A state or a name on one line of bounded length."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    line = " ".join(text[: 8 * width].split())
    return line if len(line) <= width and len(text) <= 8 * width else f"{line[: width - 1]}…"
