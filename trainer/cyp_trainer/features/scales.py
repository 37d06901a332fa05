"""Chooses how one of a user's numbers is read: its scale, its limits and the knots of its curves."""

from typing import Any

import numpy as np
from scipy.special import expit

from cyp_model.features.own_columns import FINE_STEPS, Scale, rescale

OUTLIER_SHARE = 0.001  # at each end
# A candidate may be worse than any ad that was shown, so slopes go on this many deviations past the log.
MARGIN = 1.0
LARGEST = 1e30
LEAST_SKEW_FOR_LOG = 1.0
LEAST_VALUES_FOR_LOGIT = 30  # A discount of 0.1 or 0.2 is no probability.
LEAST_VALUES_FOR_PLACEHOLDER = 30
PLACEHOLDER_GAP = 3.0  # in deviations of the other values


def learn_scale(numbers: np.ndarray) -> dict[str, Any] | None:
    """The fields of `own_columns.COLUMN` for these values, or None if they do not vary. NaN is missing."""
    numbers = np.clip(numbers[~np.isnan(numbers)], -LARGEST, LARGEST)
    if len(numbers) == 0 or numbers.min() == numbers.max():
        return None
    placeholder = _find_placeholder(numbers)
    numbers = numbers[numbers != placeholder]
    low, high = np.quantile(numbers, [OUTLIER_SHARE, 1 - OUTLIER_SHARE], method="nearest")
    if low == high:  # a rare flag
        low = numbers.min()
        high = numbers.max()
    numbers = numbers.clip(low, high)
    scale, offset = _best_scale(numbers)
    scaled = rescale(numbers, scale, offset)
    deviation = scaled.std()
    if not deviation > 0:
        return None
    knots = np.unique(scaled)
    if len(knots) > FINE_STEPS + 1:
        knots = np.unique(np.quantile(scaled, np.linspace(0, 1, FINE_STEPS + 1), method="nearest"))
    ends = np.array([knots[0] - MARGIN * deviation, knots[-1] + MARGIN * deviation])
    wide_low, wide_high = _unscale(ends, scale, offset)
    with np.errstate(all="ignore"):
        if np.isfinite(rescale(np.array([wide_low, wide_high]), scale, offset)).all():
            low = wide_low
            high = wide_high
    learned = {
        "scale": int(scale),
        "low": float(low),
        "high": float(high),
        "offset": offset,
        "mean": float(scaled.mean()),
        "deviation": float(deviation),
        "knots": knots.tolist(),
    }
    return learned if np.isnan(placeholder) else learned | {"placeholder": placeholder}


def _find_placeholder(numbers: np.ndarray) -> float:
    """A value that repeats far from all the others, as 0 or 9999 for "unknown" does, or NaN."""
    values, counts = np.unique(numbers, return_counts=True)
    if len(values) >= LEAST_VALUES_FOR_PLACEHOLDER:
        for end, neighbour in ((0, 1), (-1, -2)):
            gap = abs(values[end] - values[neighbour])
            if counts[end] > 1 and gap > PLACEHOLDER_GAP * numbers[numbers != values[end]].std():
                return float(values[end])
    return np.nan


def _best_scale(numbers: np.ndarray) -> tuple[Scale, float]:
    """A probability enters by its logit, and a long-tailed amount, such as a price, by its logarithm."""
    low = numbers.min()
    if low > 0 and numbers.max() < 1 and len(np.unique(numbers)) >= LEAST_VALUES_FOR_LOGIT:
        return Scale.LOGIT, 0.0
    if low >= 0 and _skew(numbers) > LEAST_SKEW_FOR_LOG:
        offset = 0.0 if low > 0 else float(np.quantile(numbers[numbers > 0], 0.05))
        if abs(_skew(np.log(numbers + offset))) < 0.9 * _skew(numbers):
            return Scale.LOG, offset
    return Scale.LINEAR, 0.0


def _skew(numbers: np.ndarray) -> float:
    centred = numbers - numbers.mean()
    return float((centred * centred * centred).mean() / (centred.std() ** 3 + 1e-300))


def _unscale(scaled: np.ndarray, scale: Scale, offset: float) -> np.ndarray:
    if scale == Scale.LOG:
        return np.exp(scaled) - offset
    return expit(scaled) if scale == Scale.LOGIT else scaled
