"""Branch and bound over every list of one depth, which proves a list the best or finds a better one."""

import numpy as np

from cyp_model.composing.moves import copy_list, fits, worth
from cyp_model.composing.rules import OPEN, Rules
from cyp_model.jit import kernel
from cyp_model.layout import RIVALRY
from cyp_model.scoring.reducer import Board, logistic, own_score, remembered_pair_terms

_ABOVE, _BELOW = 0, 1
_LOW, _HIGH = 0, 1
_ROUNDING = 1 + 1e-9
_HOPELESS = -1e9


@kernel
def pair_ranges(board: Board) -> np.ndarray:
    """For each ad, the least and the most that one ad above it, or below it, can add to its score."""
    count = len(board.records)
    ranges = np.zeros((count, 2, 2))
    for ad in range(count if count > 1 else 0):
        for side in range(2):
            ranges[ad, side, _LOW], ranges[ad, side, _HIGH] = np.inf, -np.inf
    for upper in range(count):
        for lower in range(count):
            if upper != lower:
                on_upper, on_lower = remembered_pair_terms(board, upper, lower)
                ranges[upper, _BELOW, _LOW] = min(ranges[upper, _BELOW, _LOW], on_upper)
                ranges[upper, _BELOW, _HIGH] = max(ranges[upper, _BELOW, _HIGH], on_upper)
                ranges[lower, _ABOVE, _LOW] = min(ranges[lower, _ABOVE, _LOW], on_lower)
                ranges[lower, _ABOVE, _HIGH] = max(ranges[lower, _ABOVE, _HIGH], on_lower)
    return ranges


@kernel
def _ceilings(board: Board, rules: Rules, ranges: np.ndarray, depth: int) -> np.ndarray:
    """The most that each ad can be worth at each position, whatever the others in the list are."""
    count = len(board.records)
    ceilings, rivals = np.zeros((depth, count)), np.zeros((depth, 2))  # rivals: the range of a slot's rate
    for position in range(depth):
        lowest, highest = np.inf, -np.inf
        for ad in range(count):
            own, below = own_score(board.profiles, ad, position, depth), depth - 1 - position
            low = own + position * ranges[ad, _ABOVE, _LOW] + below * ranges[ad, _BELOW, _LOW]
            high = own + position * ranges[ad, _ABOVE, _HIGH] + below * ranges[ad, _BELOW, _HIGH]
            ceilings[position, ad], lowest, highest = high, min(lowest, low), max(highest, high)
        rivals[position, _LOW], rivals[position, _HIGH] = logistic(lowest), logistic(highest)
    for position in range(depth):
        for ad in range(count):
            score = ceilings[position, ad]
            for other in range(depth):
                if other != position:
                    weight = board.profiles[ad, RIVALRY + (other > position)]
                    score += max(weight * rivals[other, _LOW], weight * rivals[other, _HIGH])
            rate = logistic(score) * _ROUNDING
            if not board.form.logistic:
                ceilings[position, ad] = np.inf
            else:
                ceilings[position, ad] = (
                    rules.click_values[ad] * rate if rate >= rules.min_click_rate else _HOPELESS
                )
    return ceilings


@kernel
def exhaust(
    board: Board, rules: Rules, ranges: np.ndarray, ads: np.ndarray, to_beat: float, steps: int
) -> tuple[float, int]:
    """Leaves in `ads` the best list that is worth more than `to_beat`, if there is one.

    Returns the higher worth, and the steps that are left: fewer than none if it had to stop early.
    """
    depth = len(ads)
    ceilings = _ceilings(board, rules, ranges, depth)
    choices, counts = np.zeros((depth, len(rules.free) + 1), np.int64), np.zeros(depth, np.int64)
    after = np.zeros(depth + 1)  # the most that the positions from each one on can bring
    for position in range(depth - 1, -1, -1):
        highest, pin = _HOPELESS, rules.pinned[position]
        for n in range(len(rules.free) if pin == OPEN else 1):
            ad = rules.free[n] if pin == OPEN else pin
            if ceilings[position, ad] >= 0:
                choices[position, counts[position]], highest = ad, max(highest, ceilings[position, ad])
                counts[position] += 1
        if counts[position] == 0:
            return to_beat, steps
        after[position] = after[position + 1] + highest

    trial, tried, before, position = np.zeros(depth, np.int64), np.zeros(depth, np.int64), np.zeros(depth), 0
    while position >= 0 and steps >= 0:
        if tried[position] == counts[position]:
            tried[position] = 0
            position -= 1
            continue
        ad = trial[position] = choices[position, tried[position]]
        tried[position] += 1
        steps -= 1
        so_far = before[position] + ceilings[position, ad]
        if so_far + after[position + 1] <= to_beat:
            continue
        if rules.pinned[position] == OPEN and not fits(rules, trial[:position], position, ad):
            continue
        if position + 1 < depth:
            position += 1
            before[position] = so_far
        else:
            steps -= depth * depth
            found = worth(board, rules, trial)
            if found > to_beat:
                to_beat = found
                copy_list(trial, ads)
    return to_beat, steps
