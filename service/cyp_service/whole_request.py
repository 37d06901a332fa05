"""Recognises the usual read from a socket: one whole POST, with nothing after it."""

import httptools


class _NotUsualError(Exception):
    """Stops the parser."""


class WholeRequest:
    """httptools parses, and calls the `on_` methods. No read depends on an earlier one."""

    def __init__(self) -> None:
        self._parser = httptools.HttpRequestParser(self)

    def read(self, data: bytes) -> bool:
        """Whether the data is one plain POST that keeps its connection open. If so, the fields have it."""
        self.url = b""
        self.headers: dict[bytes, bytes] = {}
        self.body = b""
        self._is_whole = False
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._is_whole = False
        if not self._is_whole:
            self._parser = httptools.HttpRequestParser(self)
        return self._is_whole

    def on_message_begin(self) -> None:
        if self.url:
            raise _NotUsualError

    def on_url(self, url: bytes) -> None:
        self.url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value.rstrip(b" \t")

    def on_body(self, body: bytes) -> None:
        if b"content-length" not in self.headers:  # It comes in chunks.
            raise _NotUsualError
        self.body = body

    def on_message_complete(self) -> None:
        parser = self._parser
        is_kept = parser.should_keep_alive() and parser.get_http_version() == "1.1"
        self._is_whole = is_kept and parser.get_method() == b"POST"
