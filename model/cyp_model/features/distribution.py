"""How the values of one of a user's columns are spread, so that serving can be compared with training.

The bins are a number's deciles, or a category's commonest values and one for all others. The last bin is for
missing values. Values are those of `own_values.py`.
"""

from typing import NamedTuple

import numpy as np

BIN_COUNT = 12
MISSING_BIN = BIN_COUNT - 1
_LEAST_SHARE = 0.01  # of a category that has a bin of its own


class Distribution(NamedTuple):
    is_number: bool
    marks: list[float]  # sorted: the borders between bins, or the categories' keys
    shares: list[float]  # (BIN_COUNT,)

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray, is_number: bool) -> "Distribution":
        present = np.isfinite(values)
        distinct, place = np.unique(values[present], return_inverse=True)
        shares = np.bincount(place, weights[present]) / weights[present].sum()
        if is_number:
            deciles = np.searchsorted(np.cumsum(shares), np.arange(1, 10) / 10)
            marks = np.unique(distinct[deciles[deciles < len(distinct)]])
        else:
            commonest = np.argsort(-shares, kind="stable")[: BIN_COUNT - 2]
            marks = np.sort(distinct[commonest[shares[commonest] >= _LEAST_SHARE]])
        bins = cls(is_number, marks.tolist(), []).bins_of(values)
        return cls(
            is_number, marks.tolist(), (np.bincount(bins, weights, BIN_COUNT) / weights.sum()).tolist()
        )

    def bins_of(self, values: np.ndarray) -> np.ndarray:
        bins = np.searchsorted(self.marks, values)
        if not self.is_number:
            bins[~np.isin(values, self.marks)] = len(self.marks)
        bins[np.isnan(values)] = MISSING_BIN
        return bins

    def distance(self, counts: np.ndarray) -> float:
        """The share of the counted values that would have to change bins to be spread as these were."""
        return float(np.abs(counts / counts.sum() - self.shares).sum() / 2)
