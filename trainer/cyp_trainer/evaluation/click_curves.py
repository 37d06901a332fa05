"""How well predicted rates put clicked ads ahead of the others: the areas under the ROC and PR curves."""

import numpy as np

from cyp_trainer.evaluation.bootstrap import Bootstrap, Estimate, divide
from cyp_trainer.evaluation.log_loss import SlotOutcomes

_DROPPED_BITS = 10  # of a 32-bit float, which leaves about four significant digits
_THRESHOLDS = 128


class ClickCurves:
    """`bucket` is each slot's among those of `bootstrap`. A slot with no impressions does not count."""

    def __init__(self, slots: SlotOutcomes, bucket: np.ndarray, bootstrap: Bootstrap) -> None:
        self._slots = slots
        self._bootstrap = bootstrap
        self._is_clicked = slots.clicks > 0
        # The bits of a positive float rise with it, so they rank millions of rates without a sort.
        bits = slots.rates.astype(np.float32).view(np.int32) >> _DROPPED_BITS
        self._level = (bits.max() - bits).astype(np.intp)
        shown = np.bincount(self._level, slots.impressions)
        threshold = ((np.cumsum(shown) - shown) / shown.sum() * (_THRESHOLDS - 1)).astype(np.intp)
        self._levels = len(shown)
        self._cell = bucket * _THRESHOLDS + threshold[self._level]

    def areas(self, mask: np.ndarray | None) -> dict[str, Estimate]:
        """`auc` and `pr_auc` of the slots that the mask picks. Their spread comes from a coarser curve."""
        picked = slice(None) if mask is None else np.flatnonzero(mask)
        clicked = np.flatnonzero(self._is_clicked if mask is None else self._is_clicked & mask)
        shown, shown_by_bucket = self._counts(self._slots.impressions, picked)
        clicks, clicks_by_bucket = self._counts(self._slots.clicks, clicked)
        weights = self._bootstrap.weights
        resampled = (weights @ clicks_by_bucket, weights @ shown_by_bucket)
        buckets = np.flatnonzero(shown_by_bucket.any(axis=1))
        areas = {}
        for name, area in (("auc", _roc_area), ("pr_auc", _average_precision)):
            coarse = area(*resampled)
            areas[name] = self._bootstrap.estimate(buckets, coarse - coarse[0] + area(clicks, shown))
        return areas

    def _counts(self, values: np.ndarray, picked: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """Sums by level, and by bucket and threshold."""
        values = values[picked]
        by_cell = np.bincount(self._cell[picked], values, self._bootstrap.buckets * _THRESHOLDS)
        return np.bincount(self._level[picked], values, self._levels), by_cell.reshape(-1, _THRESHOLDS)


def _roc_area(clicks: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Along the last axis, which runs from the highest predicted rate to the lowest. A tie counts half."""
    skips = shown - clicks
    clicks_ahead = clicks.cumsum(axis=-1) - clicks / 2
    return divide((clicks_ahead * skips).sum(axis=-1), clicks.sum(axis=-1) * skips.sum(axis=-1))


def _average_precision(clicks: np.ndarray, shown: np.ndarray) -> np.ndarray:
    precision = divide(clicks.cumsum(axis=-1), shown.cumsum(axis=-1))
    return divide(np.nansum(precision * clicks, axis=-1), clicks.sum(axis=-1))
