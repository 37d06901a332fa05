"""The weight update: a Newton step on each weight in turn, and a step on the variance of their prior.

The variance that maximises the marginal likelihood makes the fitted weights as large as they would come out
if the prior were true. That size depends on how the families overlap, so it is measured by a simulation that
runs beside the real fit: the same updates, on weights planted from the prior and on made-up noise. Each
weight's `DRAW` is its error in that simulation, which is also a draw of its error from the posterior.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from cyp_model.features.families import Family
from cyp_model.features.fields import Stage, group_of
from cyp_model.jit import kernel
from cyp_trainer.logistic.families import ALWAYS, BIAS, POSITION_BIAS, Banded, Refinement
from cyp_trainer.logistic.likelihood import CURVATURE, DRAW, DRAW_SLOPE, DRAW_STEP, MEAN, SLOPE, STEP
from cyp_trainer.randomness import random_for

# Where a variance starts. One made-up weight of this variance also steadies a family that has few.
USUAL_VARIANCE = 0.01
UNLIKELY_VARIANCE = 0.001  # The same for families that come by the dozen, and would otherwise fit noise.
BIAS_VARIANCE = 1.0
VARIANCE_RANGE = (1e-6, 25.0)
MAX_BOOST = 3.0
MAX_BANDED_BOOST = 8.0  # User ids have little evidence each, and often a large variance.
# A group is idle if it moves scores by less than this, as a root mean square, and has no large weight.
LEAST_EFFECT = 0.005
LARGE_WEIGHT = 0.1


class UpdateSums(NamedTuple):
    """Sums over a group's weights. A weight's `share` is the part of its precision that the data gave."""

    squares: float
    simulated_squares: float
    shares: float
    squared_shares: float
    effect: float  # of the squares, each times its curvature


class WeightGroup:
    """Weights that share a Gaussian prior.

    `matrix` has a column for each weight, and a row for each unit of `level`, or for each slot if that is
    None. The group keeps the columns that are `wanted` and not empty, whose numbers are `used`. `weights` has
    the shape (len(used), 2): each one's MEAN and DRAW.
    """

    def __init__(
        self,
        family: Family,
        level: Stage | None,
        matrix: csc_array,
        wanted: np.ndarray | np.bool_,
        name: str,
        seed: int,
    ) -> None:
        self.family = family
        self.level = level
        self.name = name
        self.used = np.flatnonzero(wanted & (np.diff(matrix.indptr) > 0))
        if len(self.used) < matrix.shape[1]:
            matrix = matrix[:, self.used]
        self.starts = matrix.indptr.astype(np.int64)
        self.rows = matrix.indices.astype(np.uint32)
        self.values = matrix.data.astype(np.float32)
        self.weights = np.zeros((len(self.used), 2))
        self.precisions = np.zeros(len(self.used))  # from `measure_precisions`
        self.sweeps = 0
        self.is_frozen = False  # Then the sweeps pass it over.
        self.made_up_weights = 1  # of the usual variance, which steady its own
        self._is_bias = family in (BIAS, POSITION_BIAS)
        self.variance = BIAS_VARIANCE if self._is_bias else USUAL_VARIANCE
        self._signs = random_for(name, seed).integers(2, size=len(self.used)).astype(np.float32) * 2 - 1
        self._sums = UpdateSums(0, 0, 0, 0, 0)

    def update_weights(self, quadratics: np.ndarray) -> None:
        """Steps every weight, and adds what that does to each row's score to the steps in `quadratics`."""
        self.sweeps += 1
        self._sums = _update_weights(
            self.starts, self.rows, self.values, self._signs, self.variance, self.weights, quadratics
        )

    def update_variance(self) -> None:
        """Scales the variance by how much larger the real weights came out than the simulated ones."""
        sums = self._sums
        if self._is_bias or sums.shares == 0:
            return
        is_feedback = "history" in map(group_of, self.family.fields)
        usual = UNLIKELY_VARIANCE if is_feedback or isinstance(self.family, Refinement) else USUAL_VARIANCE
        share = sums.squared_shares / sums.shares
        made_up = self.made_up_weights * share
        ratio = (sums.squares + made_up * usual) / (sums.simulated_squares + made_up * self.variance)
        # The less of a typical weight the data decides, the less the ratio can move, so it is boosted.
        boost = np.clip(0.5 / share, 1, MAX_BANDED_BOOST if isinstance(self.family, Banded) else MAX_BOOST)
        factor = np.clip(ratio**boost, 0.5, 2)
        self.variance = float(np.clip(self.variance * factor, *VARIANCE_RANGE))

    @property
    def effect(self) -> float:
        """How far the group moves scores: a sum of squares, weighted by the evidence."""
        return self._sums.effect

    def scores(self, weights: np.ndarray, row_count: int) -> np.ndarray:
        """What the group would add to the score of each of its rows, with these weights."""
        return self._matrix(self.values, row_count) @ weights.astype(np.float32)

    def measure_precisions(self, curvatures: np.ndarray) -> None:
        """Each weight's, given all the others. `curvatures` has one for each row."""
        self.precisions = 1 / self.variance + curvatures @ self._matrix(self.values**2, len(curvatures))

    def _matrix(self, values: np.ndarray, row_count: int) -> csc_array:
        entries = (values, self.rows.view(np.int32), self.starts.astype(np.int32))
        return csc_array(entries, (row_count, len(self.used)))

    def is_idle(self, total_curvature: float) -> bool:
        """Whether the group does too little to be worth serving."""
        untried = self._sums.shares == 0 and len(self.used) > 0  # It may be only in the held-out lists.
        if untried or self.family in ALWAYS:
            return False
        largest = np.abs(self.weights[:, MEAN]).max(initial=0)
        return bool(self._sums.effect < LEAST_EFFECT**2 * total_curvature and largest < LARGE_WEIGHT)

    def withdraw(self, quadratics: np.ndarray) -> None:
        """Steps every weight back to zero."""
        self.variance = 1e-30
        self.update_weights(quadratics)


