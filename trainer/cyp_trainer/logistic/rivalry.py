"""Fits how much a slot loses to the click rates of the ads above it, and of those below it.

Those rates are the model's own, so they hold noise that it has fitted. So the step follows the likelihood
averaged over the posterior, which the echo samples, and not the likelihood at the fitted weights.
"""

import numpy as np

from cyp_model.jit import kernel
from cyp_trainer.logistic import likelihood as lk
from cyp_trainer.logistic.columns import Columns

# Users read from the top, so the ads below need more evidence before they count.
PRIOR_PRECISION = np.array([1.0, 100.0])
LONGEST_STEP = 0.3


@kernel
def _sums_by_position(starts: np.ndarray, detail: np.ndarray, depth: int) -> np.ndarray:
    sums = np.zeros((5, depth, 2))
    for n in range(len(starts) - 1):
        for slot in range(starts[n], starts[n + 1]):
            position, slope, curvature = slot - starts[n], detail[slot, lk.SLOPE], detail[slot, lk.CURVATURE]
            doubt = detail[slot, lk.ECHO_PULL] - detail[slot, lk.ECHO_SLOPE]
            for side in range(2):
                rivals = detail[slot, lk.ABOVE + side]
                sums[0, position, side] += slope
                sums[1, position, side] += curvature
                sums[2, position, side] += slope * rivals - doubt * detail[slot, lk.ECHO_ABOVE + side]
                sums[3, position, side] += curvature * rivals
                sums[4, position, side] += curvature * rivals**2
    return sums


@kernel
def _shift_positions(starts: np.ndarray, shifts: np.ndarray, scores: np.ndarray) -> None:
    for n in range(len(starts) - 1):
        for slot in range(starts[n], starts[n + 1]):
            scores[slot, 0] += shifts[slot - starts[n]]


def step_rivalry(point: lk.Point, starts: np.ndarray, detail: np.ndarray, bias: Columns) -> None:
    """A Newton step together with the position biases, which would otherwise take it back."""
    slope, curvature, own_slope, shared, own_curvature = _sums_by_position(starts, detail, len(bias.weights))
    usual = shared / (curvature + 1 / bias.variance)
    net_slope = (own_slope - usual * (slope - bias.weights[:, :1] / bias.variance)).sum(0)
    net_curvature = (own_curvature - usual * shared).sum(0)
    step = (net_slope - PRIOR_PRECISION * point.rivalry) / (net_curvature + PRIOR_PRECISION)
    # A rival can only take clicks away. A gain would be the logging system's choice of lists, not an effect.
    step = np.minimum(np.clip(step, -LONGEST_STEP, LONGEST_STEP), -point.rivalry)
    point.rivalry[:] += step
    bias.weights[:, 0] -= usual @ step
    _shift_positions(starts, -usual @ step, point.scores)
