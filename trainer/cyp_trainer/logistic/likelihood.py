"""The likelihood of the clicks, as a quadratic in each slot's score.

A slot's click rate is logistic(own score + rivals' term), and its clicks are binomial. Where the log has only
a list's total, the slots share the total's residual by their variances, which is its quasi-likelihood.

A few slots have thousands of times the evidence of the rest, and plain Newton steps would take hundreds of
sweeps to share their effects out among overlapping families. So each slot's curvature is capped, and a
multiplier makes up the slope that the cap withholds (an augmented Lagrangian). The optimum is the same.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from cyp_model.jit import kernel, leaf
from cyp_model.limits import MAX_DEPTH
from cyp_trainer.clicklog import ClickLog

# The columns of weights and scores: the fitted value, and a draw of its error (see `weight_update`).
MEAN, DRAW = range(2)
# The columns of quadratics. NOISE is the made-up part of DRAW_SLOPE. The steps are those taken so far.
SLOPE, CURVATURE, DRAW_SLOPE, STEP, DRAW_STEP, NOISE = range(6)
_WIDTH = 6

ABOVE, BELOW = range(2)
NO_RIVALRY = np.zeros(2)
CURVATURE_CAP = 4.0
LONGEST_STEP = 1.5  # In log odds. Further than this, the quadratic is not to be trusted.


class Likelihood(NamedTuple):
    """The clicks, and where the fit of them stands. The solver changes the arrays in place."""

    starts: np.ndarray  # (lists + 1,): each list's first slot
    impressions: np.ndarray  # (lists,): zero while a list is held out
    clicks: np.ndarray  # (lists,)
    slot_clicks: np.ndarray  # (slots,): NaN where only the list's total is known
    noise: np.ndarray  # (slots,): of random sign; it stands for the noise in the clicks
    own_scores: np.ndarray  # (slots, 2)
    rival_terms: np.ndarray  # (slots, 2)
    multipliers: np.ndarray  # (slots, 2)

    @classmethod
    def of(cls, log: ClickLog, mean_weights: np.ndarray, rng: np.random.Generator) -> "Likelihood":
        """A count of impressions with weights under 1 is less noisy than a plain count that large."""
        slots = len(log.slot_clicks)
        noise = (rng.integers(2, size=slots) * 2.0 - 1) * np.sqrt(mean_weights)[log.lists.list_of_slot]
        zeros = np.zeros((3, slots, 2))
        return cls(log.lists.starts, log.impressions.copy(), log.clicks, log.slot_clicks, noise, *zeros)

    def scores(self) -> np.ndarray:
        return self.own_scores[:, MEAN] + self.rival_terms[:, MEAN]

    def rates(self) -> np.ndarray:
        """Each slot's click rate, held out or not."""
        return expit(self.scores())

    def quadratics(
        self, units: np.ndarray, size: int, cap: float, update: bool = False, rivalry: np.ndarray = NO_RIVALRY
    ) -> np.ndarray:
        """The slots' quadratics, summed by `units` to (size, 6). `update` first steps the multipliers.

        With the weights of `rivalry`, a score also answers for what it does to the list's other slots.
        """
        sums = np.zeros((size, _WIDTH), np.float32)
        _add_quadratics(self, cap, update, rivalry, units, sums, np.zeros((MAX_DEPTH, 3)))
        return sums


@kernel
def take_steps(quadratics: np.ndarray, units: np.ndarray, own_scores: np.ndarray) -> None:
    """Moves each slot's score by the steps that its unit has taken."""
    for slot in range(len(units)):
        own_scores[slot, MEAN] += quadratics[units[slot], STEP]
        own_scores[slot, DRAW] += quadratics[units[slot], DRAW_STEP]


@leaf
def _score(fit: Likelihood, slot: int, column: int) -> float:
    return fit.own_scores[slot, column] + fit.rival_terms[slot, column]


@leaf
def _rate(fit: Likelihood, slot: int) -> float:
    return 1 / (1 + np.exp(-_score(fit, slot, MEAN)))


@leaf
def _capped(fit: Likelihood, slot: int, column: int, slope: float, share: float, update: bool) -> float:
    if update:
        fit.multipliers[slot, column] += share * (slope - fit.multipliers[slot, column])
    multiplier = fit.multipliers[slot, column]
    return multiplier + share * (slope - multiplier)


@leaf
def _add_quadratics(
    fit: Likelihood,
    cap: float,
    update: bool,
    rivalry: np.ndarray,
    units: np.ndarray,
    sums: np.ndarray,
    of_list: np.ndarray,
) -> None:
    """`of_list` has room for the first three columns of one list's quadratics."""
    for row in range(len(fit.clicks)):
        shown = fit.impressions[row]
        if shown == 0:
            continue
        first = fit.starts[row]
        slots = range(first, fit.starts[row + 1])
        total_only = np.isnan(fit.slot_clicks[first])
        list_rate = list_draw = 0.0
        list_variance = 1e-300
        if total_only:
            for slot in slots:
                rate = _rate(fit, slot)
                list_rate += rate
                list_variance += rate * (1 - rate)
                list_draw += rate * (1 - rate) * _score(fit, slot, DRAW)

        for slot in slots:
            rate = _rate(fit, slot)
            curvature = shown * rate * (1 - rate)
            if total_only:
                part = rate * (1 - rate) / list_variance
                slope = part * (fit.clicks[row] - shown * list_rate)
                noise = part * np.sqrt(shown * list_variance) * fit.noise[first]
                draw_slope = noise - part * shown * list_draw
            else:
                slope = fit.slot_clicks[slot] - shown * rate
                noise = np.sqrt(curvature) * fit.noise[slot]
                draw_slope = noise - curvature * _score(fit, slot, DRAW)

            curvature = max(curvature, abs(slope) / LONGEST_STEP)
            share = cap / (cap + curvature)
            own = of_list[slot - first]
            own[SLOPE] = _capped(fit, slot, MEAN, slope, share, update)
            own[CURVATURE] = share * curvature
            own[DRAW_SLOPE] = _capped(fit, slot, DRAW, draw_slope, share, update)
            for column in (SLOPE, CURVATURE, DRAW_SLOPE):
                sums[units[slot], column] += own[column]
            sums[units[slot], NOISE] += noise
        if rivalry[ABOVE] or rivalry[BELOW]:
            _add_effects_on_rivals(fit, first, of_list[: len(slots)], rivalry, units, sums)


@leaf
def _add_effects_on_rivals(
    fit: Likelihood, first: int, of_list: np.ndarray, rivalry: np.ndarray, units: np.ndarray, sums: np.ndarray
) -> None:
    for rank in range(len(of_list)):
        alone = 1 / (1 + np.exp(-fit.own_scores[first + rank, MEAN]))
        unit = sums[units[first + rank]]
        for other in range(len(of_list)):
            if other != rank:
                effect = alone * (1 - alone) * rivalry[ABOVE if rank < other else BELOW]
                unit[SLOPE] += effect * of_list[other, SLOPE]
                unit[CURVATURE] += effect**2 * of_list[other, CURVATURE]
                unit[DRAW_SLOPE] += effect * of_list[other, DRAW_SLOPE]
