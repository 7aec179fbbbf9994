"""Images that the tests draw."""

import io

import numpy as np
from PIL import Image, ImageDraw

SHAPES = ("circle", "square", "triangle")


def shape(name, colour="black", size=(256, 256), scale=0.3):
    picture = Image.new("RGB", size, "white")
    draw, (x, y), radius = ImageDraw.Draw(picture), (size[0] / 2, size[1] / 2), scale * min(size)
    if name == "triangle":
        draw.polygon([(x, y - radius), (x - radius, y + radius), (x + radius, y + radius)], fill=colour)
    else:
        box = x - radius, y - radius, x + radius, y + radius
        (draw.ellipse if name == "circle" else draw.rectangle)(box, fill=colour)
    return picture


def noise(seed=0, size=(96, 64)):
    """Blotches, which differ everywhere and survive scaling."""
    small = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)
    return Image.fromarray(small).resize(size, Image.Resampling.BILINEAR)


def encoded(picture, kind="PNG", **settings):
    file = io.BytesIO()
    picture.save(file, kind, **settings)
    return file.getvalue()


def filled(colour, kind="PNG"):
    """The file of a small image in one colour."""
    return encoded(Image.new("RGB", (16, 16), colour), kind)


def cut_short(seed=9):
    """A file whose header is whole."""
    whole = encoded(noise(seed))
    return whole[: len(whole) // 2]
