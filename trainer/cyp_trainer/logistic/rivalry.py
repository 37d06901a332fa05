"""Fits how much a slot loses to the click rates of the ads above it, and to those of the ads below it.

An ad's weights answer to its own clicks, and to its rivals' only as far as a list's clicks are independent.
Where users click one result at most, an ad's click and its rivals' lack of one are the same fact, and to
count both would fit noise.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from cyp_model.jit import kernel
from cyp_trainer.logistic.likelihood import (
    ABOVE,
    BELOW,
    DRAW,
    MEAN,
    Likelihood,
    Quadratics,
    rates_alone,
    rates_of,
    slots_of,
)
from cyp_trainer.logistic.weight_update import WeightGroup
from cyp_trainer.threads import Span

# Users read from the top, so the ads below need more evidence before they count.
PRIOR_PRECISION = np.array([1.0, 100.0])
LONGEST_STEP = 0.3
# When all of a list's scores rise, rivals take back at most this share of the rise, on average. Past 1,
# better ads would get fewer clicks, and no step could set the level.
MOST_TAKEN_BACK = 0.7
# The most log odds that rivals take on average. Past it their rates saturate, and only repeat the position.
MOST_TAKEN = 2.0


class RivalSums(NamedTuple):
    """Sums over some slots. Each slot has its rivals' `rates`, ABOVE and BELOW, by their own scores alone."""

    bias_slopes: np.ndarray  # (positions,)
    bias_curvatures: np.ndarray  # (positions,)
    coupling: np.ndarray  # (2, positions): of the rates, times the slot's curvature
    variances: np.ndarray  # (2,): the same of rate * (1 - rate), which is also the rate's slope in the score
    gradient: np.ndarray  # (2,)
    hessian: np.ndarray  # (2, 2)


class _Rivals(NamedTuple):
    """Of a span of the lists."""

    first: int  # of its slots
    last: int
    starts: np.ndarray  # of its lists, counted from `first`
    alone: np.ndarray  # (slots,): click rates by own scores alone
    rates: np.ndarray  # (2, slots): the sums of those ABOVE and BELOW each slot
    draws: np.ndarray  # draws of those sums' errors


class Rivalry:
    """`weights` are the log odds that a slot gains for each unit of click rate ABOVE it and BELOW it."""

    def __init__(self, likelihood: Likelihood, position: np.ndarray, position_bias: WeightGroup) -> None:
        self.weights = np.zeros(2)
        self.independence = 0.0  # From 0, where a list gets one click at most, to 1.
        self._likelihood = likelihood
        self._position = np.searchsorted(position_bias.used, position)  # A page may have gaps.
        self._position_bias = position_bias

    def refresh(self) -> None:
        """Brings the rivals' terms up to date with the slots' own scores."""
        likelihood = self._likelihood
        likelihood.by_spans(lambda span: _write_rival_terms(likelihood, span, self.weights))

    def measure_independence(self) -> None:
        """Where clicks exclude each other, two slots' covariance is -impressions * rate * rate."""
        likelihood = self._likelihood
        covariance, if_exclusive = np.sum(likelihood.by_spans(partial(_sum_covariances, likelihood)), axis=0)
        if if_exclusive > 0:
            self.independence = float(np.clip(1 + covariance / if_exclusive, 0, 1))

    def update(self, quadratics: Quadratics, longest_step: float) -> None:
        """A Newton step on the slots' `quadratics`, with the position biases, which would undo it."""
        likelihood = self._likelihood
        bias = self._position_bias
        parts = likelihood.by_spans(
            partial(_sum_rivals, likelihood, quadratics, self._position, len(bias.used))
        )
        sums = RivalSums(*(np.sum(own, axis=0) for own in zip(*parts, strict=True)))
        bias_slope = sums.bias_slopes - bias.weights[:, MEAN] / bias.variance
        bias_precision = sums.bias_curvatures + 1 / bias.variance
        usual_rates = sums.coupling / bias_precision  # (2, positions)
        gradient = sums.gradient - usual_rates @ bias_slope - PRIOR_PRECISION * self.weights
        hessian = sums.hessian + np.diag(PRIOR_PRECISION) - usual_rates @ sums.coupling.T

        # The two sides explain much the same, so the second steps only by what the first has left.
        step = np.zeros(2)
        for side in (ABOVE, BELOW):
            newton = (gradient[side] - hessian[side] @ step) / hessian[side, side]
            step[side] = np.clip(newton, -longest_step, longest_step)
            # A rival can only take clicks. A gain would come from how the logged lists were chosen.
            step[side] = min(step[side], -self.weights[side])
        weights = _bounded(self.weights + step, sums)

        bias_step = bias_slope / bias_precision - (weights - self.weights) @ usual_rates
        bias.weights[:, MEAN] += bias_step
        likelihood.own_scores[MEAN] += bias_step.take(self._position)
        self.weights = weights
        self.refresh()


