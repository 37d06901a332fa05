"""What a list is worth, and the small changes that can be made to it."""

import numpy as np

from cyp_model.composing.rules import OPEN, Rules
from cyp_model.jit import exact_subroutine, leaf
from cyp_model.scoring.lists import ListScorer, score_list

SHALLOW = 6  # Lists up to this depth are cheap enough for the longest moves.


@exact_subroutine
def worth(scorer: ListScorer, rules: Rules, ads: np.ndarray) -> float:
    """The list's score or, below zero, how far its slots are from the minimum click rate."""
    clicks = score_list(scorer, ads)
    if not scorer.link.logistic:
        return clicks
    score = shortfall = 0.0
    for i in range(len(ads)):
        score += rules.click_values[np.uint64(ads[i])] * scorer.rates[i]
        shortfall += max(0.0, rules.min_click_rate - scorer.rates[i])
    return -shortfall if shortfall > 0 else score


@leaf
def copy_list(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@leaf
def fits(rules: Rules, ads: np.ndarray, position: int, ad: int) -> bool:
    """Whether a free ad may take the position, given the ads at the others."""
    clash = rules.pinned[position] != OPEN
    for i in range(len(ads)):
        clash |= i != position and rules.groups[ads[i]] == rules.groups[ad]
    return not clash


@leaf
def slide(rules: Rules, ads: np.ndarray, start: int, end: int) -> None:
    """Moves an ad from one open position to another. The unpinned ads between them close the gap."""
    step = 1 if end > start else -1
    at = start
    for position in range(start + step, end + step, step):
        if rules.pinned[position] == OPEN:
            moved = ads[at]
            ads[at] = ads[position]
            ads[position] = moved
            at = position


@leaf
def move(rules: Rules, ads: np.ndarray, start: int, end: int, swaps: bool) -> None:
    """Swaps the ads of two open positions, or else slides the first to the second."""
    if swaps:
        ads[start], ads[end] = ads[end], ads[start]
    else:
        slide(rules, ads, start, end)


@leaf
def last_open(rules: Rules, depth: int) -> int:
    """The lowest position with no pin, or -1."""
    position = depth - 1
    while position >= 0 and rules.pinned[position] != OPEN:
        position -= 1
    return position


@leaf
def rearrange(
    rules: Rules, ads: np.ndarray, start: int, end: int, swaps: bool, least: int, most: int, trial: np.ndarray
) -> bool:
    """Writes to `trial` the list with an ad slid to `end`, or swapped with the ad there.

    Returns False instead if it would not pass from `least` to `most` open positions, if either end is pinned,
    or if another move is the same.
    """
    passed = abs(end - start)
    if rules.min_depth:  # Otherwise nothing is pinned.
        for position in range(min(start, end), max(start, end)):
            passed -= rules.pinned[position] != OPEN
    is_new = start < end if swaps else passed > 1  # A slide of one step is a swap.
    if not (is_new and least <= passed <= most and rules.pinned[start] == OPEN and rules.pinned[end] == OPEN):
        return False
    copy_list(ads, trial)
    move(rules, trial, start, end, swaps)
    return True
