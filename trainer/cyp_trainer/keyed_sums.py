"""Sums by key that stay within a limit, however many keys come."""

import numpy as np

from cyp_trainer.sorted_keys import KEPT_WHEN_FULL, find_sorted, inserted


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
        """(keys, width), with zeros for a key that it lacks."""
        places, is_new = find_sorted(self.keys, keys)
        sums = np.zeros((len(keys), self.sums.shape[1]))
        sums[~is_new] = self.sums[places[~is_new]]
        return sums

    def add(self, keys: np.ndarray, labels: np.ndarray, sums: np.ndarray) -> None:
        """`keys` are sorted and distinct."""
        places, is_new = find_sorted(self.keys, keys)
        self.sums[places[~is_new]] += sums[~is_new]
        self.keys = np.insert(self.keys, places[is_new], keys[is_new])
        self.labels = np.insert(self.labels, places[is_new], labels[is_new])
        self.sums = inserted(self.sums, places[is_new], sums[is_new])
        if len(self.keys) > self._limit:
            dropped = len(self.keys) - int(KEPT_WHEN_FULL * self._limit)
            kept = np.sort(np.argsort(self.sums[:, 0], kind="stable")[dropped:])
            self.keys = self.keys[kept]
            self.labels = self.labels[kept]
            self.sums = self.sums[kept]

    def merge(self, other: "KeyedSums") -> None:
        self.add(other.keys, other.labels, other.sums)
