"""One learner at a time. The lease is the learner's state itself, so a write and its fence are one swap."""

import logging
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Lock, Thread
from typing import Any

import msgspec

from cyp_model.stores import StoreError
from cyp_model.stores.learned import Learned, LearnerState

RENEWALS_A_LEASE = 5

logger = logging.getLogger("cyp")


class Lease:
    """No clock is compared with another, and none bears on safety: a former holder's swap just fails."""

    def __init__(self, learned: Learned, seconds: float) -> None:
        self.state = LearnerState()
        self._learned = learned
        self._seconds = seconds
        self._name = secrets.token_hex(8)
        self._document = b""
        self._lock = Lock()

    def take(self, stop: Event) -> bool:
        """Waits until the lease is free, or has gone unrenewed for its length. False if stopped first."""
        self._document = b""
        unchanged_since = time.monotonic()
        while not stop.is_set():
            document = self._learned.backend.read_state()
            self.state = self._learned.decode(document)
            is_free = self.state.holder in (None, self._name)
            if not self._document and not is_free:
                logger.info("Standing by, until the learner that has the lease stops")
            if document != self._document:
                self._document = document
                unchanged_since = time.monotonic()
            has_lapsed = time.monotonic() > unchanged_since + self._seconds
            if (is_free or has_lapsed) and self._swap(holder=self._name):
                return True
            stop.wait(self._seconds / RENEWALS_A_LEASE / 4)
        return False

    def commit(self, **changes: Any) -> None:
        """Changes these fields of the state. Raises StoreError if the lease is lost."""
        if not self._swap(**changes):
            raise StoreError("another learner took the lease, or the store lost its latest change")

    @contextmanager
    def renewing(self) -> Iterator[None]:
        """Keeps the lease through long steps, such as loading a model, and gives it up at the end."""
        done = Event()

        def renew() -> None:
            while not done.wait(self._seconds / RENEWALS_A_LEASE):
                with suppress(StoreError):  # The next commit meets the same fault, if it lasts.
                    self._swap()

        renewer = Thread(target=renew, daemon=True)
        renewer.start()
        try:
            yield
        finally:
            done.set()
            renewer.join()
            with suppress(StoreError):
                self._swap(holder=None)

    def _swap(self, **changes: Any) -> bool:
        with self._lock:
            state = msgspec.structs.replace(self.state, renewed=time.time(), **changes)
            document = msgspec.json.encode(state)
            if not self._learned.backend.swap_state(self._document, document):
                return False
            self.state = self._learned.decode(document)  # A copy, which the caller cannot change.
            self._document = document
            return True