def _bounded(weights: np.ndarray, sums: RivalSums) -> np.ndarray:
    total = sums.bias_curvatures.sum() + 1e-300
    taken_back = -weights @ sums.variances / total
    taken = -weights @ sums.coupling.sum(axis=1) / total
    return weights / max(1, taken_back / MOST_TAKEN_BACK, taken / MOST_TAKEN)


@kernel
def _of_rivals(starts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(2, slots): the sums of the values ABOVE and BELOW each slot."""
    sums = np.empty((2, len(values)))
    for n in range(len(starts) - 1):
        total = 0.0
        for slot in slots_of(starts, n):
            sums[ABOVE, slot] = total
            total += values[slot]
        for slot in slots_of(starts, n):
            sums[BELOW, slot] = total - sums[ABOVE, slot] - values[slot]
    return sums


@kernel
def _rivals_in(fit: Likelihood, span: Span) -> _Rivals:
    first = fit.starts[span[0]]
    last = fit.starts[span[1]]
    starts = fit.starts[span[0] : span[1] + 1] - first
    alone = rates_alone(fit, first, last)
    draws = _of_rivals(starts, alone * (1 - alone) * fit.own_scores[DRAW, first:last])
    return _Rivals(first, last, starts, alone, _of_rivals(starts, alone), draws)


@kernel
def _write_rival_terms(fit: Likelihood, span: Span, weights: np.ndarray) -> None:
    first, last, _, alone, rates, draws = _rivals_in(fit, span)
    terms = fit.rival_terms[MEAN, first:last]
    draw_terms = fit.rival_terms[DRAW, first:last]
    for slot in range(len(alone)):
        terms[slot] = weights[ABOVE] * rates[ABOVE, slot] + weights[BELOW] * rates[BELOW, slot]
        draw_terms[slot] = weights[ABOVE] * draws[ABOVE, slot] + weights[BELOW] * draws[BELOW, slot]


@kernel
def _sum_covariances(fit: Likelihood, span: Span) -> tuple[float, float]:
    """Over each list's pairs of slots: that of their residuals, and its size if clicks were exclusive."""
    first = fit.starts[span[0]]
    rates = rates_of(fit, first, fit.starts[span[1]])
    covariance = if_exclusive = 0.0
    for n in range(span[0], span[1]):
        shown = fit.impressions[n]
        residuals_above = rates_above = of_residuals = of_rates = 0.0
        for slot in slots_of(fit.starts, n):
            rate = rates[slot - np.uint64(first)]
            residual = fit.slot_clicks[slot] - shown * rate
            of_residuals += residual * residuals_above
            of_rates += rate * rates_above
            residuals_above += residual
            rates_above += rate
        if shown > 0 and not np.isnan(of_residuals):
            # A large sum's residuals are mostly the model's own errors, so it counts for little.
            weight = 1 / max(shown, 1) ** 2
            covariance += weight * of_residuals
            if_exclusive += weight * shown * of_rates
    return covariance, if_exclusive


@kernel
def _sum_rivals(
    fit: Likelihood, quadratics: Quadratics, position: np.ndarray, positions: int, span: Span
) -> RivalSums:
    first, last, starts, alone, rates, draws = _rivals_in(fit, span)
    variances = _of_rivals(starts, alone * (1 - alone))
    slopes = quadratics.slopes[first:last]
    curvatures = quadratics.curvatures[first:last]
    # The rivals' rates hold fitted noise. So the step follows the likelihood averaged over the posterior,
    # which the draws sample, and not the likelihood at the fitted weights.
    slope_draws = quadratics.draw_slopes[first:last] - quadratics.noise[first:last]

    sums = RivalSums(
        np.zeros(positions),
        np.zeros(positions),
        np.zeros((2, positions)),
        np.zeros(2),
        np.zeros(2),
        np.zeros((2, 2)),
    )
    for slot, place in enumerate(position[first:last]):
        sums.bias_slopes[place] += slopes[slot]
        sums.bias_curvatures[place] += curvatures[slot]
        for side in range(2):
            sums.coupling[side, place] += rates[side, slot] * curvatures[slot]
            sums.variances[side] += variances[side, slot] * curvatures[slot]
            sums.gradient[side] += rates[side, slot] * slopes[slot] + draws[side, slot] * slope_draws[slot]
            for other in range(2):
                products = rates[side, slot] * rates[other, slot] + draws[side, slot] * draws[other, slot]
                sums.hessian[side, other] += products * curvatures[slot]
    return sums
