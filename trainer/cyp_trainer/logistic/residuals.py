"""The likelihood as the weight update reads it: for each unit of a level, how far its score should move."""

from typing import NamedTuple

import numpy as np

from cyp_model.jit import leaf
from cyp_trainer.logistic.likelihood import DRAW, MEAN, Likelihood, Quadratics
from cyp_trainer.threads import Span


class Residuals(NamedTuple):
    """A unit's slope is its curvature times its gap. Each array is float32, and has an item a unit."""

    gaps: np.ndarray
    draw_gaps: np.ndarray
    curvatures: np.ndarray

    @classmethod
    def of(cls, quadratics: Quadratics, units: np.ndarray, size: int) -> "Residuals":
        """`units` has each slot's."""
        residuals = cls(*np.zeros((3, size), np.float32))
        _add_up(quadratics, units, residuals)
        return residuals

    def copy(self) -> "Residuals":
        return self._replace(gaps=self.gaps.copy(), draw_gaps=self.draw_gaps.copy())


@leaf
def take_steps(before: Residuals, after: Residuals, units: np.ndarray, fit: Likelihood, span: Span) -> None:
    """Moves the score of each slot of some lists by as much as its unit's gap has closed."""
    for slot in range(np.uint64(fit.starts[span[0]]), np.uint64(fit.starts[span[1]])):
        unit = np.uint64(units[slot])
        fit.own_scores[MEAN, slot] += before.gaps[unit] - after.gaps[unit]
        fit.own_scores[DRAW, slot] += before.draw_gaps[unit] - after.draw_gaps[unit]


@leaf
def _add_up(quadratics: Quadratics, units: np.ndarray, residuals: Residuals) -> None:
    gaps, draw_gaps, curvatures = residuals
    for slot in range(len(units)):
        unit = np.uint64(units[slot])
        gaps[unit] += quadratics.slopes[slot]
        draw_gaps[unit] += quadratics.draw_slopes[slot]
        curvatures[unit] += quadratics.curvatures[slot]
    for row in range(len(gaps)):
        gaps[row] = gaps[row] / curvatures[row] if curvatures[row] else np.float32(0)
        draw_gaps[row] = draw_gaps[row] / curvatures[row] if curvatures[row] else np.float32(0)
