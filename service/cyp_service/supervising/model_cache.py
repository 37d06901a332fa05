"""The last good model, in a folder, for a start while the store is down."""

import logging
from pathlib import Path
from threading import Thread

from cyp_model.errors import CypError
from cyp_model.format.model import Model
from cyp_model.stores import open_store
from cyp_service.logs import log
from cyp_service.metrics import CACHE_FAILURES, Metrics
from cyp_service.models import ServedModels


class ModelCache:
    def __init__(self, folder: Path, name: str, metrics: Metrics) -> None:
        self.store = open_store(folder, name)
        self.version: str | None = None  # The last that was read or written.
        self._metrics = metrics
        self._writer = Thread()

    def keep_active(self, models: ServedModels) -> None:
        """Writes on a thread of its own, so that a slow disk holds nothing up."""
        active = models.lineup.active
        ranker = models.warm.get(active.version)
        if ranker and ranker.version != self.version and not self._writer.is_alive():
            self.version = ranker.version
            arguments = (ranker.model, active.published)
            self._writer = Thread(target=self._write, args=arguments, daemon=True)
            self._writer.start()

    def _write(self, model: Model, published: float) -> None:
        try:
            self.store.publish(model, keep=1, published=published)
            for earlier in self.store.state().versions.keys() - {model.version}:
                self.store.delete(earlier, force=True)  # Or it would outlive `cyp models delete`.
        except CypError as error:
            self._metrics.cells[CACHE_FAILURES] += 1
            log(logging.ERROR, "cache not written", reason=str(error))
