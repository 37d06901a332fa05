"""The last good model, in a folder, for a start while the store is down."""

import logging
from pathlib import Path
from threading import Thread

from cyp_model.errors import CypError
from cyp_model.stores import open_store
from cyp_service.logs import log
from cyp_service.metrics import CACHE_FAILURES, Metrics


class ModelCache:
    def __init__(self, folder: Path, name: str, metrics: Metrics) -> None:
        self.store = open_store(folder, name)
        self.version: str | None = None  # The last that was read or written.
        self._metrics = metrics
        self._writer = Thread()

    def keep(self, version: str, stored: memoryview, published: float) -> None:
        """Writes on a thread of its own, so that a slow disk does not hold up the next model."""
        if version != self.version and not self._writer.is_alive():
            self.version = version
            self._writer = Thread(target=self._write, args=(version, stored, published), daemon=True)
            self._writer.start()

    def _write(self, version: str, stored: memoryview, published: float) -> None:
        try:
            self.store.publish_bytes(version, stored, activate=True, keep=1, published=published)
        except CypError as error:
            self._metrics.cells[CACHE_FAILURES] += 1
            log(logging.ERROR, "cache not written", reason=str(error))
