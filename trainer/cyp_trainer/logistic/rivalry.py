"""Fits how much a slot loses to the click rates of the ads above it, and to those of the ads below it.

An ad's weights answer to its own clicks, and to its rivals' only as far as a list's clicks are independent.
Where users click one result at most, an ad's click and its rivals' lack of one are the same fact, and to
count both would fit noise.
"""

from typing import NamedTuple

import numpy as np

from cyp_model.jit import kernel
from cyp_trainer.logistic.likelihood import (
    ABOVE,
    BELOW,
    CURVATURE,
    DRAW,
    DRAW_SLOPE,
    MEAN,
    NOISE,
    SLOPE,
    Likelihood,
)
from cyp_trainer.logistic.weight_update import WeightGroup

# Users read from the top, so the ads below need more evidence before they count.
PRIOR_PRECISION = np.array([1.0, 100.0])
LONGEST_STEP = 0.3
# When all of a list's scores rise, rivals take back at most this share of the rise, on average. Past 1,
# better ads would get fewer clicks, and no step could set the level.
MOST_TAKEN_BACK = 0.7
# The most log odds that rivals take on average. Past it their rates saturate, and only repeat the position.
MOST_TAKEN = 2.0


class RivalSums(NamedTuple):
    """Each has the shape (2, slots): sums over the ads ABOVE and BELOW, by their own scores alone."""

    rates: np.ndarray
    rate_draws: np.ndarray
    variances: np.ndarray  # rate * (1 - rate), which is also the rate's slope in the score


class Rivalry:
    """`weights` are the log odds that a slot gains for each unit of click rate ABOVE it and BELOW it."""

    def __init__(self, likelihood: Likelihood, position: np.ndarray, position_bias: WeightGroup) -> None:
        self.weights = np.zeros(2)
        self.independence = 0.0  # From 0, where a list gets one click at most, to 1.
        self._likelihood = likelihood
        self._position = np.searchsorted(position_bias.used, position)  # A page may have gaps.
        self._position_bias = position_bias
        self._rivals = RivalSums(*np.zeros((3, 2, len(position))))

    def refresh(self) -> None:
        """Brings the rivals' terms up to date with the slots' own scores."""
        likelihood = self._likelihood
        _sum_rivals(likelihood.starts, likelihood.own_scores, self._rivals)
        likelihood.rival_terms[:, MEAN] = self.weights @ self._rivals.rates
        likelihood.rival_terms[:, DRAW] = self.weights @ self._rivals.rate_draws

    def measure_independence(self) -> None:
        """Where clicks exclude each other, two slots' covariance is -impressions * rate * rate."""
        likelihood = self._likelihood
        first = likelihood.starts[:-1]
        shown = likelihood.impressions
        rates = likelihood.rates()
        residuals = likelihood.slot_clicks - np.repeat(shown, np.diff(likelihood.starts)) * rates

        def over_pairs(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(values, first) ** 2 - np.add.reduceat(values**2, first)

        covariances = over_pairs(residuals)
        # A large sum's residuals are mostly the model's own errors, so it counts for little.
        weights = ((shown > 0) & ~np.isnan(covariances)) / np.maximum(shown, 1) ** 2
        if_exclusive = weights @ (shown * over_pairs(rates))
        if if_exclusive > 0:
            self.independence = float(np.clip(1 + weights @ np.nan_to_num(covariances) / if_exclusive, 0, 1))

    def update(self, quadratics: np.ndarray, longest_step: float) -> None:
        """A Newton step on the slots' `quadratics`, with the position biases, which would undo it."""
        rivals = self._rivals
        bias = self._position_bias
        slope = quadratics[:, SLOPE].astype(float)
        curvature = quadratics[:, CURVATURE].astype(float)
        bias_slope = np.bincount(self._position, slope) - bias.weights[:, MEAN] / bias.variance
        bias_precision = np.bincount(self._position, curvature) + 1 / bias.variance
        weighted_rates = rivals.rates * curvature
        coupling = np.array([np.bincount(self._position, side) for side in weighted_rates])
        usual_rates = coupling / bias_precision  # (2, depth)

        # The rivals' rates hold fitted noise. So the step follows the likelihood averaged over the posterior,
        # which the draws sample, and not the likelihood at the fitted weights.
        slope_draw = quadratics[:, DRAW_SLOPE] - quadratics[:, NOISE]
        gradient = rivals.rates @ slope + rivals.rate_draws @ slope_draw
        gradient -= usual_rates @ bias_slope + PRIOR_PRECISION * self.weights
        hessian = weighted_rates @ rivals.rates.T + (rivals.rate_draws * curvature) @ rivals.rate_draws.T
        hessian += np.diag(PRIOR_PRECISION) - usual_rates @ coupling.T

        # The two sides explain much the same, so the second steps only by what the first has left.
        step = np.zeros(2)
        for side in (ABOVE, BELOW):
            newton = (gradient[side] - hessian[side] @ step) / hessian[side, side]
            step[side] = np.clip(newton, -longest_step, longest_step)
            # A rival can only take clicks. A gain would come from how the logged lists were chosen.
            step[side] = min(step[side], -self.weights[side])
        weights = self._bounded(self.weights + step, curvature)

        bias_step = bias_slope / bias_precision - (weights - self.weights) @ usual_rates
        bias.weights[:, MEAN] += bias_step
        self._likelihood.own_scores[:, MEAN] += bias_step[self._position]
        self.weights = weights
        self.refresh()

    def _bounded(self, weights: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        total = curvature.sum() + 1e-300
        taken_back = -weights @ (self._rivals.variances @ curvature) / total
        taken = -weights @ (self._rivals.rates @ curvature) / total
        return weights / max(1, taken_back / MOST_TAKEN_BACK, taken / MOST_TAKEN)


@kernel
def _sum_rivals(starts: np.ndarray, own_scores: np.ndarray, rivals: RivalSums) -> None:
    for row in range(len(starts) - 1):
        slots = range(starts[row], starts[row + 1])
        rates = rate_draws = variances = 0.0
        for slot in slots:
            rivals.rates[ABOVE, slot] = rates
            rivals.rate_draws[ABOVE, slot] = rate_draws
            rivals.variances[ABOVE, slot] = variances
            rate = 1 / (1 + np.exp(-own_scores[slot, MEAN]))
            rates += rate
            rate_draws += rate * (1 - rate) * own_scores[slot, DRAW]
            variances += rate * (1 - rate)
        # What is below a slot is the list's total, less what is above the next slot.
        for slot in range(starts[row], starts[row + 1] - 1):
            rivals.rates[BELOW, slot] = rates - rivals.rates[ABOVE, slot + 1]
            rivals.rate_draws[BELOW, slot] = rate_draws - rivals.rate_draws[ABOVE, slot + 1]
            rivals.variances[BELOW, slot] = variances - rivals.variances[ABOVE, slot + 1]
