"""From an image file's bytes to the pixels that a viewer shows, within the limits."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np
import PIL.Image
from PIL.ExifTags import IFD, Base
from PIL.Image import Transpose

from decision.support.errors import DecisionError, InputError, LimitError
from decision.support.extras import missing_extra
from decision.support.limits import MAX_IMAGE_PIXELS, MAX_IMAGE_RATIO

# Pillow knows dozens more, some of which it hands to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
_REMEDY = "Save it as JPEG, PNG, WebP, GIF, BMP, TIFF or AVIF."
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs")
_TURNS = {  # By EXIF orientation.
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_270,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}
_LOSSLESS_PIXELS = 2**22  # A larger photo would pass most servers' limits as a PNG.


def portable(data: bytes) -> tuple[str, bytes]:
    """``jpeg`` or ``png``, and a file that another program shows as ``as_seen`` does, whatever it ignores.

    One that says where it was taken is written again, without that.
    """
    with opened(data) as picture:
        exif, from_camera = picture.getexif(), picture.format in ("JPEG", "MPO", "HEIF")
        plain = exif.get(Base.Orientation, 1) == 1 and IFD.GPSInfo not in exif
        opaque = picture.mode in ("RGB", "L") and not picture.has_transparency_data
        if picture.format in ("JPEG", "PNG") and plain and opaque and not getattr(picture, "is_animated", False):
            return "jpeg" if from_camera else "png", data
        kind = "jpeg" if from_camera or picture.width * picture.height > _LOSSLESS_PIXELS else "png"
        return kind, encoded(as_seen(picture), kind, quality=95)


@contextmanager
def opened(data: bytes) -> Iterator[PIL.Image.Image]:
    """Only the header has been read."""
    with (
        decoding(),
        _open_heic(data) if _is_heic(data) else PIL.Image.open(io.BytesIO(data), formats=_FORMATS) as picture,
    ):
        check_size(picture.size)
        yield picture


def _is_heic(data: bytes) -> bool:
    """Its first box lists brands. The main one may be the container's own, which AVIF shares."""
    box = data[: min(int.from_bytes(data[:4]), 256)]
    return box[4:8] == b"ftyp" and any(box[at : at + 4] in _HEIC_BRANDS for at in range(8, len(box), 4))


def _open_heic(data: bytes) -> PIL.Image.Image:
    if find_spec("pillow_heif") is None:
        raise missing_extra("heic", "a HEIC photo")
    from pillow_heif import HeifImageFile

    # Not registered with Pillow, which would change the whole process.
    picture: PIL.Image.Image = HeifImageFile(io.BytesIO(data))
    return picture


@contextmanager
def decoding() -> Iterator[None]:
    try:
        yield
    except (DecisionError, MemoryError):
        raise
    except (PIL.Image.DecompressionBombError, PIL.Image.DecompressionBombWarning):
        raise LimitError(f"the image has more than the limit of {MAX_IMAGE_PIXELS:,} pixels. Scale it down.") from None
    except PIL.UnidentifiedImageError:
        raise InputError(f"not an image in a format that can be read. {_REMEDY}") from None
    except Exception as error:  # Pillow's decoders raise many unrelated classes.
        raise InputError(f"the image is cut short or damaged ({str(error)[:100]}). Save it again.") from None


def check_size(size: tuple[int, int]) -> None:
    shown = f"{size[0]:,} × {size[1]:,} pixels"
    if size[0] * size[1] > MAX_IMAGE_PIXELS:
        raise LimitError(f"{shown} are more than the limit of {MAX_IMAGE_PIXELS:,}. Scale the image down.")
    if not min(size):
        raise InputError(f"the image is empty, at {shown}.")
    if max(size) > MAX_IMAGE_RATIO * min(size):
        raise LimitError(f"at {shown}, one side is over {MAX_IMAGE_RATIO} times the other. Crop the image.")


def as_seen(picture: PIL.Image.Image) -> PIL.Image.Image:
    """Upright, in 8-bit RGB, on white, and of an animation the first frame."""
    picture.load()  # This turns a TIFF by itself.
    # Not by exif_transpose, which writes every tag again and fails on one that a camera gave the wrong type.
    if (turn := _TURNS.get(picture.getexif().get(Base.Orientation, 1))) is not None:
        picture = picture.transpose(turn)
    if picture.mode.startswith(("I", "F")):
        picture = _in_eight_bits(picture)
    if picture.has_transparency_data:  # Hidden pixels are often black, as is the text of a screenshot or a logo.
        picture = PIL.Image.alpha_composite(PIL.Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    seen = picture.convert("RGB")
    seen.info = {}
    return seen


def _in_eight_bits(picture: PIL.Image.Image) -> PIL.Image.Image:
    """Pillow would clip at 255, which turns a 16-bit scan white. Wider types state no range, so theirs is inferred."""
    values = np.nan_to_num(np.asarray(picture, np.float32), posinf=0, neginf=0)
    brightest = float(values.max())
    ranges = (65535,) if picture.mode.startswith("I;16") else (1, 255, 65535)
    white = next((top for top in ranges if brightest <= top), brightest)
    return PIL.Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))


def encoded(picture: PIL.Image.Image, kind: str, **settings: Any) -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, **settings)
    return file.getvalue()
