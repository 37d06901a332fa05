"""Learns a logistic regression a row at a time. Each weight has a Gaussian belief: a mean and a precision.

After each row, the beliefs are again made Gaussian and independent, as in Graepel et al. (ICML 2010), but by
Laplace's method. A row is one slot with any number of impressions, so it may be a single one or a sum.
"""

import numpy as np

from cyp_model.jit import leaf

_NEWTON_STEPS = 30
_TOLERANCE = 1e-3


@leaf
def update_row(
    means: np.ndarray,
    precisions: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    score: float,
    clicks: float,
    impressions: float,
) -> None:
    """Moves the beliefs of the row's weights, `columns`, whose features have these `values`.

    `score` is the row's predicted log odds, with any terms that are not learned. With no `impressions`, the
    clicks are late ones for a row that was learned without them. That is exact: it tilts a Gaussian.
    """
    variance = 0.0
    for n in range(len(columns)):
        variance += values[n] ** 2 / precisions[columns[n]]
    if variance == 0:
        return
    shift = _likeliest_shift(score, variance, clicks, impressions)
    rate = 1 / (1 + np.exp(-score - shift))
    curvature = impressions * rate * (1 - rate)
    for n in range(len(columns)):
        column = columns[n]
        own_variance = values[n] ** 2 / precisions[column]
        means[column] += shift / variance * values[n] / precisions[column]
        # What the row tells of one weight is blurred by the doubt about the others.
        precisions[column] += values[n] ** 2 * curvature / (1 + curvature * max(variance - own_variance, 0))


@leaf
def _likeliest_shift(score: float, variance: float, clicks: float, impressions: float) -> float:
    """The mode of the score's change, by Newton's method."""
    if impressions == 0:
        return clicks * variance
    shift = 0.0
    for _ in range(_NEWTON_STEPS):
        rate = 1 / (1 + np.exp(-score - shift))
        slope = clicks - impressions * rate - shift / variance
        step = slope / (impressions * rate * (1 - rate) + 1 / variance)
        shift += min(max(step, -1.0), 1.0)  # Whole steps overshoot where the curve is flat.
        if abs(step) < _TOLERANCE:
            break
    return shift
