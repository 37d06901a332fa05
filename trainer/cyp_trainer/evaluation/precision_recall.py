"""The area under the precision-recall curve of single ads' clicks, as average precision."""

import numpy as np

from cyp_trainer.evaluation.bootstrap import Bootstrap, Estimate, divide

_THRESHOLDS = 256


def precision_recall_auc(
    rates: np.ndarray, clicks: np.ndarray, impressions: np.ndarray, unit: np.ndarray, bootstrap: Bootstrap
) -> Estimate:
    """The arrays have an entry a slot. The value is exact; its spread comes from a coarser curve."""
    clicks = np.minimum(clicks, impressions)
    level = np.unique(-rates, return_inverse=True)[1]
    shown = np.bincount(level, impressions)
    exact = _area(np.bincount(level, clicks), shown)

    threshold = ((np.cumsum(shown) - shown) / shown.sum() * _THRESHOLDS).astype(int)[level]
    cell = bootstrap.bucket_of[unit] * _THRESHOLDS + threshold

    def resampled(counts: np.ndarray) -> np.ndarray:
        table = np.bincount(cell, counts, bootstrap.buckets * _THRESHOLDS).reshape(-1, _THRESHOLDS)
        return bootstrap.weights @ table

    coarse = _area(resampled(clicks), resampled(impressions))
    return bootstrap.estimate(unit, coarse - coarse[0] + exact)


def _area(clicks: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Along the last axis, which runs from the highest predicted rate to the lowest."""
    precision = divide(clicks.cumsum(axis=-1), shown.cumsum(axis=-1))
    return divide(np.nansum(precision * clicks, axis=-1), clicks.sum(axis=-1))
