"""Asks the service for a list, within one deadline."""

import asyncio
import logging
import threading
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any, Self

import httpx
import msgspec

from cyp_client.choice import Choice, fallback_row
from cyp_client.feedback_sender import MAX_QUEUED_BYTES, FeedbackSender
from cyp_client.wire import ServiceError, http_options
from cyp_model.requests.decoding import plain
from cyp_model.requests.messages import ComposeRequest, ComposeResponse, RankRequest, RankResponse

DEADLINE_SECONDS = 0.25
_POOL = httpx.Limits(max_connections=100, max_keepalive_connections=100, keepalive_expiry=50)

_logger = logging.getLogger("cyp_client")


class AsyncClient:
    """Keep one for the life of the server. `deadline` is in seconds, and `feedback` reports what happened."""

    def __init__(
        self,
        url: str,
        api_key: str | None = None,
        deadline: float = DEADLINE_SECONDS,
        max_queued_bytes: int = MAX_QUEUED_BYTES,
    ) -> None:
        options = http_options(url, api_key)
        self._chooser = _Chooser(options, deadline)
        self.feedback = FeedbackSender(options, max_queued_bytes)

    async def choose(self, request: ComposeRequest | RankRequest, fallback: Sequence[str | int]) -> Choice:
        """The service's list, or `fallback` if it gives none within the deadline, whatever the cause."""
        return await self._chooser.choose(request, fallback)

    async def close(self) -> None:
        """Sends the feedback that is still queued, and closes the connections."""
        await asyncio.to_thread(self.feedback.close)
        await self._chooser.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Client:
    """As `AsyncClient`, for blocking code. Threads may share it, and it survives a fork.

    httpx times each step apart, so a trickle of bytes would outlast any timeout. Only an asynchronous call
    can be stopped at a deadline, so calls run on an event loop in a thread.
    """

    def __init__(
        self,
        url: str,
        api_key: str | None = None,
        deadline: float = DEADLINE_SECONDS,
        max_queued_bytes: int = MAX_QUEUED_BYTES,
    ) -> None:
        self._options = http_options(url, api_key)
        self._deadline = deadline
        self._starting = threading.Lock()
        self._start()
        self.feedback = FeedbackSender(self._options, max_queued_bytes)

    def choose(self, request: ComposeRequest | RankRequest, fallback: Sequence[str | int]) -> Choice:
        """The service's list, or `fallback` if it gives none within the deadline, whatever the cause."""
        with self._starting:
            if not self._thread.is_alive():  # A fork copies no thread.
                self._start()
        return asyncio.run_coroutine_threadsafe(self._chooser.choose(request, fallback), self._loop).result()

    def close(self) -> None:
        """Sends the feedback that is still queued, and closes the connections."""
        self.feedback.close()
        with self._starting:
            if self._thread.is_alive():
                asyncio.run_coroutine_threadsafe(self._finish(), self._loop).result()
                self._loop.call_soon_threadsafe(self._loop.stop)
                self._thread.join()
                self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> None:
        self._chooser = _Chooser(self._options, self._deadline)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="cyp-client", daemon=True)
        self._thread.start()

    async def _finish(self) -> None:
        calls = asyncio.all_tasks() - {asyncio.current_task()}
        await asyncio.gather(*calls, return_exceptions=True)  # Other threads are waiting for these.
        await self._chooser.http.aclose()


class _Chooser:
    def __init__(self, options: dict[str, Any], deadline: float) -> None:
        self.http = httpx.AsyncClient(**options, timeout=None, limits=_POOL)
        self._deadline = deadline
        self._is_failing = False

    async def choose(self, request: ComposeRequest | RankRequest, fallback: Sequence[str | int]) -> Choice:
        body = _body(request)
        try:
            async with asyncio.timeout(self._deadline):
                choice = await self._ask(body, isinstance(request, RankRequest))
        except (TimeoutError, httpx.HTTPError, ServiceError, ValueError, KeyError) as error:
            if not self._is_failing:
                _logger.warning("showing fallback lists until the service answers: %r", error)
            self._is_failing = True
            return Choice(fallback_row(body, fallback), error=error)
        self._is_failing = False
        return choice

    async def _ask(self, body: dict[str, Any], has_lists: bool) -> Choice:
        path = "/v1/rank" if has_lists else "/v1/compose"
        answer = await self.http.post(path, content=msgspec.json.encode(body))
        if not answer.is_success:
            raise ServiceError(answer)
        fields = msgspec.json.decode(answer.content)
        response: Any = msgspec.convert(fields, RankResponse if has_lists else ComposeResponse)
        return Choice(fields["log"], response)  # The row as it came, so that fields of a newer service stay.


def _body(request: ComposeRequest | RankRequest) -> dict[str, Any]:
    """Leaves out the options that are not set, which an older service may not know."""
    body = {"request_id": uuid.uuid4().hex, "time": datetime.now(UTC).isoformat()}
    values = plain(request)
    for name, default in _defaults(type(request)).items():
        if values[name] is not None and values[name] != default:
            body[name] = values[name]
    return body | {"log": True}


@cache
def _defaults(kind: type) -> dict[str, Any]:
    return {field.name: field.default for field in msgspec.structs.fields(kind)}
