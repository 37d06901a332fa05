"""The second price and the VCG price, given the lists that could be shown.

A list's score is a straight line in any one ad's click value. Its slope is that ad's click rate there, and it
starts from what the other ads are worth. Both rules read only these lines, and give a click value.
"""

from typing import NamedTuple

import numpy as np

from cyp_model.composing.rules import OPEN
from cyp_model.jit import ZERO, kernel, leaf

_ROUNDING = 1e-9  # Click rates that differ by a smaller share than this are equal.


class Choices(NamedTuple):
    """The lists that could be shown. The first is the best, whose ads are priced."""

    ads: np.ndarray  # (lists, depth): a list's rows, then OPEN
    rates: np.ndarray  # (lists, depth): its click rates


class ScoreLines(NamedTuple):
    """One ad's line in each list."""

    others: np.ndarray  # (lists,): what the other ads are worth
    rates: np.ndarray  # (lists,): the ad's click rate, or 0
    slots: np.ndarray  # (lists,): its slot, or OPEN


@kernel
def _score_lines(choices: Choices, click_values: np.ndarray, ad: int) -> ScoreLines:
    count, depth = choices.ads.shape
    lines = ScoreLines(np.zeros(count), np.zeros(count), np.full(count, OPEN))
    for n in range(count):
        for slot in range(depth):
            shown = choices.ads[n, slot]
            if shown == ad:
                lines.rates[n] = choices.rates[n, slot]
                lines.slots[n] = slot
            elif shown != OPEN:
                lines.others[n] += choices.rates[n, slot] * click_values[shown]
    return lines


@leaf
def _next_leader(lines: ScoreLines, leader: int) -> tuple[int, float]:
    """The list that first overtakes the leader as the ad's click value falls, and that value, or -inf."""
    successor = leader
    highest = -np.inf
    for n in range(len(lines.rates)):
        lost_rate = lines.rates[leader] - lines.rates[n]
        if lost_rate > _ROUNDING * lines.rates[leader]:
            crossing = (lines.others[n] - lines.others[leader]) / lost_rate
            if crossing > highest:
                highest = crossing
                successor = n
    return successor, highest


@kernel
def turning_points(choices: Choices, click_values: np.ndarray, slot: int, floor: float) -> np.ndarray:
    """The click values at which the best list changes, as that of the ad in the slot falls.

    The last is the one at which the ad loses its slot, or else the floor.
    """
    ad = choices.ads[0, slot]
    lines = _score_lines(choices, click_values, ad)
    points = np.empty(len(lines.rates))
    value = click_values[ad]
    leader = ZERO
    count = 0
    while count == 0 or (value > floor and lines.slots[leader] == slot):
        leader, crossing = _next_leader(lines, leader)
        value = max(floor, min(value, crossing))
        points[count] = value
        count += 1
    return points[:count]


@kernel
def _cost_to_others(
    choices: Choices, click_values: np.ndarray, slot: int, unpaid: float, withdraws: bool
) -> float:
    """What the others would gain without the ad in the slot, for each of its clicks."""
    lines = _score_lines(choices, click_values, choices.ads[0, slot])
    withdrawn = -np.inf
    bidding_nothing = -np.inf
    for n in range(len(lines.rates)):
        bidding_nothing = max(bidding_nothing, lines.others[n] + lines.rates[n] * unpaid)
        if withdraws and lines.slots[n] == OPEN:
            withdrawn = max(withdrawn, lines.others[n])
    gain = (withdrawn if withdrawn > -np.inf else bidding_nothing) - lines.others[0]
    return gain / lines.rates[0] if gain > 0 else 0.0


@kernel
def second_price_values(choices: Choices, click_values: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """(slots,): the lowest click value at which each ad keeps its slot. `floors` are at the reserves."""
    values = np.empty(len(floors))
    for slot in range(len(floors)):
        values[slot] = turning_points(choices, click_values, slot, floors[slot])[-1]
    return values


@kernel
def vcg_values(choices: Choices, click_values: np.ndarray, unpaid: np.ndarray, withdraws: bool) -> np.ndarray:
    """(slots,): what each ad costs the others, per click. `unpaid` has its click value at a bid of 0.

    If it `withdraws`, the others get the best list without it. If not, or if there is no such list, they get
    the best list when it bids 0.
    """
    values = np.empty(len(unpaid))
    for slot in range(len(unpaid)):
        values[slot] = _cost_to_others(choices, click_values, slot, unpaid[slot], withdraws)
    return values
