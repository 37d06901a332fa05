"""Where each position's score starts, which also serves the positions that a log lacks."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from cyp_trainer.clicklog import ClickLog
from cyp_trainer.coec import clicks_by_slot

USUAL_DECAY = 1.0
DECAY_PRECISION = 4.0
_MAX_STEPS = 20
_NEGLIGIBLE_STEP = 0.001


class PositionPrior(NamedTuple):
    """Odds that fall as a power of the position."""

    top_score: float
    decay: float

    @classmethod
    def of(cls, log: ClickLog) -> "PositionPrior":
        position = log.lists.position
        shown = np.bincount(position, log.slot_impressions)
        clicks = np.bincount(position, clicks_by_slot(log))
        basis = np.column_stack([np.ones(len(shown)), -np.log1p(np.arange(len(shown)))])
        top_rate = min((clicks.sum() + 0.5) / (shown @ np.exp(basis[:, 1]) + 1), 0.9)
        start = np.array([logit(top_rate), USUAL_DECAY])
        top_score, decay = fit_logistic(
            basis, clicks, shown, start, np.array([1.0, DECAY_PRECISION])
        ).tolist()
        return cls(top_score, max(decay, 0))  # Attention does not grow down the page.

    def scores(self, position: np.ndarray) -> np.ndarray:
        """Positions count from 0."""
        return self.top_score - self.decay * np.log1p(position)


def fit_logistic(
    basis: np.ndarray, clicks: np.ndarray, shown: np.ndarray, prior_mean: np.ndarray, precision: np.ndarray
) -> np.ndarray:
    """A weight for each column of a dense `basis`, by Newton's method."""
    weights = prior_mean.copy()
    for _ in range(_MAX_STEPS):
        rates = expit(basis @ weights)
        slope = (clicks - shown * rates) @ basis - precision * (weights - prior_mean)
        curvature = basis.T * (shown * rates * (1 - rates)) @ basis + np.diag(precision)
        step = np.linalg.solve(curvature, slope)
        weights += step / max(1, abs(step).max())
        if abs(step).max() < _NEGLIGIBLE_STEP:
            break
    return weights
