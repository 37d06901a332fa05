"""Bounds on waiting and on memory, and the side lane that keeps heavy requests from stalling light ones."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import TypeVar

from starlette.types import Receive

from cyp_model.requests.messages import ComposeRequest, RankRequest
from cyp_service.errors import Refusal, overloaded
from cyp_service.settings import Settings

LARGE_BODY_BYTES = 128 * 1024
MANY_ADS = 1_000
BODIES_HELD = 16  # A worker holds at most this many times the largest body.

Result = TypeVar("Result")


def is_heavy(request: RankRequest | ComposeRequest) -> bool:
    """Whether the request can take tens of milliseconds although its body is small."""
    if request.ads and len(request.ads) > MANY_ADS:
        return True
    if isinstance(request, RankRequest):
        return bool(request.click_scores) and len(set().union(*request.lists)) > MANY_ADS
    # When no list meets such constraints, the search looks long for one.
    return bool(request.min_click_rate and (request.min_depth or request.pinned))


class Admission:
    def __init__(self, settings: Settings) -> None:
        self.max_body = settings.max_body_bytes
        self.max_wait = settings.max_queue_seconds
        self._body_timeout = settings.body_timeout_seconds
        self._room = BODIES_HELD * self.max_body
        self._lane = ThreadPoolExecutor(1, "large-requests")
        self._turn_began = 0.0

    def waited(self, now: float) -> float:
        """How long the request at hand has stood behind the others that arrived with it.

        Light requests are scored one by one on the event loop, so the queue is the loop's current turn.
        """
        if not self._turn_began:
            self._turn_began = now
            asyncio.get_running_loop().call_soon(setattr, self, "_turn_began", 0.0)
        return now - self._turn_began

    def too_large(self) -> Refusal:
        return Refusal(413, "too_large", f"the body is over {self.max_body} bytes; send fewer lists or ads")

    async def read_rest(self, first: bytes, receive: Receive) -> bytearray:
        body = bytearray()
        try:
            self._hold(body, first)
            async with asyncio.timeout(self._body_timeout):
                while (message := await receive())["type"] == "http.request":
                    self._hold(body, message["body"])
                    if not message["more_body"]:
                        return body
        except TimeoutError:
            pass
        finally:
            self._room += len(body)
        raise unfinished()

    async def aside(self, size: int, work: Callable[[], Result]) -> Result:
        deadline = perf_counter() + self.max_wait

        def unless_late() -> Result:
            if perf_counter() > deadline:
                raise overloaded()
            return work()

        self._take(size, of=size)
        try:
            return await asyncio.wrap_future(self._lane.submit(unless_late))
        finally:
            self._room += size

    def _hold(self, body: bytearray, part: bytes) -> None:
        if len(body) + len(part) > self.max_body:
            raise self.too_large()
        self._take(len(part), of=len(body) + len(part))
        body += part

    def _take(self, size: int, of: int) -> None:
        # Large bodies leave some room, so that they cannot shut out a small one that arrives in parts.
        if size > self._room - (self.max_body if of > LARGE_BODY_BYTES else 0):
            raise overloaded()
        self._room -= size


def unfinished() -> Refusal:
    return Refusal(408, "timeout", "the body did not arrive in full; send it without pausing")
