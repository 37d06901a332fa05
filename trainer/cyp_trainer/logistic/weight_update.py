"""The weight update: a Newton step on each weight in turn, and a step on the variance of their prior.

The variance that maximises the marginal likelihood makes the fitted weights as large as they would come out
if the prior were true. That size depends on how the families overlap, so it is measured by a simulation that
runs beside the real fit: the same updates, on weights planted from the prior and on made-up noise. Each
weight's `DRAW` is its error in that simulation, which is also a draw of its error from the posterior.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array

from cyp_model.features.families import Family
from cyp_model.features.fields import Stage, group_of
from cyp_model.jit import kernel, leaf
from cyp_trainer.logistic.families import ALWAYS, BIAS, POSITION_BIAS, Banded, Refinement
from cyp_trainer.logistic.layers import LooseColumns, split_into_layers
from cyp_trainer.logistic.likelihood import DRAW, MEAN
from cyp_trainer.logistic.residuals import Residuals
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


class _Beliefs(NamedTuple):
    """What a step reads and writes."""

    variance: float
    signs: np.ndarray  # of the weights that the simulation planted
    weights: np.ndarray
    curvatures: np.ndarray  # of the likelihood, at each weight's last step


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
        self.counts = np.diff(matrix.indptr)[self.used]  # of each weight's rows
        self._height = matrix.shape[0]
        self._layers, self._loose = split_into_layers(matrix, self.used)
        self.weights = np.zeros((len(self.used), 2))
        self.precisions = np.zeros(len(self.used))  # from `measure_precisions`
        self.sweeps = 0
        self.is_frozen = False  # Then the sweeps pass it over.
        self.made_up_weights = 1  # of the usual variance, which steady its own
        self._is_bias = family in (BIAS, POSITION_BIAS)
        self.variance = BIAS_VARIANCE if self._is_bias else USUAL_VARIANCE
        self._signs = random_for(name, seed).integers(2, size=len(self.used)).astype(np.float32) * 2 - 1
        self._sums = UpdateSums(0, 0, 0, 0, 0)

    def update_weights(self, residuals: Residuals) -> None:
        """Steps every weight, and takes what that does to each row's score from its gaps."""
        self.sweeps += 1
        beliefs = _Beliefs(self.variance, self._signs, self.weights, np.empty(len(self.used)))
        for layer in self._layers:
            layer.close_gaps(_step_all(beliefs, layer.columns, layer.sums(residuals)), residuals)
        _update_loose(self._loose, beliefs, residuals)
        self._sums = _sum_up(beliefs)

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

    @property
    def is_one_hot(self) -> bool:
        """Whether every row has just one of the weights, with a value of 1."""
        return len(self._layers) == 1 and not len(self._loose.columns) and (self._layers[0].values == 1).all()

    def scores(self, weights: np.ndarray) -> np.ndarray:
        """What the group would add to the score of each of its rows, with these weights."""
        weights = weights.astype(np.float32)
        scores = self._loose.matrix(self._height) @ weights[self._loose.columns]
        for columns, places, values in self._layers:
            scores += values * (weights[columns].take(places) if len(places) else weights[columns])
        return scores

    def measure_precisions(self, residuals: Residuals) -> None:
        """Each weight's, given all the others."""
        self.precisions = np.full(len(self.used), 1 / self.variance)
        squares = self._loose._replace(values=self._loose.values**2)
        self.precisions[squares.columns] += residuals.curvatures @ squares.matrix(self._height)
        for layer in self._layers:
            self.precisions[layer.columns] += layer.sums(residuals)[:, 2]

    def is_idle(self, total_curvature: float) -> bool:
        """Whether the group does too little to be worth serving."""
        untried = self._sums.shares == 0 and len(self.used) > 0  # It may be only in the held-out lists.
        if untried or self.family in ALWAYS:
            return False
        largest = np.abs(self.weights[:, MEAN]).max(initial=0)
        return bool(self._sums.effect < LEAST_EFFECT**2 * total_curvature and largest < LARGE_WEIGHT)

    def withdraw(self, residuals: Residuals) -> None:
        """Steps every weight back to zero."""
        self.variance = 1e-30
        self.update_weights(residuals)


@leaf
def _step(
    beliefs: _Beliefs, column: int, slope: float, draw_slope: float, curvature: float
) -> tuple[Any, Any]:
    """Moves one weight and its draw, and returns by how much."""
    weights = beliefs.weights
    prior_precision = 1 / beliefs.variance
    planted = beliefs.signs[column] * np.sqrt(beliefs.variance)
    posterior_variance = 1 / (prior_precision + curvature)
    step = np.float32((slope - prior_precision * weights[column, MEAN]) * posterior_variance)
    draw_step = np.float32(
        (draw_slope - prior_precision * (planted + weights[column, DRAW])) * posterior_variance
    )
    weights[column, MEAN] += step
    weights[column, DRAW] += draw_step
    beliefs.curvatures[column] = curvature
    return step, draw_step


@kernel
def _step_all(beliefs: _Beliefs, columns: np.ndarray, sums: np.ndarray) -> np.ndarray:
    steps = np.empty((2, len(columns)), np.float32)
    for n, column in enumerate(columns):
        steps[MEAN, n], steps[DRAW, n] = _step(beliefs, column, sums[n, 0], sums[n, 1], sums[n, 2])
    return steps


@leaf
def _update_loose(loose: LooseColumns, beliefs: _Beliefs, residuals: Residuals) -> None:
    gaps, draw_gaps, curvatures = residuals
    for n, column in enumerate(loose.columns):
        # Unsigned indices spare Numba its check for negative ones.
        entries = range(np.uint64(loose.starts[n]), np.uint64(loose.starts[n + 1]))
        slope = draw_slope = curvature = 0.0
        for entry in entries:
            row = loose.rows[entry]
            weight = loose.values[entry] * curvatures[row]
            slope += weight * gaps[row]
            draw_slope += weight * draw_gaps[row]
            curvature += weight * loose.values[entry]
        step, draw_step = _step(beliefs, column, slope, draw_slope, curvature)
        for entry in entries:
            row = loose.rows[entry]
            value = loose.values[entry]
            gaps[row] -= value * step
            draw_gaps[row] -= value * draw_step


@leaf
def _sum_up(beliefs: _Beliefs) -> UpdateSums:
    variance, signs, weights, curvatures = beliefs
    squares = simulated_squares = shares = squared_shares = effect = 0.0
    for column in range(len(weights)):
        share = curvatures[column] / (1 / variance + curvatures[column])
        squares += weights[column, MEAN] ** 2
        simulated_squares += (signs[column] * np.sqrt(variance) + weights[column, DRAW]) ** 2
        shares += share
        squared_shares += share**2
        effect += curvatures[column] * weights[column, MEAN] ** 2
    return UpdateSums(squares, simulated_squares, shares, squared_shares, effect)
