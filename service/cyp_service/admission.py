"""Bounds on waiting and on memory, and two ways to keep heavy work from stalling light requests."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import TypeVar

from starlette.types import Receive, Scope

from cyp_model.requests.messages import ComposeRequest, RankRequest
from cyp_service.connection import ENDED
from cyp_service.errors import Refusal, overloaded, timed_out
from cyp_service.settings import ServiceSettings

LARGE_BODY_BYTES = 128 * 1024
MANY_ADS = 1_000
BODIES_HELD = 16  # A worker holds at most this many times the largest body.
# Other work gets this long between requests, or this share of their time, so that no load can starve it.
SLICE_SECONDS = 0.0001
SLICE_SHARE = 0.25

Result = TypeVar("Result")


def is_heavy(request: RankRequest | ComposeRequest) -> bool:
    """Whether the request can take tens of milliseconds although its body is small."""
    if request.ads and len(request.ads) > MANY_ADS:
        return True
    if isinstance(request, RankRequest):
        return bool(request.click_scores) and len(set().union(*request.lists)) > MANY_ADS
    # When no list meets such constraints, the search looks long for one.
    return bool(request.min_click_rate and (request.min_depth or request.pinned))


async def _take_steps(steps: Iterator[Result | None]) -> Result:
    until = perf_counter() + SLICE_SECONDS
    result = next(steps)
    while result is None:
        paused = perf_counter()
        if paused > until:
            await asyncio.sleep(0)
            resumed = perf_counter()
            until = resumed + max(SLICE_SECONDS, SLICE_SHARE * (resumed - paused))
        result = next(steps)
    return result


class Admission:
    def __init__(self, settings: ServiceSettings, threads: int = 1) -> None:
        self.max_body = settings.max_body_bytes
        self.busy_until = 0.0  # When the latest request was done with, by perf_counter.
        self._max_wait = settings.max_queue_seconds
        self._body_timeout = settings.body_timeout_seconds
        self._room = BODIES_HELD * self.max_body
        self._side_threads = ThreadPoolExecutor(threads, "side")
        self._taking_steps = asyncio.Lock()  # One at a time, or many would add up to a long pause.

    def too_large(self) -> Refusal:
        return Refusal(413, "too_large", f"the body is over {self.max_body} bytes; send fewer lists or ads")

    def wait_left(self, arrived: float) -> float:
        """Sheds a request that has stood too long behind others. One that stood behind none always passes."""
        waited = self.busy_until - arrived
        if waited > self._max_wait:
            raise overloaded()
        return self._max_wait - max(waited, 0)

    async def read_body(self, scope: Scope, receive: Receive) -> bytes:
        if ENDED not in scope:
            return await self._read_as_it_arrives(receive)
        message = await receive()  # It is all here, so this needs no timer.
        if message["type"] != "http.request":
            raise timed_out("body")
        if len(message["body"]) > self.max_body:
            raise self.too_large()
        return message["body"]

    async def run_aside(self, work: Callable[[], Result], body_size: int, wait_left: float) -> Result:
        deadline = perf_counter() + wait_left

        def unless_late() -> Result:
            if perf_counter() > deadline:
                raise overloaded()
            return work()

        self._take_room(body_size, body_size)
        try:
            return await asyncio.wrap_future(self._side_threads.submit(unless_late))
        finally:
            self._room += body_size

    async def run_between_requests(self, steps: Iterator[Result | None], body_size: int) -> Result:
        """Takes steps up to the first that has a result, and lets the event loop turn between them.

        A thread would hold a request up for a whole turn of the system's scheduler.
        """
        deadline = perf_counter() + self._max_wait
        self._take_room(body_size, body_size)
        try:
            async with self._taking_steps:
                if perf_counter() > deadline:
                    raise overloaded()
                return await _take_steps(steps)
        finally:
            self._room += body_size

    async def _read_as_it_arrives(self, receive: Receive) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(self._body_timeout):
                while True:
                    message = await receive()
                    if message["type"] != "http.request":
                        raise timed_out("body")
                    part = message["body"]
                    if len(body) + len(part) > self.max_body:
                        raise self.too_large()
                    self._take_room(len(part), len(body) + len(part))
                    body += part
                    if not message["more_body"]:
                        return bytes(body)
        except TimeoutError:
            raise timed_out("body") from None
        finally:
            self._room += len(body)
            body.clear()  # The timeout's traceback holds this frame in a cycle.

    def _take_room(self, size: int, body_size: int) -> None:
        # Large bodies leave some room, so that they cannot shut out a small one that arrives in parts.
        reserved = self.max_body if body_size > LARGE_BODY_BYTES else 0
        if size > self._room - reserved:
            raise overloaded()
        self._room -= size
