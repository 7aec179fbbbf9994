"""What a model is shown of a row: its state, its images and its audio clips."""

import math
import unicodedata
from pathlib import Path
from typing import Any

from decision.core.media import Folder
from decision.core.requests import Request, holds_media, with_audio, with_wire_images
from decision.datasets.columns import Layout
from decision.datasets.images import NO_IMAGES, cell_images, holds_assets
from decision.datasets.options import DataOptions
from decision.datasets.rows import cell_json, cell_text
from decision.datasets.shapes import Fields
from decision.support.errors import InputError, quote


def table_state(row: Fields, layout: Layout, *, is_json: bool) -> object:
    """One column's cell, or an object of several. JSON keeps its values, where a table's cells become text."""
    if not any(column in row for column in layout.state.values()):
        if not layout.state or any(row.get(column) for column in (*layout.images, *layout.audio)):
            return ""
        missing = " or ".join(map(quote, layout.state.values()))
        raise InputError(f"the row has no {missing}, which is the state of the others.")
    read = _json_value if is_json else _cell
    cells = {key: read(row.get(column)) for key, column in layout.state.items()}
    if len(cells) == 1:
        return next(iter(cells.values()))
    return cells if any(cell not in ("", None) for cell in cells.values()) else ""


def _json_value(value: Any) -> object:
    return None if isinstance(value, float) and math.isnan(value) else value


def _cell(value: Any) -> object:
    if isinstance(value, dict | list):
        return cell_json(value)
    # Line ends, spaces and how an accent is encoded depend on the program that saved the table.
    return unicodedata.normalize("NFC", cell_text(value).replace("\r\n", "\n").replace("\xa0", " ").strip())


class RowMedia:
    """Adds a row's files to its request. Paths start from ``folder``, and may leave it only in a named column."""

    def __init__(self, options: DataOptions, folder: Path) -> None:
        self._options = options
        self._folder = Folder(folder, confined=not options.image_columns)
        self._audio_folder = Folder(folder, confined=not options.audio_columns)

    def with_images(self, request: Request, row: Fields, columns: tuple[str, ...]) -> Request:
        images = [image for column in columns for image in cell_images(row.get(column))]
        assets = row["assets"] if holds_assets(row.get("assets")) else None
        if self._options.image_columns == (NO_IMAGES,):
            images, assets = [], None
        if media := row["media"] if holds_media(row.get("media")) else None:
            flags = {"image": self._options.image_columns, "audio": self._options.audio_columns}
            left_out = [kind for kind, columns in flags.items() if columns == (NO_IMAGES,)]
            items = media if isinstance(media, list) else [media]
            media = [item for item in items if not (isinstance(item, dict) and item.get("type") in left_out)]
        if not (images or assets or media):
            return request
        try:
            return with_wire_images(request, {"images": images, "assets": assets, "media": media}, self._folder)
        except InputError as error:
            if self._options.image_columns or media:
                raise
            raise type(error)(f"{error.message} For the text alone, pass --image-column none.", error.path) from None

    def with_audio(self, request: Request, row: Fields, columns: tuple[str, ...]) -> Request:
        clips = [clip for column in columns for clip in cell_images(row.get(column))]
        return with_audio(request, None if self._options.audio_columns == (NO_IMAGES,) else clips, self._audio_folder)
