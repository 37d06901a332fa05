"""Shares effort among the depths, since a deep list costs far more to improve than a short one."""

import numpy as np

from cyp_model.composing.assignment import fill_by_assignment
from cyp_model.composing.moves import climb, copy_list, fits, usual_breadth, worth
from cyp_model.composing.rules import Rules
from cyp_model.composing.shortlist import shortlist
from cyp_model.jit import kernel, leaf
from cyp_model.scoring.lists import ListScorer, own_score

_SPARE = 8  # The first list is assigned from this many ads more than it holds.
_EFFORT = 100  # Depths that trail the best are climbed too, until their squares add up to this.
_WITHIN_REACH = 0.9  # A depth that has less than this share of the best worth seldom wins,
_FEW = 6  # so only this many outsiders are tried for each of its ads.


@kernel
def climb_depths(scorer: ListScorer, rules: Rules, by_depth: np.ndarray, worths: np.ndarray) -> None:
    """Fills in a list and its worth for each depth from 2. The depth that looks best is improved first.

    Row d of `by_depth` starts with the list of depth d.
    """
    deepest = np.zeros(rules.max_depth, np.int64)
    options = shortlist(scorer, rules, np.zeros(rules.max_depth))
    fill_by_assignment(scorer, rules, deepest, options[: rules.max_depth + _SPARE], np.zeros(rules.max_depth))
    _offer_cuts(scorer, rules, deepest, by_depth, worths)

    waiting = np.zeros(len(worths), np.bool_)
    waiting[max(rules.min_depth, 2) :] = True
    effort = 0
    while True:
        depth = _next_depth(worths, waiting, _EFFORT - effort)
        if depth < 0:
            return
        waiting[depth] = False
        if worths[depth] < worths.max() and depth < rules.max_depth:
            effort += depth**2
        ads = by_depth[depth, :depth]
        breadth = usual_breadth(depth)
        if worths[depth] < _WITHIN_REACH * worths.max() and depth < rules.max_depth:
            breadth = min(breadth, _FEW)
        worths[depth] = _improve(scorer, rules, ads, options, breadth)
        _offer_cuts(scorer, rules, _extended(rules, ads, options), by_depth, worths)


@leaf
def _next_depth(worths: np.ndarray, waiting: np.ndarray, effort_left: int) -> int:
    """The waiting depth that looks best, of those that are due a climb, or -1."""
    top = -np.inf
    for depth in range(len(worths)):
        top = max(top, worths[depth])
    chosen = -1
    highest = -np.inf
    for depth in range(len(worths)):
        outlook = worths[depth]
        if outlook < 0 and depth > 1:
            # Other ads may meet the minimum click rate, and then beat the lists that are a little shorter.
            outlook = max(outlook, worths[depth - 1], worths[depth - 2])
        # The deepest list gains the most from a climb, so it gets one however it looks.
        is_deepest = depth == len(worths) - 1 and worths[depth] >= 0
        is_due = outlook >= top or is_deepest or depth**2 <= effort_left
        if waiting[depth] and is_due and outlook > highest:
            chosen = depth
            highest = outlook
    return chosen


@kernel
def _improve(scorer: ListScorer, rules: Rules, ads: np.ndarray, options: np.ndarray, breadth: int) -> float:
    """Climbs from the list, and returns its new worth."""
    depth = len(ads)
    if rules.min_click_rate == 0:
        return climb(scorer, rules, ads, options, breadth)

    # Which ads clear the minimum depends on the position and the neighbours, so the whole pool is assigned:
    # first with no neighbours, then with those of the list that this gave.
    best = worth(scorer, rules, ads)
    handicaps = np.zeros(depth)
    trial = np.zeros(depth, np.int64)
    for _ in range(2):
        fill_by_assignment(scorer, rules, trial, rules.free, handicaps)
        reached = climb(scorer, rules, trial, shortlist(scorer, rules, handicaps), usual_breadth(depth))
        if reached > best:
            best = reached
            copy_list(trial, ads)
        worth(scorer, rules, trial)
        for i in range(depth):
            handicaps[i] = scorer.scores[i] - own_score(scorer, trial[i], i, depth)
    return best


@kernel
def _extended(rules: Rules, ads: np.ndarray, options: np.ndarray) -> np.ndarray:
    """The list, which holds every pin, filled to the maximum depth with the first options that fit."""
    longest = np.empty(rules.max_depth, np.int64)
    copy_list(ads, longest)
    depth = len(ads)
    for ad in options:
        if depth < rules.max_depth and fits(rules, longest[:depth], depth, ad):
            longest[depth] = ad
            depth += 1
    return longest[:depth]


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
