"""One client's connection: uvicorn's HTTP/1.1, with bounds on its time and memory.

uvicorn and httptools still do all the parsing. Left alone, they drop the body of a request that offers an
upgrade, queue pipelined requests and headers without limit, and wait for ever for a client that stalls.
The usual request to score is answered without ASGI, whose task and messages cost a third of its time.
"""

import asyncio
import math
import socket
import struct
import sys
import time
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any

import httptools
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from cyp_service.errors import Refusal, timed_out
from cyp_service.whole_request import WholeRequest

MAX_HEADER_BYTES = 64 * 1024
ACCEPTED_AT_ONCE = 8
PARSED_AT_ONCE = 4096  # The parser cannot pause, so this is what bounds the queue of pipelined requests.

# Keys that a request's scope gains.
BEGAN = "cyp.began"  # When its first byte reached this machine, by perf_counter.
ENDED = "cyp.ended"  # When its last byte did. Absent until then.
SEND_ANSWER = "cyp.send_answer"

_whole_request = WholeRequest()
_NOTHING = memoryview(b"")
_RESPONSE = b"%scontent-type: application/json\r\ncontent-length: %d\r\n%s\r\n%s"


class HoldableFlow(FlowControl):
    """uvicorn resumes reading whenever a request wants its body, even if others are queued behind it."""

    held = False

    def resume_reading(self) -> None:
        if self.read_paused and not self.held:
            super().resume_reading()


