"""The background thread that keeps the models in step with the store."""

import logging
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue

from cyp_service.logs import log
from cyp_service.models import Models


class Poller:
    def __init__(self, models: Models, seconds: float) -> None:
        self._models = models
        self._seconds = seconds
        self._asked: SimpleQueue[Future[None]] = SimpleQueue()

    def start(self) -> None:
        threading.Thread(target=self._run, name="poller", daemon=True).start()

    def poll_now(self) -> Future[None]:
        """Also gives a rejected model another try."""
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()
        self._asked.put(done)
        return done

    def _run(self) -> None:
        asked = None
        while True:
            due = time.monotonic() + self._seconds
            try:
                self._models.sync(retry_rejected=asked is not None)
            except Exception as error:  # Whatever happened, the next model must still be noticed.
                log(logging.ERROR, "poll failed", error)
            if asked:
                asked.set_result(None)
            asked = None
            with suppress(Empty):
                asked = self._asked.get(timeout=max(due - time.monotonic(), 0))
