"""The likelihood of the clicks, as a quadratic in each slot's score.

A slot's click rate is logistic(own score + rivals' term), and its clicks are binomial. Where the log has only
a list's total, the slots share the total's residual by their variances, which is its quasi-likelihood.

A few slots have thousands of times the evidence of the rest, and plain Newton steps would take hundreds of
sweeps to share their effects out among overlapping families. So each slot's curvature is capped, and a
multiplier makes up the slope that the cap withholds (an augmented Lagrangian). The optimum is the same.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from cyp_model.jit import kernel, leaf
from cyp_model.kernels.logistic import logistic
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.threads import Span, side_by_side, spans

Result = TypeVar("Result")

# The columns of weights, and the rows of scores: the fitted value, and a draw of its error.
MEAN, DRAW = range(2)
ABOVE, BELOW = range(2)
NO_RIVALRY = np.zeros(2)
CURVATURE_CAP = 4.0
LONGEST_STEP = 1.5  # In log odds. Further than this, the quadratic is not to be trusted.
SPAN_LISTS = 16_384


class Quadratics(NamedTuple):
    """Each array is float32, and has an item a slot. Held-out slots have zeros."""

    slopes: np.ndarray
    curvatures: np.ndarray
    draw_slopes: np.ndarray  # in the simulation that `weight_update` describes
    noise: np.ndarray  # the made-up part of those


class Likelihood(NamedTuple):
    """The clicks, and where the fit of them stands. The solver changes the arrays in place."""

    starts: np.ndarray  # (lists + 1,): each list's first slot
    impressions: np.ndarray  # (lists,): zero while a list is held out
    clicks: np.ndarray  # (lists,)
    slot_clicks: np.ndarray  # (slots,): NaN where only the list's total is known
    noise: np.ndarray  # (slots,): of random sign; it stands for the noise in the clicks
    own_scores: np.ndarray  # (2, slots)
    rival_terms: np.ndarray  # (2, slots)
    multipliers: np.ndarray  # (2, slots)

    @classmethod
    def of(cls, log: ClickLog, mean_weights: np.ndarray, rng: np.random.Generator) -> "Likelihood":
        """A count of impressions with weights under 1 is less noisy than a plain count that large."""
        slots = len(log.slot_clicks)
        noise = (rng.integers(2, size=slots) * 2.0 - 1) * np.sqrt(mean_weights)[log.lists.list_of_slot]
        return cls(
            starts=log.lists.starts,
            impressions=log.impressions.copy(),
            clicks=log.clicks,
            slot_clicks=log.slot_clicks,
            noise=noise.astype(np.float32),
            own_scores=np.zeros((2, slots)),
            rival_terms=np.zeros((2, slots), np.float32),
            multipliers=np.zeros((2, slots), np.float32),
        )

    def scores(self) -> np.ndarray:
        return self.own_scores[MEAN] + self.rival_terms[MEAN]

    def rates(self) -> np.ndarray:
        """Each slot's click rate, held out or not."""
        return rates_of(self, 0, len(self.slot_clicks))

    def quadratics(self, cap: float, update: bool = False, rivalry: np.ndarray = NO_RIVALRY) -> Quadratics:
        """Around the current scores. `update` first steps the multipliers.

        With the weights of `rivalry`, a score also answers for what it does to the list's other slots.
        """
        quadratics = Quadratics(*np.empty((4, len(self.slot_clicks)), np.float32))
        self.by_spans(lambda span: _write_quadratics(self, span, cap, update, rivalry, quadratics))
        return quadratics

    def by_spans(self, work: Callable[[Span], Result]) -> list[Result]:
        """Runs `work` side by side on spans of the lists."""
        return side_by_side(work, spans(len(self.clicks), SPAN_LISTS))


@kernel
def rates_of(fit: Likelihood, first: int, last: int) -> np.ndarray:
    """The click rates of a run of slots."""
    own = fit.own_scores[MEAN, first:last]
    rivals = fit.rival_terms[MEAN, first:last]
    rates = np.empty(len(own))
    for n in range(len(own)):
        rates[n] = logistic(own[n] + rivals[n])
    return rates


@kernel
def rates_alone(fit: Likelihood, first: int, last: int) -> np.ndarray:
    """The same, by their own scores alone."""
    own = fit.own_scores[MEAN, first:last]
    rates = np.empty(len(own))
    for n in range(len(own)):
        rates[n] = logistic(own[n])
    return rates


