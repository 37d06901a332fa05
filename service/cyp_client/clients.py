"""The two clients: one for asynchronous code, and one for code that blocks."""

import asyncio
import threading
from collections.abc import Sequence
from typing import Self

from cyp_client.choice import Choice
from cyp_client.chooser import Chooser
from cyp_client.feedback_sender import MAX_QUEUED_BYTES, FeedbackSender
from cyp_client.wire import Address
from cyp_model.requests.messages import ComposeRequest, RankRequest

DEADLINE_SECONDS = 0.25


class AsyncClient:
    """Keep one for the life of the server. `deadline` is in seconds, and `feedback` reports what happened."""

    def __init__(
        self,
        url: str,
        api_key: str | None = None,
        deadline: float = DEADLINE_SECONDS,
        max_queued_bytes: int = MAX_QUEUED_BYTES,
    ) -> None:
        address = Address(url, api_key)
        self._chooser = Chooser(address, deadline)
        self.feedback = FeedbackSender(address, max_queued_bytes)

    async def choose(self, request: ComposeRequest | RankRequest, fallback: Sequence[str | int]) -> Choice:
        """The service's list, or `fallback` if it gives none within the deadline, whatever the cause."""
        return await self._chooser.choose(request, fallback)

    async def close(self) -> None:
        """Sends the feedback that is still queued, and closes the connections."""
        await asyncio.to_thread(self.feedback.close)
        await self._chooser.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Client:
    """As `AsyncClient`, for blocking code. Threads may share it, and it survives a fork.

    A socket times each read apart, so a trickle of bytes would outlast its timeout. Only an asynchronous call
    can be stopped at a deadline, so calls run on an event loop in a thread.
    """

    def __init__(
        self,
        url: str,
        api_key: str | None = None,
        deadline: float = DEADLINE_SECONDS,
        max_queued_bytes: int = MAX_QUEUED_BYTES,
    ) -> None:
        address = Address(url, api_key)
        self._chooser = Chooser(address, deadline)
        self._starting = threading.Lock()
        self._start()
        self.feedback = FeedbackSender(address, max_queued_bytes)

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
        self._loop = asyncio.SelectorEventLoop()
        # Each call returns its own error. All that is left to report is a session that was open at exit.
        self._loop.set_exception_handler(lambda *_: None)
        self._thread = threading.Thread(target=self._loop.run_forever, name="cyp-client", daemon=True)
        self._thread.start()

    async def _finish(self) -> None:
        calls = asyncio.all_tasks() - {asyncio.current_task()}
        await asyncio.gather(*calls, return_exceptions=True)  # Other threads are waiting for these.
        await self._chooser.close()
