"""The matrix-variate normal prior on the positional query factors, and its covariance Omega."""

import numpy as np

from cyp_model.jit import leaf
from cyp_trainer.paper.lanes import load, rows, spread, store

EIGENVALUE_FLOOR = 0.25  # As a share of the mean eigenvalue.


@leaf
def _shrink(
    deviations: np.ndarray,
    steps: np.ndarray,
    variances: np.ndarray,
    axes: np.ndarray,
    along: np.ndarray,
    scatter: np.ndarray,
) -> None:
    """Works `along` Omega's axes, where it is diagonal, and adds up the lower half of `scatter` there."""
    depth = len(axes)
    for query in range(len(steps)):
        own = deviations[query]
        for axis in range(depth):
            part = spread(0)
            for i in range(depth):
                part = part + axes[i, axis] * load(own[i])
            store(along[axis], variances[axis] / (variances[axis] + steps[query]) * part)
        for i in range(depth):
            part = spread(0)
            for axis in range(depth):
                part = part + axes[i, axis] * load(along[axis])
            store(own[i], part)
            for j in range(i + 1):
                store(scatter[i, j], load(scatter[i, j]) + load(along[i]) * load(along[j]))


def shrink(deviations: np.ndarray, steps: np.ndarray, omega: np.ndarray) -> np.ndarray:
    """The proximal step for tr((Q - Q') Omega^-1 (Q - Q')^T). Returns (Q - Q')^T (Q - Q') after it."""
    variances, axes = np.linalg.eigh(omega)
    scatter = rows(*omega.shape)
    _shrink(deviations, 2 * steps, variances.astype("f4"), axes.astype("f4", "C"), rows(len(omega)), scatter)
    lower = scatter.sum(-1)
    return axes @ (lower + np.tril(lower, -1).T) @ axes.T


def floored(omega: np.ndarray, least_variance: float) -> np.ndarray:
    """The paper's update shrinks Omega, which shrinks Q, and so on to zero. So it has two floors."""
    variances, axes = np.linalg.eigh(omega)
    variances = np.maximum(variances, max(EIGENVALUE_FLOOR * variances.mean(), 1e-30))
    variances *= max(1, least_variance / variances.mean())
    return (axes * variances) @ axes.T
