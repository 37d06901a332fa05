"""Shown ads as columns of integer codes, and sums over groups of them."""

from dataclasses import dataclass, field

import numpy as np

UNSEEN = 0  # The code of a value that training did not know, and of a missing advertiser.
NEIGHBOURS = 3  # How many ads above and below count as an ad's neighbours. A list of 32 has 496 pairs.
Grouping = tuple[str] | tuple[str, str]  # Each is a field of Slots, or a name in its `categories`.


@dataclass(frozen=True, eq=False)
class Slots:
    """Each array has shape (slots,)."""

    row: np.ndarray
    query: np.ndarray
    ad: np.ndarray
    advertiser: np.ndarray
    position: np.ndarray  # on the page, from 0
    depth: np.ndarray  # of the page, whose other ads a row per ad does not name
    categories: dict[str, np.ndarray] = field(default_factory=dict)
    _groups: dict[Grouping, "Groups"] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.row)

    def key(self, level: Grouping) -> np.ndarray:
        codes = [self.categories[name] if name in self.categories else getattr(self, name) for name in level]
        return codes[0].astype(np.int64) << 32 | codes[-1]

    def by(self, level: Grouping) -> "Groups":
        if level not in self._groups:
            self._groups[level] = Groups(self, level)
        return self._groups[level]

    def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """Every two slots that are near each other in one list: the upper ones, and the lower."""
        steps = range(1, NEIGHBOURS + 1)
        uppers = [np.flatnonzero(self.row[:-step] == self.row[step:]) for step in steps]
        lowers = [upper + step for upper, step in zip(uppers, steps, strict=True)]
        return np.concatenate(uppers), np.concatenate(lowers)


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
