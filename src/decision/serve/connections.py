"""A client's connection, with the deadlines that uvicorn lacks: for a request's headers, and for taking a reply."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

HEADER_SECONDS = 20
REPLY_SECONDS = 20
REPLY_SECONDS_WHEN_STOPPING = 5


class Connection(H11Protocol):
    """On h11, because httptools, which uvicorn prefers where it is installed, lets headers grow without bound."""

    _header_timer: asyncio.TimerHandle | None = None
    _reply_timer: asyncio.TimerHandle | None = None
    _stopping = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.set_write_buffer_limits(0)  # Writing now pauses whenever the client leaves any byte untaken.
        self._time_headers()

    def data_received(self, data: bytes) -> None:
        cycle = self.cycle
        super().data_received(data)
        if self.cycle is not cycle:
            _cancel(self._header_timer)
            self._header_timer = None
        elif cycle is None or cycle.response_complete:
            self._time_headers()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._time_reply()

    def resume_writing(self) -> None:
        _cancel(self._reply_timer)
        self._reply_timer = None
        super().resume_writing()

    def shutdown(self) -> None:
        self._stopping = True
        if self._reply_timer:
            self._time_reply()
        super().shutdown()

    def connection_lost(self, exc: Exception | None) -> None:
        _cancel(self._header_timer)
        _cancel(self._reply_timer)
        super().connection_lost(exc)

    def _time_headers(self) -> None:
        """From the first byte, so that sending one now and then does not put the deadline off."""
        self._header_timer = self._header_timer or self.loop.call_later(HEADER_SECONDS, self.transport.close)

    def _time_reply(self) -> None:
        _cancel(self._reply_timer)
        seconds = REPLY_SECONDS_WHEN_STOPPING if self._stopping else REPLY_SECONDS
        self._reply_timer = self.loop.call_later(seconds, self.transport.abort)  # Closing would wait for the client.


def _cancel(timer: asyncio.TimerHandle | None) -> None:
    if timer:
        timer.cancel()
