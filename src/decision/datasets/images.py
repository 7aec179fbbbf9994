"""Images and audio clips in a table: which columns hold them, and what a cell names."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from decision.core.audio import is_audio
from decision.core.images import Image
from decision.core.media import is_url
from decision.datasets.rows import cell_text, is_image_file
from decision.support.errors import InputError, quote
from decision.support.values import is_blank, parse_json

logger = logging.getLogger(__name__)

NO_IMAGES = "none"  # As --image-column or --audio-column.

# Only names for the thing itself. A "mask" or an "annotated image" could give a label away.
_PICTURE_NAME = re.compile(r"(image|img|photo|picture|screenshot|scan)s?( ?(path|file|file ?name|url)s?| ?\d+)?")
_RECORDING_NAME = re.compile(r"(audio|recording|clip|voicemail|call|sound|speech|wav)s?( ?(path|file|file ?name)s?)?")
_FILE_NAME = re.compile(r"file( ?name| ?path)?|path")
_FILE = re.compile(r"\.(jpe?g|jfif|png|webp|gif|bmp|tiff?|avif|hei[cf])(['\"]\s*\])?$", re.IGNORECASE)
_NO_IMAGE = {"-", "–", "—", "n/a", "#n/a", "na", "nan", "none", "null"}


def guess_image_columns(
    keys: Mapping[str, str], sample: Sequence[Mapping[str, Any]], *, has_text: bool
) -> tuple[str, ...]:
    """``keys`` has the free columns, each with its ``fold_name``. Images that are left out are named in a warning."""
    chosen = []
    for column, key in keys.items():
        cells = [each for row in sample for each in cell_images(row.get(column))]
        urls = sum(isinstance(cell, str) and is_url(cell) for cell in cells)
        images = sum(map(_is_image, cells))
        if is_picture_column(key):
            if images or not cells:  # One that is blank in the first rows may have images further down.
                chosen.append(column)
            elif urls:
                logger.warning("%s holds URLs, which are never fetched, so the model sees no image.", quote(column))
        elif 2 * images > len(cells):
            # Beside text, a "file" may only say where that text came from.
            if is_file_column(key) and not has_text:
                chosen.append(column)
            else:
                remedy = "To show them, name it with --image-column."
                logger.warning("%s seems to hold images, which the model does not see. %s", quote(column), remedy)
    return tuple(chosen)


def holds_audio(cells: Iterable[Any]) -> bool:
    """Whether most of a column's values are sound files, or their names."""
    items = [item for cell in cells for item in cell_images(cell)]
    return 2 * sum(is_audio(item) and not (isinstance(item, str) and is_url(item)) for item in items) > len(items)


def is_picture_column(key: str) -> bool:
    return bool(_PICTURE_NAME.fullmatch(key))


def is_recording_column(key: str) -> bool:
    return bool(_RECORDING_NAME.fullmatch(key)) or is_file_column(key)


def is_file_column(key: str) -> bool:
    return bool(_FILE_NAME.fullmatch(key))


def cell_images(cell: Any) -> list[object]:
    """What ``Media.read`` takes, for each of a cell's images or clips: one, a list, or a JSON list as text."""
    if is_blank(cell) or (isinstance(cell, float) and not cell_text(cell)):
        return []
    if isinstance(cell, str):
        if len(cell := cell.strip()) <= 4 and cell.lower() in _NO_IMAGE:
            return []
        if cell.startswith("["):
            with suppress(InputError):  # A file's name may start so too.
                cell = parse_json(cell)
    if isinstance(cell, list):
        return [image for item in cell for image in cell_images(item)]
    if isinstance(cell, dict) and cell.keys() <= {"bytes", "path"}:  # As the hub's data sets store an image.
        return cell_images(cell.get("bytes") or cell.get("path"))
    return [cell]


def holds_assets(value: object) -> bool:
    """Whether this is the wire's ``assets``, as against a column of that name, such as a company's."""
    return isinstance(value, dict) and any(isinstance(each, dict) and "data_base64" in each for each in value.values())


def _is_image(cell: object) -> bool:
    if isinstance(cell, str):
        return Image.is_inline(cell) or (bool(_FILE.search(cell[-20:])) and not is_url(cell))
    return is_image_file(cell)
