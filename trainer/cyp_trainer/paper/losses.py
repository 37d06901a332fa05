"""The five losses of section 4.3, over one block of rival lists."""

from typing import Any

import numpy as np

from cyp_model.jit import leaf
from cyp_trainer.paper.examples import MAX_BLOCK
from cyp_trainer.paper.settings import Loss

GAUSSIAN, HUBER, SVR, MRC, WARP = range(5)
CODES = {Loss.GAUSSIAN: GAUSSIAN, Loss.HUBER: HUBER, Loss.SVR: SVR, Loss.MRC: MRC, Loss.WARP: WARP}
# The weight of each loss against the priors, and the two widths, in the unit of the targets.
WEIGHTS = {Loss.GAUSSIAN: 2.5, Loss.HUBER: 7.5, Loss.SVR: 3.0, Loss.MRC: 6.0, Loss.WARP: 6.0}
DELTA = 1.0
EPSILON = 0.06

f32: Any = np.float32
# L(rank) / rank, where L(k) = 1 + 1/2 + ... + 1/k.
_RANKS = np.arange(1, MAX_BLOCK + 1)
_WARP_SHARES = np.append(0, np.cumsum(1 / _RANKS) / _RANKS).astype(f32)


@leaf
def regression_loss(loss: int, miss: float) -> tuple[float, float]:
    """The loss at f - y, and its slope."""
    size = abs(miss)
    sign = 1.0 if miss > 0 else -1.0
    if loss == GAUSSIAN:
        return miss * miss, 2 * miss
    if loss == HUBER:
        return (miss * miss / 2, miss) if size < DELTA else (DELTA * (size - DELTA / 2), DELTA * sign)
    return (0.0, 0.0) if size < EPSILON else (size - EPSILON, sign)


@leaf
def ranking_loss(loss: int, f: np.ndarray, y: np.ndarray, weight: np.ndarray, slopes: np.ndarray) -> float:
    """Writes the slope for each f. WARP's rank is the exact count of worse lists within the margin."""
    total = f32(0)
    block_weight = f32(1e-12)
    for n in range(len(y)):
        slopes[n] = 0
        block_weight += weight[n]
    # No branches: which lists violate the margin cannot be predicted.
    for better in range(len(y)):
        edge = f[better] - f32(1)
        rank = 0
        for worse in range(len(y)):
            rank += (y[worse] < y[better]) & (f[worse] > edge) & (weight[worse] > 0)
        share = weight[better] / block_weight * (_WARP_SHARES[rank] if loss == WARP else f32(1))
        pull = f32(0)
        for worse in range(len(y)):
            push = share * weight[worse] * f32((y[worse] < y[better]) & (f[worse] > edge))
            total += push * (f[worse] - edge)
            slopes[worse] += push
            pull += push
        slopes[better] -= pull
    return total
