"""Adds up the learner's deltas, fetching only those that are new."""

import numpy as np

from cyp_model.scoring.overlay import overlay_index
from cyp_model.stores.learned import Learned, StoredDelta


class DeltaChain:
    def __init__(self, learned: Learned) -> None:
        self._learned = learned
        self._applied: list[StoredDelta] = []
        self._keys = np.empty(0, np.uint64)  # Sorted.
        self._weights = np.empty(0, np.float32)

    def fetch(self, deltas: list[StoredDelta]) -> None:
        """Raises StoreError if a delta is gone or damaged."""
        if deltas[: len(self._applied)] != self._applied:
            self.clear()
        for stored in deltas[len(self._applied) :]:
            self._apply(*self._learned.read(stored))
            self._applied.append(stored)

    def index(self) -> np.ndarray:
        return overlay_index(self._keys, self._weights)

    def clear(self) -> None:
        self._applied = []
        self._keys = np.empty(0, np.uint64)
        self._weights = np.empty(0, np.float32)

    def _apply(self, keys: np.ndarray, weights: np.ndarray) -> None:
        places = np.searchsorted(self._keys, keys)
        is_known = places < len(self._keys)
        is_known[is_known] = self._keys[places[is_known]] == keys[is_known]
        self._weights[places[is_known]] = weights[is_known]
        self._keys = np.insert(self._keys, places[~is_known], keys[~is_known])
        self._weights = np.insert(self._weights, places[~is_known], weights[~is_known])
