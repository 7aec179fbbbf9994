"""How many small tables in a code page are misread: by ``decision``, and by one plain call of chardet.

A table has 1, 3 or 10 sentences from this system's translation catalogues, alone or among 20 English rows.
Exits with 1 when a Windows-1252 table is misread.
"""

import argparse
import gettext
import random
import sys
from collections import Counter
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

import chardet

from decision.datasets.encodings import legacy_encoding

LANGUAGES = {
    "cp1252": "de fr es it pt da sv fi nl ca",
    "cp1250": "cs pl hu hr sk",
    "cp1251": "ru uk bg",
    "cp1253": "el",
    "cp1254": "tr",
    "cp1257": "lt",
    "cp874": "th",
    "cp932": "ja",
    "cp949": "ko",
    "gb18030": "zh_CN",
    "big5hkscs": "zh_TW",
}


def plain(content: bytes) -> str | None:
    return chardet.detect(content, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True)["encoding"]


READERS = {
    "decision": lambda content: (found := legacy_encoding([content])) and found.encoding,
    "chardet, whole file": plain,
    "chardet, lines beyond ASCII": lambda content: plain(b"\n".join(filterfalse(bytes.isascii, content.split(b"\n")))),
}


def sentences(folder: Path, encoding: str) -> tuple[list[str], list[str]]:
    """The English ones, and the translations that need this encoding."""
    catalogue = {}
    for path in sorted(folder.glob("LC_MESSAGES/*.mo")):
        with suppress(OSError, ValueError, IndexError), path.open("rb") as file:
            catalogue |= {} if path.name.startswith("iso_") else gettext.GNUTranslations(file)._catalog
    lines = {text for pair in catalogue.items() for text in pair if isinstance(text, str) and 20 < len(text) < 120}
    usable = sorted(
        text for text in lines if text.isprintable() and text.encode(encoding, "ignore").decode(encoding) == text
    )
    return [text for text in usable if text.isascii() and text in catalogue], list(filterfalse(str.isascii, usable))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--catalogues", type=Path, default=Path("/usr/share/locale"))
    parser.add_argument("--tables", type=int, default=90, help="of each language")
    arguments, draw, counts = parser.parse_args(), random.Random(0), Counter()
    for encoding, languages in LANGUAGES.items():
        for language in languages.split():
            english, translated = sentences(arguments.catalogues / language, encoding)
            for at in range(arguments.tables if min(len(english), len(translated)) >= 20 else 0):
                rows = draw.sample(translated, (1, 3, 10)[at % 3]) + draw.sample(english, 20 * (at % 2))
                draw.shuffle(rows)
                text = "id,text\r\n" + "".join(f"{number},{row}\r\n" for number, row in enumerate(rows))
                content, is_western = text.encode(encoding), encoding == "cp1252"
                counts["tables", is_western] += 1
                for name, read in READERS.items():
                    counts[name, is_western] += content.decode(read(content) or "utf-8", "replace") != text
    if not counts:
        sys.exit(f"{arguments.catalogues} holds no translations.")
    print(f"{'':28}{'Windows-1252':>14}{'others':>8}")
    for name in ("tables", *READERS):
        print(f"{name:28}{counts[name, True]:14}{counts[name, False]:8}")
    sys.exit(counts["decision", True] > 0)


if __name__ == "__main__":
    main()
