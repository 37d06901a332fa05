"""K-means on one feature, as the talk quantises continuous features."""

import numpy as np

from cyp_model.features.fields import MAX_BINS


def kmeans_edges(numbers: np.ndarray, bins: int = MAX_BINS) -> list[float]:
    """The borders between the clusters of the numbers that are not missing."""
    values, counts = np.unique(numbers[~np.isnan(numbers)].astype(float), return_counts=True)
    centres = values
    if len(values) > bins:
        centres = np.unique(np.quantile(values, (np.arange(bins) + 0.5) / bins))
        for _ in range(30):
            cluster = np.searchsorted(_between(centres), values)
            size = np.bincount(cluster, counts)
            centres = np.bincount(cluster, counts * values)[size > 0] / size[size > 0]
    return _between(centres).tolist()


def _between(centres: np.ndarray) -> np.ndarray:
    return (centres[1:] + centres[:-1]) / 2
