"""Which encoding a file's bytes are in. chardet names it, and this chooses what to show it.

Shown a whole file, chardet reads a few Czech or Russian rows among English ones as Windows-1252. Shown only those rows,
it takes a lone "è" or "£" for Russian or Thai. ``benchmarks/code_pages.py`` counts both.
"""

import codecs
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import filterfalse

from decision.support.errors import InputError, quote

STRAY_BYTE = re.compile("[\udc80-\udcff]")  # How "surrogateescape" passes on a byte that it cannot decode.
REAL_CHARACTER = re.compile("[^\x00-\x7f\udc80-\udcff]")

_WESTERN = "cp1252"
# What spreadsheets and help desks save. Each further candidate would be one more way to misread these.
_LEGACY = (
    *(f"cp{page}" for page in (*range(1250, 1258), 850, 866, 874, 932, 949)),
    *("gb18030", "big5hkscs", "euc_jis_2004", "koi8-r", "iso8859-2", "mac-roman"),
)
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_EVIDENCE = 1 << 15  # Characters.
_NO_ACCIDENT = 12  # A line of GBK with this many characters is not valid UTF-8 by chance.


@dataclass(frozen=True)
class Legacy:
    """The encoding of text that is not UTF-8."""

    encoding: str
    mixed: bool  # Whether it is that of single rows, in a file whose other rows may be UTF-8.


def named_encoding(name: str) -> str:
    """Python's name for the encoding that the user gave."""
    try:
        return codecs.lookup(io.TextIOWrapper(io.BytesIO(), name).encoding).name
    except (LookupError, ValueError):
        remedy = "Name one such as utf-8, cp1252, cp1250 or shift_jis."
        raise InputError(f"--encoding: {quote(name)} is not a text encoding. {remedy}") from None


def unicode_form(head: bytes) -> str | None:
    """UTF-16, UTF-32 or marked UTF-8, where the first bytes have a mark or the zeros of wide characters."""
    if not head.startswith(_MARKS) and 4 * head[:256].count(0) <= len(head[:256]):
        return None
    return found if (found := _detect(head[:1024], _UNICODE)) != "utf-8" else None


def legacy_encoding(blocks: Iterable[bytes]) -> Legacy | None:
    """None for UTF-8. Only the lines that are not UTF-8 are evidence, and the first may come late in the file."""
    evidence, longest = "", 0  # The most characters beyond ASCII in a line that is UTF-8.
    for text in codecs.iterdecode(blocks, "utf-8", "surrogateescape"):
        if text.isascii() or (longest >= _NO_ACCIDENT and not STRAY_BYTE.search(text)):
            continue
        for line in filterfalse(str.isascii, text.replace("\r", "\n").split("\n")):
            if stray := STRAY_BYTE.search(line):
                evidence += line[max(stray.start() - 200, 0) :] + "\n"
            else:
                longest = max(longest, len(line) - len(line.encode("ascii", "ignore")))
        if len(evidence) > _EVIDENCE:
            break
    if not evidence:
        return None
    strays = STRAY_BYTE.findall(evidence)
    sample, is_a_word = evidence.encode("utf-8", "surrogateescape"), len(strays) < 4 and len(evidence) < 24
    encoding = _WESTERN if is_a_word else _detect(sample, _LEGACY, 1 + 2 / len(set(strays))) or _WESTERN
    # UTF-8 with a character cut in two. By chance, half the characters of GBK are valid, and the rest two bytes each.
    damaged = len(REAL_CHARACTER.findall(evidence)) >= len(strays)
    return Legacy(encoding, mixed=encoding == _WESTERN or longest >= _NO_ACCIDENT or damaged)


def _detect(sample: bytes, among: Iterable[str], western_weight: float = 1) -> str | None:
    import chardet

    found = chardet.detect_all(sample, True, include_encodings=among, compat_names=False, no_match_encoding=None)
    best = max(found, key=lambda each: each["confidence"] * (western_weight if each["encoding"] == _WESTERN else 1))
    return best["encoding"]
