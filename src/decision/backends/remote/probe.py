"""Whether a server looks at images. Many ignore a field that they do not know, and answer from the text alone."""

import base64
from collections.abc import Callable

import PIL.Image

from decision.backends.remote.service import RefusedError, RequestFailedError
from decision.core.images import Image

_DAMAGED = "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(64)).decode()


def probe_images(send: Callable[[str], object]) -> str | None:
    """The obstacle, if any. ``send`` asks about one data URI. A server that looks refuses only the damaged one."""
    try:
        send(Image.of_picture(PIL.Image.new("RGB", (64, 64), "red")).data_uri())
    except (RefusedError, RequestFailedError) as error:
        return f"refused a trial image ({error.message.rstrip('.')})"
    try:
        send(_DAMAGED)
    except (RefusedError, RequestFailedError):
        return None
    return "ignores images (it answered about a damaged one)"
