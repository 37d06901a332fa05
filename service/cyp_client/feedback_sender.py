"""Sends feedback in batches from a thread, so that reporting an event never waits for the service."""

import atexit
import logging
import random
import threading
import time
from collections import deque
from datetime import UTC, datetime
from typing import Any, NamedTuple

import httpx
import msgspec

from cyp_client.choice import Choice
from cyp_client.wire import Address, ServiceError
from cyp_model.requests.decoding import plain

MAX_QUEUED_BYTES = 32 * 2**20
BATCH_BYTES = 256 * 2**10
BATCH_SECONDS = 0.25
MAX_PAUSE_SECONDS = 5.0
CLOSE_SECONDS = 5.0
_TIMEOUT_SECONDS = 3.0
_REFUSALS = (413, 422)  # Sending the same body again would not help.

_logger = logging.getLogger("cyp_client")


class QueuedEvent(NamedTuple):
    part: str  # Of the body: impressions, clicks or conversions.
    json: bytes


class FeedbackSender:
    """Any thread or coroutine may report events. `sent` and `dropped` count them."""

    def __init__(self, address: Address, max_queued_bytes: int) -> None:
        self.sent = 0
        self.dropped = 0
        self._address = address
        self._max_queued_bytes = max_queued_bytes
        self._queue: deque[QueuedEvent] = deque()
        self._queued_bytes = 0
        self._in_flight = 0
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._thread = threading.Thread()
        self._quiet_until: dict[str, float] = {}
        atexit.register(self.close)

    def shown(self, choice: Choice) -> None:
        """Call it for every list that reached the page, a fallback too."""
        self._add("impressions", choice.log)

    def clicked(self, request_id: str, ad_id: str | int) -> None:
        self._add("clicks", {"request_id": request_id, "ad_id": ad_id, "time": datetime.now(UTC)})

    def converted(self, request_id: str, ad_id: str | int, value: float | None = None) -> None:
        event = {"request_id": request_id, "ad_id": ad_id, "time": datetime.now(UTC), "value": value}
        self._add("conversions", event)

    def flush(self, seconds: float = CLOSE_SECONDS) -> bool:
        """Waits until no event is left to send. False if some still are after that long."""
        with self._changed:
            return self._changed.wait_for(lambda: not (self._queue or self._in_flight), seconds)

    def close(self, seconds: float = CLOSE_SECONDS) -> None:
        """Flushes, and drops what is left. It also runs when the program exits."""
        atexit.unregister(self.close)
        if self._thread.is_alive():
            self.flush(seconds)
        with self._changed:
            self._closed.set()
            self._drop(len(self._queue) + self._in_flight, "the client was closed before the service took it")
            self._queue.clear()
            self._in_flight = 0

    def _add(self, part: str, fields: dict[str, Any]) -> None:
        try:
            event = QueuedEvent(part, msgspec.json.encode(plain(fields)))
        except UnicodeError:
            self._drop(1, "it has text that is not Unicode")
            return
        with self._changed:
            if self._closed.is_set():
                self._drop(1, "the client is closed")
                return
            self._queue.append(event)
            self._queued_bytes += len(event.json)
            # The oldest go, since losing the newest would leave impressions without their clicks.
            while self._queued_bytes > self._max_queued_bytes:
                self._pop()
                self._drop(1, "the queue is full")
            if not self._thread.is_alive():  # Also after a fork, which copies no thread.
                self._thread = threading.Thread(target=self._run, name="cyp-feedback", daemon=True)
                self._thread.start()

    def _pop(self) -> QueuedEvent:
        event = self._queue.popleft()
        self._queued_bytes -= len(event.json)
        return event

    def _run(self) -> None:
        # It blocks, since asyncio looks up no host while the program exits.
        with httpx.Client(timeout=_TIMEOUT_SECONDS, verify=self._address.trusted, trust_env=False) as http:
            while not self._closed.wait(0 if self._queued_bytes >= BATCH_BYTES else BATCH_SECONDS):
                batch = self._next_batch()
                if batch:
                    self._deliver(http, batch)

    def _next_batch(self) -> list[QueuedEvent]:
        batch = []
        size = 0
        with self._changed:
            while self._queue and size < BATCH_BYTES:
                batch.append(self._pop())
                size += len(batch[-1].json)
            self._in_flight = len(batch)
        return batch

    def _deliver(self, http: httpx.Client, batch: list[QueuedEvent]) -> None:
        """One bad event has its whole batch refused, so a refused batch is halved until that one is alone."""
        answer = self._post_until_answered(http, _body(batch))
        if answer is None:
            return
        if not answer.is_success and len(batch) > 1:
            self._deliver(http, batch[: len(batch) // 2])
            self._deliver(http, batch[len(batch) // 2 :])
            return
        with self._changed:
            if self._closed.is_set():  # `close` has counted the batch.
                return
            if answer.is_success:
                self.sent += len(batch)
            else:
                self._drop(1, "the service refused it", ServiceError(answer.status_code, answer.content))
            self._in_flight -= len(batch)
            self._changed.notify_all()

    def _post_until_answered(self, http: httpx.Client, body: bytes) -> httpx.Response | None:
        """None if the client is closed first. Retrying is safe, since the service counts a repeat once."""
        headers = {name.encode(): value.encode() for name, value in self._address.headers.items()}
        pause = BATCH_SECONDS
        while not self._closed.is_set():
            try:
                answer = http.post(self._address.of("feedback"), content=body, headers=headers)
                if answer.is_success or answer.status_code in _REFUSALS:
                    return answer
                raise ServiceError(answer.status_code, answer.content)
            except (httpx.HTTPError, ServiceError) as error:
                self._warn("feedback will be sent again", error)
            self._closed.wait(random.uniform(pause / 2, pause))
            pause = min(2 * pause, MAX_PAUSE_SECONDS)
        return None

    def _drop(self, count: int, reason: str, error: Exception | None = None) -> None:
        if count:
            with self._changed:
                self.dropped += count
            self._warn(f"feedback was dropped, because {reason}", error)

    def _warn(self, message: str, error: Exception | None) -> None:
        """Each message at most once a minute."""
        if time.monotonic() >= self._quiet_until.get(message, 0):
            self._quiet_until[message] = time.monotonic() + 60
            _logger.warning(f"{message}: {error!r}" if error else message)


def _body(batch: list[QueuedEvent]) -> bytes:
    parts: dict[str, list[msgspec.Raw]] = {}
    for event in batch:
        parts.setdefault(event.part, []).append(msgspec.Raw(event.json))
    return msgspec.json.encode(parts)
