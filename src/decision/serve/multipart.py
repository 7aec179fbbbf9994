"""The parts of a multipart body, in which the official clients send a request and its images."""

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from decision.serve.refusals import Refusal
from decision.support.errors import LimitError, quote
from decision.support.limits import MAX_IMAGES

REQUEST_PART = "request"


def read_parts(body: bytes, content_type: str) -> dict[str, bytes]:
    """By name. They stay in memory, and any file name is ignored."""
    boundary = parse_options_header(content_type)[1].get(b"boundary")
    if not boundary:
        raise Refusal(400, "the multipart Content-Type names no boundary. Add it.")
    found = _Collector()
    try:
        parser = MultipartParser(
            boundary,
            {
                "on_part_begin": found.begin,
                "on_header_field": lambda data, start, end: found.field.extend(data[start:end]),
                "on_header_value": lambda data, start, end: found.value.extend(data[start:end]),
                "on_header_end": found.end_header,
                "on_part_data": lambda data, start, end: found.data.extend(data[start:end]),
                "on_part_end": found.end,
            },
        )
        parser.write(body)
    except FormParserError:
        raise Refusal(400, "the body is not valid multipart. Check it against its Content-Type.") from None
    if REQUEST_PART not in found.parts:
        raise Refusal(400, f"the multipart body has no whole part '{REQUEST_PART}'. Put the JSON there.")
    return found.parts


class _Collector:
    def __init__(self) -> None:
        self.parts: dict[str, bytes] = {}
        self.field, self.value, self.data = bytearray(), bytearray(), bytearray()
        self._name = ""

    def begin(self) -> None:
        if len(self.parts) > MAX_IMAGES:
            raise LimitError(f"the body has more parts than a request and {MAX_IMAGES} images. Send fewer.")
        self._name, self.data = "", bytearray()

    def end_header(self) -> None:
        if self.field.lower() == b"content-disposition":
            self._name = parse_options_header(bytes(self.value))[1].get(b"name", b"").decode(errors="replace")
        self.field, self.value = bytearray(), bytearray()

    def end(self) -> None:
        if self._name in self.parts:
            raise Refusal(400, f"two parts are named {quote(self._name)}. Rename one.")
        self.parts[self._name] = bytes(self.data)