@kernel
def _write_quadratics(
    fit: Likelihood, span: Span, cap: float, update: bool, rivalry: np.ndarray, out: Quadratics
) -> None:
    first = fit.starts[span[0]]
    last = fit.starts[span[1]]
    starts = fit.starts[span[0] : span[1] + 1] - first
    own = Quadratics(
        out.slopes[first:last], out.curvatures[first:last], out.draw_slopes[first:last], out.noise[first:last]
    )
    rates = rates_of(fit, first, last)
    draws = fit.own_scores[DRAW, first:last] + fit.rival_terms[DRAW, first:last]
    shown = np.empty(last - first)
    for n in range(len(starts) - 1):
        for slot in slots_of(starts, n):
            shown[slot] = fit.impressions[span[0] + n]

    clicks = fit.slot_clicks[first:last]
    noise = fit.noise[first:last]
    _write_binomials(shown, clicks, noise, rates, draws, own)
    for n in range(len(starts) - 1):
        if np.isnan(clicks[starts[n]]):
            _share_total(slots_of(starts, n), shown, fit.clicks[span[0] + n], noise, rates, draws, own)
    _cap(own, fit.multipliers[MEAN, first:last], fit.multipliers[DRAW, first:last], cap, update)
    if rivalry[ABOVE] or rivalry[BELOW]:
        _add_effects_on_rivals(starts, rates_alone(fit, first, last), rivalry, own)


@leaf
def slots_of(starts: np.ndarray, n: int) -> range:
    # Unsigned indices spare Numba its check for negative ones.
    return range(np.uint64(starts[n]), np.uint64(starts[n + 1]))


@leaf
def _write_binomials(
    shown: np.ndarray,
    clicks: np.ndarray,
    noise: np.ndarray,
    rates: np.ndarray,
    draws: np.ndarray,
    out: Quadratics,
) -> None:
    for slot in range(len(rates)):
        curvature = shown[slot] * rates[slot] * (1 - rates[slot])
        made_up = np.sqrt(np.float32(curvature)) * noise[slot]
        out.slopes[slot] = clicks[slot] - shown[slot] * rates[slot] if shown[slot] else 0.0
        out.curvatures[slot] = curvature
        out.draw_slopes[slot] = made_up - curvature * draws[slot]
        out.noise[slot] = made_up


@leaf
def _share_total(
    slots: range,
    shown: np.ndarray,
    total: float,
    noise: np.ndarray,
    rates: np.ndarray,
    draws: np.ndarray,
    out: Quadratics,
) -> None:
    """Writes the slopes of a list that has only its `total` of clicks."""
    impressions = shown[slots.start]
    if impressions == 0:
        return
    list_rate = list_draw = 0.0
    list_variance = 1e-300
    for slot in slots:
        variance = rates[slot] * (1 - rates[slot])
        list_rate += rates[slot]
        list_variance += variance
        list_draw += variance * draws[slot]
    list_noise = np.sqrt(impressions * list_variance) * noise[slots.start]
    for slot in slots:
        part = rates[slot] * (1 - rates[slot]) / list_variance
        out.slopes[slot] = part * (total - impressions * list_rate)
        out.draw_slopes[slot] = part * (list_noise - impressions * list_draw)
        out.noise[slot] = part * list_noise


@leaf
def _cap(
    quadratics: Quadratics, multipliers: np.ndarray, draw_multipliers: np.ndarray, cap: float, update: bool
) -> None:
    slopes, curvatures, draw_slopes, _ = quadratics
    for slot in range(len(slopes)):
        curvature = max(curvatures[slot], abs(slopes[slot]) * np.float32(1 / LONGEST_STEP))
        share = np.float32(cap) / (np.float32(cap) + curvature)
        if update:
            multipliers[slot] += share * (slopes[slot] - multipliers[slot])
            draw_multipliers[slot] += share * (draw_slopes[slot] - draw_multipliers[slot])
        withheld = np.float32(1) - share
        slopes[slot] = share * slopes[slot] + withheld * multipliers[slot]
        draw_slopes[slot] = share * draw_slopes[slot] + withheld * draw_multipliers[slot]
        curvatures[slot] = share * curvature


@leaf
def _add_effects_on_rivals(
    starts: np.ndarray, alone: np.ndarray, rivalry: np.ndarray, quadratics: Quadratics
) -> None:
    """A slot is ABOVE those that follow it, and BELOW those before it."""
    slopes, curvatures, draw_slopes, _ = quadratics
    above = rivalry[ABOVE]
    below = rivalry[BELOW]
    for n in range(len(starts) - 1):
        # What a unit of the slot's click rate does to all the others. The first slot is above them all.
        slope = curvature = draw_slope = 0.0
        for slot in slots_of(starts, n):
            slope += above * slopes[slot]
            curvature += above**2 * curvatures[slot]
            draw_slope += above * draw_slopes[slot]
        for slot in slots_of(starts, n):
            own_slope = slopes[slot]
            own_curvature = curvatures[slot]
            own_draw_slope = draw_slopes[slot]
            effect = alone[slot] * (1 - alone[slot])
            slopes[slot] += effect * (slope - above * own_slope)
            curvatures[slot] += effect**2 * (curvature - above**2 * own_curvature)
            draw_slopes[slot] += effect * (draw_slope - above * own_draw_slope)
            slope += (below - above) * own_slope
            curvature += (below**2 - above**2) * own_curvature
            draw_slope += (below - above) * own_draw_slope