class HttpConnection(HttpToolsProtocol):
    flow: HoldableFlow
    scope: Any

    def __init__(self, listener: socket.socket, patience: float, **arguments: Any) -> None:
        """`patience` is the seconds that a client has to finish its headers, or to read a response."""
        super().__init__(**arguments)
        self._listener = listener
        self._new_connection = partial(HttpConnection, listener, patience, **arguments)
        self._patience = patience
        self._unparsed = _NOTHING
        self._untried = b""  # A read that may be a whole request, until the other sockets have been read.
        self._header_bytes = 0  # Parsed since the last byte of a body, so trailers count too.
        self._body_left = 0  # No other request can begin within this many bytes.
        self._is_mid_request = False
        self._answering: RequestResponseCycle | None = None
        self._arrived = 0.0  # When the latest bytes reached this machine.
        self._answered = 0.0  # When the latest response left. A wait for one's own requests is not counted.
        self._waiting_since = perf_counter()  # For the client to do something.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow = HoldableFlow(transport)
        self._socket = socket.socket(fileno=transport.get_extra_info("socket").fileno())
        self._check_deadline()
        if _seconds_in_socket(self._socket):
            for _ in range(ACCEPTED_AT_ONCE):
                task = self.loop.create_task(self._accept_another())
                task.add_done_callback(self.tasks.discard)
                self.tasks.add(task)

    async def _accept_another(self) -> None:
        """The event loop accepts one connection a turn, so a crowd would wait seconds for a busy worker."""
        with suppress(OSError):
            connection, _ = self._listener.accept()
            await self.loop.connect_accepted_socket(self._new_connection, connection)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._socket.detach()  # The transport owns the descriptor.
        self._unparsed = _NOTHING
        self.pipeline.clear()
        if self._answering:  # uvicorn tells only the last request of a pipeline.
            self._answering.disconnected = True
        super().connection_lost(exc)
        del self.scope, self.cycle  # They refer back to this connection.
        self._answering = None

    def data_received(self, data: bytes) -> None:
        if self._untried:
            data = self._untried + data
            self._untried = b""
        self._arrived = max(perf_counter() - _seconds_in_socket(self._socket), self._answered)
        if self._is_mid_request or self._answering or len(data) > MAX_HEADER_BYTES:
            self._unparsed = memoryview(data)  # None was left, since reading stops while any is.
            self._parse()
        else:
            self._untried = data
            self.loop.call_soon(self._try_at_once)

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client may close its side after its last request. Returns whether an answer is still to come."""
        self._try_at_once()
        if not self._answering or self._is_mid_request:
            return False
        self.cycle.keep_alive = False
        return True

    def _try_at_once(self) -> None:
        data = self._untried
        self._untried = b""
        if not data or self.transport.is_closing():
            return
        answer = None
        if not self.flow.write_paused and time.monotonic() < self.deadline and _whole_request.read(data):
            answer = self.config.app.answer_at_once(_whole_request, self._arrived)  # type: ignore[union-attr]
        if answer:
            request_id, reply = answer
            self._write_answer(request_id, reply, keep_alive=True)
            self._answered = self._waiting_since = perf_counter()
        else:
            self._unparsed = memoryview(data)
            self._parse()

    def _parse(self) -> None:
        """Goes on until a request has to wait for an earlier one. Nothing more is read meanwhile."""
        while self._unparsed and not self.pipeline and not self.transport.is_closing():
            piece = self._unparsed[: max(PARSED_AT_ONCE, self._body_left)]
            self._header_bytes += len(piece)
            try:
                self.parser.feed_data(piece)
            except httptools.HttpParserUpgrade as upgrade:
                self._decline_upgrade(self._unparsed[upgrade.args[0] :])
            except httptools.HttpParserError:
                self._refuse(Refusal(400, "bad_request", "this is not valid HTTP/1.1; check the client"))
            else:
                self._unparsed = self._unparsed[len(piece) :] or _NOTHING
                if self._header_bytes > MAX_HEADER_BYTES + PARSED_AT_ONCE:
                    message = f"the headers are over {MAX_HEADER_BYTES} bytes; send fewer"
                    self._refuse(Refusal(431, "headers_too_large", message))
        self.flow.held = bool(self.pipeline)

    def _decline_upgrade(self, rest: memoryview) -> None:
        """httptools has skipped the body. So the request is parsed again, without its Upgrade header."""
        method = self.parser.get_method()
        if method == b"CONNECT":  # The parser takes it for an upgrade, whatever its headers.
            self._refuse(Refusal(400, "bad_request", "this is no proxy; send the request itself"))
            return
        lines = [b"%s %s HTTP/%s" % (method, self.url, self.parser.get_http_version().encode())]
        lines += [b"%s:%s" % (name, value) for name, value in self.headers if name != b"upgrade"]
        self._unparsed = memoryview(b"\r\n".join([*lines, b"", rest]))
        self.parser = httptools.HttpRequestParser(self)  # The old one is done if the request said `close`.
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn does.

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.scope[BEGAN] = self._arrived
        self.scope[SEND_ANSWER] = self.send_answer
        self._is_mid_request = True
        if not self._answering:
            self._waiting_since = self._arrived

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._body_left = int(dict(self.headers).get(b"content-length", 0))
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        self._body_left -= len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        if not self.parser.should_upgrade():
            self.scope[ENDED] = self._arrived
            self._is_mid_request = False
            super().on_message_complete()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._answering = cycle
        super()._start_asgi_task(cycle, app)

    async def send_answer(self, request_id: bytes, body: bytes) -> None:
        """A 200 with JSON, in one system call. ASGI's `send` makes two, and checks each header again."""
        if self.flow.write_paused:
            await self.flow.drain()
        cycle = self._answering
        if cycle is None or cycle.disconnected:
            return
        self._write_answer(request_id, body, cycle.keep_alive)
        cycle.response_started = True
        cycle.response_complete = True
        self.on_response_complete()

    def on_response_complete(self) -> None:
        """In place of uvicorn's, which sets a keep-alive timer that any byte cancels for good."""
        self._answering = None
        self._answered = perf_counter()
        self._waiting_since = self._answered
        if self.pipeline and not self.transport.is_closing():
            cycle, app = self.pipeline.pop()
            self._arrived = self._answered
            for key in cycle.scope.keys() & {BEGAN, ENDED}:
                cycle.scope[key] = self._answered  # type: ignore[literal-required]
            self._start_asgi_task(cycle, app)
            self._parse()
        self.flow.resume_reading()

    def pause_writing(self) -> None:
        self._waiting_since = perf_counter()
        super().pause_writing()

    def _check_deadline(self) -> None:
        """One timer a connection, rather than one a request, which would cost each a few microseconds."""
        left = self._waiting_since + self._seconds_allowed() - perf_counter()
        pause = min(left, self._patience, self.timeout_keep_alive) if left > 0 else self._patience
        self._timer = self.loop.call_later(pause, self._check_deadline)
        if left > 0:
            return
        if self.transport.get_write_buffer_size():
            self.transport.abort()  # Closing would wait for the client to read.
        elif self._is_mid_request and not (self.cycle and self.cycle.scope is self.scope):
            self._refuse(timed_out("headers"))
        else:
            self.transport.close()

    def _seconds_allowed(self) -> float:
        if self.flow.write_paused:
            return self._patience
        if self._answering:
            return math.inf  # The application times the body.
        return self._patience if self._is_mid_request else self.timeout_keep_alive

    def _refuse(self, refusal: Refusal) -> None:
        self._write_json(refusal.status, b"", refusal.body, keep_alive=False)
        if self._answering:
            self._answering.disconnected = True

    def _write_answer(self, request_id: bytes, body: bytes, keep_alive: bool) -> None:
        headers = b"x-request-id: %s\r\n" % request_id  # The parser has let no line break into it.
        for header in self.server_state.default_headers:
            headers += b"%s: %s\r\n" % header
        self._write_json(200, headers, body, keep_alive)

    def _write_json(self, status: int, headers: bytes, body: bytes, keep_alive: bool) -> None:
        if not keep_alive:
            headers += b"connection: close\r\n"
        self.transport.write(_RESPONSE % (STATUS_LINE[status], len(body), headers, body))
        if not keep_alive:
            self.transport.close()


if sys.platform == "linux":
    _LAST_DATA_RECEIVED = struct.Struct("52xI")  # tcp_info.tcpi_last_data_recv: how many milliseconds ago
    _KERNEL_TICK = time.clock_getres(6)  # CLOCK_MONOTONIC_COARSE, whose ticks that field counts

    def _seconds_in_socket(connection: socket.socket) -> float:
        """How long, at least, the latest bytes waited for this worker to accept and read them."""
        info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _LAST_DATA_RECEIVED.size)
        (milliseconds,) = _LAST_DATA_RECEIVED.unpack(info)
        return max(milliseconds / 1000 - _KERNEL_TICK, 0)

else:

    def _seconds_in_socket(connection: socket.socket) -> float:
        return 0
