"""How well predicted rates put clicked ads ahead of the others: the areas under the ROC and PR curves."""

import numpy as np

from cyp_trainer.evaluation.bootstrap import Bootstrap, Estimate, divide
from cyp_trainer.evaluation.log_loss import SlotOutcomes

_DROPPED_BITS = 10  # of a 32-bit float, which leaves about four significant digits
_THRESHOLDS = 128


def areas_under_curves(slots: SlotOutcomes, unit: np.ndarray, bootstrap: Bootstrap) -> dict[str, Estimate]:
    """`auc` and `pr_auc`. `unit` has shape (slots,). Their spread comes from a coarser curve."""
    # The bits of a positive float rise with it, so they rank millions of rates without a sort.
    bits = slots.rates.astype(np.float32).view(np.int32) >> _DROPPED_BITS
    level = (bits.max() - bits).astype(np.intp)
    clicked = np.flatnonzero(slots.clicks > 0)
    shown = np.bincount(level, slots.impressions)
    clicks = np.bincount(level[clicked], slots.clicks[clicked], len(shown))

    threshold_of_level = ((np.cumsum(shown) - shown) / shown.sum() * _THRESHOLDS).astype(int)
    cell = (bootstrap.bucket_of * _THRESHOLDS)[unit] + threshold_of_level[level]

    def resampled(cells: np.ndarray, counts: np.ndarray) -> np.ndarray:
        table = np.bincount(cells, counts, bootstrap.buckets * _THRESHOLDS)
        return bootstrap.weights @ table.reshape(-1, _THRESHOLDS)

    coarse_clicks = resampled(cell[clicked], slots.clicks[clicked])
    coarse_shown = resampled(cell, slots.impressions)
    areas = {}
    for name, area in (("auc", _roc_area), ("pr_auc", _average_precision)):
        coarse = area(coarse_clicks, coarse_shown)
        areas[name] = bootstrap.estimate(unit, coarse - coarse[0] + area(clicks, shown))
    return areas


def _roc_area(clicks: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Along the last axis, which runs from the highest predicted rate to the lowest. A tie counts half."""
    skips = shown - clicks
    clicks_ahead = clicks.cumsum(axis=-1) - clicks / 2
    return divide((clicks_ahead * skips).sum(axis=-1), clicks.sum(axis=-1) * skips.sum(axis=-1))


def _average_precision(clicks: np.ndarray, shown: np.ndarray) -> np.ndarray:
    precision = divide(clicks.cumsum(axis=-1), shown.cumsum(axis=-1))
    return divide(np.nansum(precision * clicks, axis=-1), clicks.sum(axis=-1))
