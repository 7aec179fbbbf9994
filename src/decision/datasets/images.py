"""Images in a table: which columns hold them, and what a cell names."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

from decision.core.errors import quote
from decision.core.images import is_inline, is_url
from decision.core.values import is_blank, parse_json
from decision.datasets.rows import cell_text, is_image_file

logger = logging.getLogger(__name__)

NO_IMAGES = "none"  # As --image-column.

# Only names for the thing itself. A "mask" or an "annotated image" could give a label away.
_NAME = re.compile(
    r"(image|img|photo|picture|screenshot|scan)s?( (path|file|file ?name|url))?|file( ?name| path)?|path"
)
_FILE = re.compile(r"\.(jpe?g|png|webp|gif|bmp|tiff?|avif|hei[cf])(\"\s*\])?$", re.IGNORECASE)


def guess_image_columns(keys: Mapping[str, str], sample: Sequence[Mapping[str, Any]]) -> tuple[str, ...]:
    """``keys`` has the free columns, each with its ``column_key``. Images that are left out are named in a warning."""
    chosen = []
    for column, key in keys.items():
        cells = [row[column] for row in sample if not _is_gap(row.get(column))]
        if _NAME.fullmatch(key) and cells and all(isinstance(cell, str) and is_url(cell.strip()) for cell in cells):
            if not key.startswith(("file", "path")):
                logger.warning("%s holds URLs, which are never fetched, so the model sees no image.", quote(column))
        elif _mostly_images(cells) if cells else key in ("image", "images"):
            if _NAME.fullmatch(key):
                chosen.append(column)
            else:
                logger.info("%s seems to hold images. To show them to the model, pass --image-column.", quote(column))
    return tuple(chosen)


def cell_images(cell: Any) -> list[object]:
    """What ``read_image`` takes, for each of a cell's images: one, a list, or a JSON list as text."""
    if _is_gap(cell):
        return []
    if isinstance(cell, str) and (cell := cell.strip()).startswith('["'):
        cell = parse_json(cell)
    if isinstance(cell, list):
        return [image for item in cell for image in cell_images(item)]
    if isinstance(cell, dict) and cell.keys() <= {"bytes", "path"}:  # As the hub's data sets store an image.
        return cell_images(cell.get("bytes") or cell.get("path"))
    return [cell]


def _is_gap(cell: Any) -> bool:
    return is_blank(cell) or (isinstance(cell, float) and not cell_text(cell))


def _mostly_images(cells: Sequence[Any]) -> bool:
    return 2 * sum(map(_is_image, cells)) >= len(cells)


def _is_image(cell: Any) -> bool:
    if isinstance(cell, list):
        return any(map(_is_image, cell))
    if isinstance(cell, dict):
        return any(_is_image(cell.get(key)) for key in ("bytes", "path"))
    if isinstance(cell, str):
        return is_inline(cell) or bool(_FILE.search(cell.strip()[-20:]))
    return is_image_file(cell)
