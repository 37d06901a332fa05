"""The likelihood of the clicks, and its slope and curvature in each slot's score.

A slot's click rate is logistic(score + rivalry . (rates above, rates below)), as in the reducer. Clicks
by slot are binomial. A list's total is Poisson on the sum of its rates.
"""

from typing import NamedTuple

import numpy as np

from cyp_model.jit import kernel
from cyp_model.limits import MAX_DEPTH
from cyp_model.scoring.reducer import logistic

# The columns of a state: a quadratic model of the likelihood in each unit's score, and the steps taken on it.
SLOPE, CURVATURE, ECHO_SLOPE, STEP, ECHO_STEP = range(5)
STATE_WIDTH = 5
# No unit is asked to step further than this, in log odds, or the quadratic model would overshoot.
LONGEST_STEP = 1.5


class Clicks(NamedTuple):
    starts: np.ndarray
    impressions: np.ndarray  # a list; zero while it is held out
    totals: np.ndarray
    by_slot: np.ndarray
    noise: np.ndarray  # a slot: +1 or -1, standing in for the noise in its clicks


@kernel
def linearise(
    clicks: Clicks,
    rivalry: np.ndarray,
    scores: np.ndarray,
    unit: np.ndarray,
    state: np.ndarray,
    slots: np.ndarray,
) -> None:
    """Adds each slot's slope and curvature to its unit's row of `state`.

    `scores` has each slot's score and its echo (see `solver`). If `slots` has rows, each gets its final
    click rate, slope, curvature and echo, and the rates above and below it with their echoes.
    """
    scratch = np.empty((9, MAX_DEPTH))
    alone, rate, echo, slope, curvature = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    echo_slope, spread, above, echo_above = scratch[5], scratch[6], scratch[7], scratch[8]
    for n in range(len(clicks.totals)):
        first, depth, shown = clicks.starts[n], clicks.starts[n + 1] - clicks.starts[n], clicks.impressions[n]
        if shown == 0 and len(slots) == 0:
            continue
        all_alone = all_echo = 0.0
        for i in range(depth):
            alone[i] = logistic(scores[first + i, 0])
            spread[i] = alone[i] * (1 - alone[i])
            above[i], echo_above[i] = all_alone, all_echo
            all_alone += alone[i]
            all_echo += spread[i] * scores[first + i, 1]

        mean = mean_spread = mean_echo = 0.0
        for i in range(depth):
            below = all_alone - above[i] - alone[i]
            echo_below = all_echo - echo_above[i] - spread[i] * scores[first + i, 1]
            shift = rivalry[0] * above[i] + rivalry[1] * below
            rate[i] = logistic(scores[first + i, 0] + shift) if shift != 0 else alone[i]
            echo[i] = scores[first + i, 1] + rivalry[0] * echo_above[i] + rivalry[1] * echo_below
            mean += rate[i]
            mean_spread += rate[i] * (1 - rate[i])
            mean_echo += rate[i] * (1 - rate[i]) * echo[i]
            if len(slots):
                row = slots[first + i]
                row[4], row[5], row[6], row[7] = above[i], below, echo_above[i], echo_below

        all_slope = all_echo_slope = 0.0
        for i in range(depth):
            variance = rate[i] * (1 - rate[i])
            if np.isnan(clicks.by_slot[first]):
                information = shown / mean
                slope[i] = variance * (clicks.totals[n] / mean - shown) * (shown > 0)
                curvature[i] = variance * information * mean_spread
                echo_slope[i] = variance * (
                    np.sqrt(information) * clicks.noise[first] - information * mean_echo
                )
            else:
                slope[i] = (clicks.by_slot[first + i] - shown * rate[i]) * (shown > 0)
                curvature[i] = shown * variance
                echo_slope[i] = np.sqrt(curvature[i]) * clicks.noise[first + i] - curvature[i] * echo[i]
            all_slope += slope[i]
            all_echo_slope += echo_slope[i]
            if len(slots):
                row = slots[first + i]
                row[0], row[1], row[2], row[3] = rate[i], slope[i], curvature[i], echo[i]

        # A score also acts on the slots around it, through their rivalry terms.
        slope_above = echo_slope_above = 0.0
        for i in range(depth):
            slope_below = all_slope - slope_above - slope[i]
            echo_slope_below = all_echo_slope - echo_slope_above - echo_slope[i]
            own = slope[i] + spread[i] * (rivalry[0] * slope_below + rivalry[1] * slope_above)
            own_echo = echo_slope[i] + spread[i] * (
                rivalry[0] * echo_slope_below + rivalry[1] * echo_slope_above
            )
            slope_above += slope[i]
            echo_slope_above += echo_slope[i]
            row_of_unit = unit[first + i]
            state[row_of_unit, SLOPE] += own
            state[row_of_unit, CURVATURE] += max(curvature[i], abs(own) / LONGEST_STEP)
            state[row_of_unit, ECHO_SLOPE] += own_echo


@kernel
def take_steps(state: np.ndarray, unit: np.ndarray, scores: np.ndarray) -> None:
    for slot in range(len(unit)):
        scores[slot, 0] += state[unit[slot], STEP]
        scores[slot, 1] += state[unit[slot], ECHO_STEP]
