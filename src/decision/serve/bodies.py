"""From the bytes that a client sends to a JSON value and any images, within the limits on size and time."""

import asyncio
import gzip
import io
import json
import sys
import zlib
from collections.abc import AsyncGenerator

from starlette.datastructures import Headers
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request as HttpRequest

from decision.serve.refusals import Refusal
from decision.support.errors import InputError, LimitError, quote
from decision.support.limits import MAX_IMAGES
from decision.support.values import parse_json

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

UPLOAD_SECONDS = 30  # Or a client that stops halfway would hold its memory, and delay a shutdown, for ever.
REQUEST_PART = "request"

_CHUNK_BYTES = 16 * 1024


async def receive_body(http: HttpRequest, limit: int) -> bytes:
    if int(http.headers.get("content-length", 0)) > limit:
        raise _too_large(limit)
    body = bytearray()
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            async for chunk in http.stream():
                body += chunk
                if len(body) > limit:
                    raise _too_large(limit)
    except TimeoutError:
        raise Refusal(408, f"the body did not arrive within {UPLOAD_SECONDS} seconds. Send it again.") from None
    return bytes(body)


def decompress(body: bytes, content_encoding: str, limit: int) -> bytes:
    """Stops one byte past the limit, however far the body would expand."""
    encoding = content_encoding.strip().lower()
    if encoding in ("", "identity"):
        return body
    if encoding not in ("zstd", "gzip"):
        raise Refusal(400, f"the Content-Encoding {quote(encoding)} is not supported. Use zstd, gzip or none.")
    source = io.BytesIO(body)
    try:
        with zstd.ZstdFile(source) if encoding == "zstd" else gzip.GzipFile(fileobj=source) as file:
            plain = file.read(limit + 1)
    except (zstd.ZstdError, zlib.error, OSError, EOFError):
        raise Refusal(400, f"the body is not valid {encoding}. Check it against its Content-Encoding.") from None
    if len(plain) > limit:
        raise _too_large(limit, "decompressed body")
    return plain


async def read_parts(body: bytes, headers: Headers) -> dict[str, bytes]:
    """A multipart body's parts by name, which is how the official clients send a request and its images."""

    async def chunks() -> AsyncGenerator[bytes, None]:
        for start in range(0, len(body), _CHUNK_BYTES):
            yield body[start : start + _CHUNK_BYTES]
            await asyncio.sleep(0)  # Other requests go on meanwhile.
            if len(parser.items) > MAX_IMAGES + 1:
                raise LimitError(f"the body has more parts than a request and {MAX_IMAGES} images. Send fewer.")

    parser = MultiPartParser(headers, chunks(), max_part_size=len(body))
    parser.spool_max_size = len(body)  # No image is written to disk.
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise Refusal(400, f"the body is not valid multipart. {error.message} Check its Content-Type.") from None
    parts: dict[str, bytes] = {}
    for name, part in form.multi_items():
        if name in parts:
            raise Refusal(400, f"two parts are named {quote(name)}. Rename one.")
        if isinstance(part, str):  # A part with no file name was decoded: as UTF-8 if it is that, or else as Latin-1.
            parts[name] = part.encode("utf-8" if part.encode() in body else "latin-1")
        else:
            parts[name] = await part.read()
    await form.close()
    if REQUEST_PART not in parts:
        raise Refusal(400, f"the multipart body has no whole part '{REQUEST_PART}'. Put the JSON there.")
    return parts


def parse_body(body: bytes) -> object:
    try:
        return parse_json(body.decode(json.detect_encoding(body)))
    except UnicodeDecodeError as error:
        raise Refusal(400, f"the body is not valid UTF-8 at byte {error.start:,}. Encode it as UTF-8.") from None
    except LimitError:
        raise
    except InputError as error:
        raise Refusal(400, error.message) from None


def _too_large(limit: int, what: str = "body") -> LimitError:
    return LimitError(f"the {what} is larger than the limit of {limit:,} bytes. Send less, or raise --max-body-bytes.")
