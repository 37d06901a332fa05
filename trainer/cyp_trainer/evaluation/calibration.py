"""Predicted beside observed click yield, in groups of lists."""

import numpy as np

from cyp_model.lists import Scores
from cyp_trainer.clicklog import ClickLog


def yields_by(group: np.ndarray, log: ClickLog, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """Predicted and observed, for each group. `group` has a number for each row, with no gaps."""
    impressions = np.bincount(group, log.impressions)
    predicted = np.bincount(group, scores.click_yields * log.impressions)
    return predicted / impressions, np.bincount(group, log.clicks) / impressions


def calibration_curve(log: ClickLog, scores: Scores, bins: int = 10) -> tuple[np.ndarray, np.ndarray]:
    """The groups run from low predictions to high, and have about the same number of impressions."""
    level = np.unique(scores.click_yields, return_inverse=True)[1]
    impressions = np.bincount(level, log.impressions)
    share = (np.cumsum(impressions) - impressions / 2) / impressions.sum()
    return yields_by(np.unique((share * bins).astype(int), return_inverse=True)[1][level], log, scores)
