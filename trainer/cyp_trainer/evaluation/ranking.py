"""The order that scores put each choice's lists in. Tied lists count as if shuffled at random."""

import numpy as np


class Ranking:
    """`choice` is sorted and has no gaps. Each method returns a figure for each choice."""

    def __init__(self, choice: np.ndarray, scores: np.ndarray) -> None:
        self._choice = choice
        self._order = np.lexsort((-scores, choice))
        self.size = np.bincount(choice)
        self._first = (np.cumsum(self.size) - self.size)[choice]
        self._rank = np.arange(len(choice)) - self._first
        starts_tie = (self._rank == 0) | (np.diff(scores[self._order], prepend=0) != 0)
        self._tie = np.cumsum(starts_tie) - 1
        self._tie_start = np.flatnonzero(starts_tie)[self._tie]
        self._tie_size = np.bincount(self._tie)[self._tie]

    def sum_of_top(self, values: np.ndarray, count: int) -> np.ndarray:
        shared = self._tie_sum(values) / self._tie_size
        return np.bincount(self._choice, shared * (self._rank < count))

    def average_precision(self, relevant: np.ndarray) -> np.ndarray:
        """Its expectation over the orders of each tie."""
        in_tie = self._tie_sum(relevant)
        before = np.concatenate(([0], np.cumsum(relevant[self._order])))
        earlier_in_tie = np.arange(len(relevant)) - self._tie_start
        # Given that a relevant list is at this rank, how many are expected above it.
        above = before[self._tie_start] - before[self._first]
        above = above + earlier_in_tie * (in_tie - 1) / np.maximum(self._tie_size - 1, 1)
        precision = in_tie / self._tie_size * (above + 1) / (self._rank + 1)
        return np.bincount(self._choice, precision) / np.bincount(self._choice, relevant)

    def _tie_sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._tie, values[self._order])[self._tie]
