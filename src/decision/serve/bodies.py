"""From the bytes that a client sends to a JSON value, within the limits on size and time."""

import asyncio
import gzip
import io
import json
import sys
import zlib

from starlette.requests import Request as HttpRequest

from decision.serve.refusals import Refusal
from decision.support.errors import InputError, LimitError, quote
from decision.support.values import parse_json

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

UPLOAD_SECONDS = 30  # Or a client that stops halfway would hold its memory, and delay a shutdown, for ever.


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