@kernel
def _update_weights(
    starts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    signs: np.ndarray,
    variance: float,
    weights: np.ndarray,
    quadratics: np.ndarray,
) -> UpdateSums:
    prior_precision = 1 / variance
    deviation = np.sqrt(variance)
    squares = simulated_squares = shares = squared_shares = effect = 0.0
    for column in range(len(weights)):
        # Unsigned indices spare Numba its check for negative ones.
        entries = range(np.uint64(starts[column]), np.uint64(starts[column + 1]))
        slope = draw_slope = curvature = 0.0
        for entry in entries:
            row = rows[entry]
            value = values[entry]
            row_curvature = quadratics[row, CURVATURE]
            slope += value * (quadratics[row, SLOPE] - row_curvature * quadratics[row, STEP])
            draw_slope += value * (quadratics[row, DRAW_SLOPE] - row_curvature * quadratics[row, DRAW_STEP])
            curvature += value * value * row_curvature

        planted = signs[column] * deviation
        posterior_variance = 1 / (prior_precision + curvature)
        slope -= prior_precision * weights[column, MEAN]
        draw_slope -= prior_precision * (planted + weights[column, DRAW])
        step = np.float32(slope * posterior_variance)
        draw_step = np.float32(draw_slope * posterior_variance)
        weights[column, MEAN] += step
        weights[column, DRAW] += draw_step
        for entry in entries:
            row = rows[entry]
            value = values[entry]
            quadratics[row, STEP] += value * step
            quadratics[row, DRAW_STEP] += value * draw_step

        share = curvature * posterior_variance
        squares += weights[column, MEAN] ** 2
        simulated_squares += (planted + weights[column, DRAW]) ** 2
        shares += share
        squared_shares += share**2
        effect += curvature * weights[column, MEAN] ** 2
    return UpdateSums(squares, simulated_squares, shares, squared_shares, effect)
