"""Shown ads as columns of integer codes, and sums over groups of them."""

from dataclasses import dataclass, field

import numpy as np

UNSEEN = 0  # The code of a query or an ad that training did not know, and of a missing advertiser.
Grouping = tuple[str] | tuple[str, str]


@dataclass(frozen=True, eq=False)
class Slots:
    row: np.ndarray
    query: np.ndarray
    ad: np.ndarray
    advertiser: np.ndarray
    position: np.ndarray
    depth: np.ndarray
    _groups: dict[Grouping, "Groups"] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.row)

    def key(self, level: Grouping) -> np.ndarray:
        return getattr(self, level[0]).astype(np.int64) << 32 | getattr(self, level[-1])

    def by(self, level: Grouping) -> "Groups":
        if level not in self._groups:
            self._groups[level] = Groups(self, level)
        return self._groups[level]

    def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """Every two slots of one list: the upper ones, and the lower."""
        below = self.depth - 1 - self.position
        upper = np.repeat(np.arange(len(self)), below)
        return upper, upper + 1 + np.arange(len(upper)) - np.repeat(np.cumsum(below) - below, below)


class Groups:
    """The values that a level takes in training. One last, empty group stands for all others."""

    def __init__(self, slots: Slots, level: Grouping) -> None:
        self.level = level
        self.keys, self.index = np.unique(slots.key(level), return_inverse=True)

    def __len__(self) -> int:
        return len(self.keys) + 1

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.index, values, len(self))

    def find(self, slots: Slots) -> np.ndarray:
        keys = slots.key(self.level)
        at = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[at] == keys, at, len(self.keys))
