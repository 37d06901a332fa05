"""Sums by key that stay within a limit, however many keys come."""

import numpy as np

KEPT_WHEN_FULL = 0.8


class KeyedSums:
    """Each key has a row of sums, and a label. When there are too many, those with the least first sum go."""

    def __init__(self, width: int, limit: float = np.inf) -> None:
        self.keys = np.empty(0, np.uint64)  # sorted
        self.labels = np.empty(0, np.int16)
        self.sums = np.empty((0, width))
        self._limit = limit

    @classmethod
    def of(cls, keys: np.ndarray, *columns: np.ndarray) -> "KeyedSums":
        """Adds up the values that have one key."""
        made = cls(len(columns))
        made.keys, place = np.unique(keys, return_inverse=True)
        made.labels = np.zeros(len(made.keys), np.int16)
        made.sums = np.column_stack([np.bincount(place, column, len(made.keys)) for column in columns])
        return made

    def get(self, keys: np.ndarray) -> np.ndarray:
        """(keys, width), with zeros for a key that it lacks. Sorted keys are found fastest."""
        places, is_new = self._find(keys)
        sums = np.zeros((len(keys), self.sums.shape[1]))
        sums[~is_new] = self.sums[places[~is_new]]
        return sums

    def add(self, keys: np.ndarray, labels: np.ndarray, sums: np.ndarray) -> None:
        """`keys` are sorted and distinct."""
        places, is_new = self._find(keys)
        self.sums[places[~is_new]] += sums[~is_new]
        self.keys = np.insert(self.keys, places[is_new], keys[is_new])
        self.labels = np.insert(self.labels, places[is_new], labels[is_new])
        as_bytes = np.dtype((np.void, sums.itemsize * sums.shape[1]))  # Numpy moves these faster than rows.
        grown = np.insert(self.sums.view(as_bytes)[:, 0], places[is_new], sums[is_new].view(as_bytes)[:, 0])
        self.sums = grown.view(float).reshape(-1, sums.shape[1])
        if len(self.keys) > self._limit:
            dropped = len(self.keys) - int(KEPT_WHEN_FULL * self._limit)
            kept = np.sort(np.argsort(self.sums[:, 0], kind="stable")[dropped:])
            self.keys = self.keys[kept]
            self.labels = self.labels[kept]
            self.sums = self.sums[kept]

    def merge(self, other: "KeyedSums") -> None:
        self.add(other.keys, other.labels, other.sums)

    def _find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each key is or would go, and whether it is absent."""
        places = np.searchsorted(self.keys, keys)
        if not len(self.keys):
            return places, np.ones(len(keys), bool)
        return places, self.keys.take(places, mode="clip") != keys
