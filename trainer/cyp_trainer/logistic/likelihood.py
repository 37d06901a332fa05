"""The likelihood of the clicks, as a quadratic in each slot's score.

A slot's click rate is logistic(score + rivalry . (rates above, rates below)), as in the reducer. Clicks
by slot are binomial. A list's total is Poisson on the sum of its rates.

A few slots have thousands of times the evidence of the rest, and plain Newton steps would take hundreds of
sweeps to share their effects out among overlapping families. So each slot's curvature is capped, and a
multiplier makes up the slope that the cap withholds (an augmented Lagrangian). The optimum is the same.
"""

from typing import NamedTuple

import numpy as np

from cyp_model.jit import kernel, leaf
from cyp_model.limits import MAX_DEPTH
from cyp_model.scoring.reducer import logistic

# A state has a row for each search, ad, match or slot: the quadratic in its score, and the steps taken on it.
SLOPE, CURVATURE, ECHO_SLOPE, STEP, ECHO_STEP = range(5)
STATE_WIDTH = 5
# What `linearise` can tell of each slot. Its first three columns are those of a state.
RATE, ECHO_PULL, ABOVE, BELOW, ECHO_ABOVE, ECHO_BELOW, ECHO, SPREAD = range(3, 11)
DETAIL_WIDTH = 11

MAX_CURVATURE = 4.0
LONGEST_STEP = 1.5  # in log odds; further than this the quadratic is not to be trusted


class Clicks(NamedTuple):
    starts: np.ndarray
    impressions: np.ndarray  # a list; zero while it is held out
    totals: np.ndarray
    by_slot: np.ndarray
    noise: np.ndarray  # a slot: +1 or -1, standing in for the noise in its clicks


class Point(NamedTuple):
    """Where the fit stands. The second columns are the echo's: see `solver`."""

    scores: np.ndarray
    multipliers: np.ndarray
    rivalry: np.ndarray


@leaf
def _rates(point: Point, first: int, slots: np.ndarray) -> None:
    scores, rivalry, total, echo_total = point.scores, point.rivalry, 0.0, 0.0
    for i in range(len(slots)):
        rate = logistic(scores[first + i, 0])
        slots[i, RATE], slots[i, SPREAD] = rate, rate * (1 - rate)
        slots[i, ABOVE], slots[i, ECHO_ABOVE] = total, echo_total
        total += rate
        echo_total += slots[i, SPREAD] * scores[first + i, 1]
    for i in range(len(slots)):
        echo = scores[first + i, 1]
        slots[i, BELOW] = total - slots[i, ABOVE] - slots[i, RATE]
        slots[i, ECHO_BELOW] = echo_total - slots[i, ECHO_ABOVE] - slots[i, SPREAD] * echo
        slots[i, ECHO] = echo + rivalry[0] * slots[i, ECHO_ABOVE] + rivalry[1] * slots[i, ECHO_BELOW]
        if len(slots) > 1:
            shift = rivalry[0] * slots[i, ABOVE] + rivalry[1] * slots[i, BELOW]
            slots[i, RATE] = logistic(scores[first + i, 0] + shift)


@leaf
def _slopes(clicks: Clicks, n: int, slots: np.ndarray) -> None:
    """ECHO_PULL gets the made-up noise, and ECHO_SLOPE that less the echo's own restoring force."""
    first, shown = clicks.starts[n], clicks.impressions[n]
    mean = spread = echo = 0.0
    for i in range(len(slots)):
        variance = slots[i, RATE] * (1 - slots[i, RATE])
        mean, spread, echo = mean + slots[i, RATE], spread + variance, echo + variance * slots[i, ECHO]
    for i in range(len(slots)):
        variance = slots[i, RATE] * (1 - slots[i, RATE])
        if np.isnan(clicks.by_slot[first]):
            slope, curvature = variance * (clicks.totals[n] / mean - shown), variance * shown / mean * spread
            noise = variance * np.sqrt(shown / mean) * clicks.noise[first]
            restoring = variance * shown / mean * echo
        else:
            slope, curvature = clicks.by_slot[first + i] - shown * slots[i, RATE], shown * variance
            noise, restoring = np.sqrt(curvature) * clicks.noise[first + i], curvature * slots[i, ECHO]
        slots[i, SLOPE], slots[i, CURVATURE] = slope if shown else 0.0, curvature
        slots[i, ECHO_PULL], slots[i, ECHO_SLOPE] = noise, noise - restoring


@leaf
def _cap(multipliers: np.ndarray, slots: np.ndarray, update: bool) -> None:
    for i in range(len(slots)):
        curvature = max(slots[i, CURVATURE], abs(slots[i, SLOPE]) / LONGEST_STEP)
        share = MAX_CURVATURE / (MAX_CURVATURE + curvature)
        slots[i, CURVATURE] = share * curvature
        for column, slope in enumerate((SLOPE, ECHO_SLOPE)):
            if update:
                multipliers[i, column] += share * (slots[i, slope] - multipliers[i, column])
            slots[i, slope] = multipliers[i, column] + share * (slots[i, slope] - multipliers[i, column])


@leaf
def _add_to_units(rivalry: np.ndarray, slots: np.ndarray, units: np.ndarray, state: np.ndarray) -> None:
    """A score also acts on the slots around it, through their rivalry terms."""
    for i in range(len(slots)):
        slope, curvature, echo_slope = slots[i, SLOPE], slots[i, CURVATURE], slots[i, ECHO_SLOPE]
        for j in range(len(slots)):
            effect = slots[i, SPREAD] * (rivalry[0] if j > i else rivalry[1] if j < i else 0.0)
            slope += effect * slots[j, SLOPE]
            curvature += effect * effect * slots[j, CURVATURE]
            echo_slope += effect * slots[j, ECHO_SLOPE]
        state[units[i], SLOPE] += slope
        state[units[i], CURVATURE] += curvature
        state[units[i], ECHO_SLOPE] += echo_slope


@kernel
def linearise(
    clicks: Clicks, point: Point, update: bool, units: np.ndarray, state: np.ndarray, detail: np.ndarray
) -> None:
    """Adds each slot's quadratic to its unit's row of `state`, and fills `detail` if that has rows."""
    scratch = np.empty((MAX_DEPTH, DETAIL_WIDTH))
    for n in range(len(clicks.totals)):
        first, last = clicks.starts[n], clicks.starts[n + 1]
        if clicks.impressions[n] > 0 or len(detail):
            slots = detail[first:last] if len(detail) else scratch[: last - first]
            _rates(point, first, slots)
            _slopes(clicks, n, slots)
            _cap(point.multipliers[first:last], slots, update)
            _add_to_units(point.rivalry, slots, units[first:last], state)


@kernel
def take_steps(state: np.ndarray, units: np.ndarray, scores: np.ndarray) -> None:
    for slot in range(len(units)):
        scores[slot, 0] += state[units[slot], STEP]
        scores[slot, 1] += state[units[slot], ECHO_STEP]
