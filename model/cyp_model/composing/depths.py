"""Shares effort among the depths, since a deep list costs far more to improve than a short one."""

import numpy as np

from cyp_model.composing.assignment import fill_by_assignment
from cyp_model.composing.climbing import climb, usual_breadth
from cyp_model.composing.moves import copy_list, worth
from cyp_model.composing.rules import Rules
from cyp_model.composing.screening import Screen, fill_greedily, new_screen
from cyp_model.jit import ZERO, kernel, leaf
from cyp_model.scoring.lists import ListScorer, own_score

_EFFORT = 100  # Depths that trail the best are climbed too, until their squares add up to this.
_WORTH_CLIMBING = 0.8  # A depth with less than this share of the best worth is left as it is,
_WORTH_PURSUING = 0.95  # and one that stays under this share gets none of the longer moves.


@kernel
def climb_depths(scorer: ListScorer, rules: Rules, by_depth: np.ndarray, worths: np.ndarray) -> None:
    """Fills in a list and its worth for each depth. The depth that looks best is improved first.

    Row d of `by_depth` starts with the list of depth d.
    """
    if rules.min_depth == 0:
        worths[0] = 0
    if rules.min_depth <= 1:
        fill_greedily(rules, new_screen(scorer, rules, ZERO + 1), by_depth[1, :1], ZERO)
        worths[1] = worth(scorer, rules, by_depth[1, :1])
    deepest = np.empty(rules.max_depth, np.int64)
    deepest_screen = new_screen(scorer, rules, rules.max_depth)
    fill_greedily(rules, deepest_screen, deepest, ZERO)
    _offer_cuts(scorer, rules, deepest, by_depth, worths)

    waiting = np.zeros(len(worths), np.bool_)
    waiting[max(rules.min_depth, 2) :] = True
    effort = 0
    while True:
        depth = _next_depth(worths, waiting, _EFFORT - effort)
        if depth < 0:
            return
        waiting[depth] = False
        top = _highest(worths)
        if worths[depth] < top and depth < rules.max_depth:
            effort += depth**2
        screen = deepest_screen if depth == rules.max_depth else new_screen(scorer, rules, depth)
        worths[depth] = _improve(scorer, rules, screen, by_depth[depth, :depth], _WORTH_PURSUING * top)
        copy_list(by_depth[depth, :depth], deepest)
        fill_greedily(rules, deepest_screen, deepest, depth)
        _offer_cuts(scorer, rules, deepest, by_depth, worths)


@leaf
def _highest(worths: np.ndarray) -> float:
    top = -np.inf
    for depth in range(len(worths)):
        top = max(top, worths[depth])
    return top


@leaf
def _next_depth(worths: np.ndarray, waiting: np.ndarray, effort_left: int) -> int:
    """The waiting depth that looks best, of those that are due a climb, or -1."""
    top = _highest(worths)
    chosen = -1
    highest = -np.inf
    for depth in range(len(worths)):
        outlook = worths[depth]
        if outlook < 0 and depth > 1:
            # Other ads may meet the minimum click rate, and then beat the lists that are a little shorter.
            outlook = max(outlook, worths[depth - 1], worths[depth - 2])
        # The deepest list gains the most from a climb, so it gets one however it looks.
        is_deepest = depth == len(worths) - 1 and worths[depth] >= 0
        trails_far = 0 <= worths[depth] < _WORTH_CLIMBING * top
        is_within_reach = depth**2 <= effort_left and not trails_far
        if waiting[depth] and (outlook >= top or is_deepest or is_within_reach) and outlook > highest:
            chosen = depth
            highest = outlook
    return chosen


@kernel
def _improve(
    scorer: ListScorer, rules: Rules, screen: Screen, ads: np.ndarray, worth_pursuing: float
) -> float:
    """Climbs from the list, and returns its new worth."""
    depth = len(ads)
    if rules.min_click_rate == 0:
        return climb(scorer, rules, screen, ads, usual_breadth(depth), worth_pursuing)

    # Which ads clear the minimum depends on the position and the neighbours, so the whole pool is assigned:
    # first with no neighbours, then with those of the list that this gave.
    best = worth(scorer, rules, ads)
    handicaps = np.zeros(depth)
    trial = np.zeros(depth, np.int64)
    for _ in range(2):
        fill_by_assignment(scorer, rules, trial, handicaps)
        reached = climb(scorer, rules, screen, trial, usual_breadth(depth), worth_pursuing)
        if reached > best:
            best = reached
            copy_list(trial, ads)
        worth(scorer, rules, trial)
        for i in range(depth):
            handicaps[i] = scorer.scores[i] - own_score(scorer, trial[i], i, depth)
    return best


@leaf
def _offer_cuts(
    scorer: ListScorer, rules: Rules, ads: np.ndarray, by_depth: np.ndarray, worths: np.ndarray
) -> None:
    """The list's first ads become a depth's list, if they are worth more than the one that it has."""
    for depth in range(max(rules.min_depth, 2), len(ads) + 1):
        tried = worth(scorer, rules, ads[:depth])
        if tried > worths[depth]:
            worths[depth] = tried
            copy_list(ads[:depth], by_depth[depth])
