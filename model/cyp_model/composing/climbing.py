"""Improves a list of one depth by small changes, the cheapest and likeliest first."""

import numpy as np

from cyp_model.composing.moves import SHALLOW, copy_list, fits, move, rearrange, worth
from cyp_model.composing.rules import OPEN, Rules
from cyp_model.composing.screening import Screen, estimate_stand_ins, next_stand_in, start_from
from cyp_model.jit import kernel, leaf, subroutine
from cyp_model.scoring.lists import ListScorer

_REPLACING_STEPS = 1_000  # Over the cube of a list's depth, this many stand-ins may be scored for a slot,
_FEWEST_TRIED = 3  # or else this many.
_CAUTION = 3  # An estimate is taken to be too low by up to this many times the worst so far.
_MAX_SWEEPS = 8
_DEEP_PROGRESS = 1.005  # A deep list is swept again only if its worth rose by this factor.
_SHALLOW_REACH = 5  # open positions that an ad passes in one move
_DEEP_REACH = 3


@leaf
def usual_breadth(depth: int) -> int:
    """The deeper a list is, the more it costs to score."""
    return max(_FEWEST_TRIED, _REPLACING_STEPS // max(depth, 1) ** 3)


@leaf
def reach_at(depth: int) -> int:
    return _SHALLOW_REACH if depth <= SHALLOW else _DEEP_REACH


@subroutine
def best_stand_in(
    scorer: ListScorer,
    rules: Rules,
    screen: Screen,
    ads: np.ndarray,
    slot: int,
    list_worth: float,
    to_beat: float,
    breadth: int,
) -> tuple[int, float]:
    """A good ad to replace the slot's, or OPEN, and the list's worth with it. The screen starts from `ads`.

    Ads are scored in the order of their estimates, until the next has no chance. The worse the estimates have
    proved for a model, the more ads are scored.
    """
    estimate_stand_ins(scorer, rules, screen, ads, slot)
    # Estimates are in click rates, for an ad that reacts as the shown one does.
    can_rule_out = list_worth >= 0 and scorer.link.logistic and scorer.ads_react_alike
    shown = ads[slot]
    best = OPEN
    highest = -np.inf
    for _ in range(breadth):
        ad, gain = next_stand_in(rules, screen, ads, slot)
        hope = list_worth + gain
        if ad == OPEN or (
            can_rule_out and best != OPEN and hope + _CAUTION * screen.shortfall[0] < max(highest, to_beat)
        ):
            break
        ads[slot] = ad
        tried = worth(scorer, rules, ads)
        ads[slot] = shown
        screen.shortfall[0] = max(screen.shortfall[0], tried - hope)
        if tried > highest:
            best = ad
            highest = tried
    return best, highest


@kernel
def climb(
    scorer: ListScorer, rules: Rules, screen: Screen, ads: np.ndarray, breadth: int, worth_pursuing: float
) -> float:
    """Replaces and moves ads while that helps. Returns the list's worth.

    The longer moves are spared for a list that the others leave under `worth_pursuing`.
    """
    depth = len(ads)
    trial = np.empty(depth, np.int64)
    stand_ins = np.full(depth, OPEN)
    best = -np.inf
    for _ in range(_MAX_SWEEPS):
        best = start_from(scorer, rules, screen, ads)
        progress = best * _DEEP_PROGRESS if depth > SHALLOW and best > 0 else best
        best = _replace(scorer, rules, screen, ads, best, breadth, stand_ins)
        best = _reorder(scorer, rules, ads, best, 1, 1, trial)
        trails_far = 0 <= best < worth_pursuing
        if best <= progress and not trails_far:
            best = _reorder(scorer, rules, ads, best, 2, reach_at(depth), trial)
            if depth <= SHALLOW:
                best = _insert(scorer, rules, ads, best, stand_ins, trial)
        if best <= progress:
            break
    return best


@leaf
def _replace(
    scorer: ListScorer,
    rules: Rules,
    screen: Screen,
    ads: np.ndarray,
    best: float,
    breadth: int,
    stand_ins: np.ndarray,
) -> float:
    """This and the next two make each change that raises the list's worth from `best`, and return its worth.

    Leaves each slot's runner-up in `stand_ins`.
    """
    for slot in range(len(ads) - 1, -1, -1):
        if rules.pinned[slot] == OPEN:
            ad, tried = best_stand_in(scorer, rules, screen, ads, slot, best, best, breadth)
            stand_ins[slot] = ad
            if tried > best:
                stand_ins[slot] = ads[slot]
                ads[slot] = ad
                best = start_from(scorer, rules, screen, ads)
    return best


@leaf
def _reorder(
    scorer: ListScorer, rules: Rules, ads: np.ndarray, best: float, least: int, most: int, trial: np.ndarray
) -> float:
    """By moves that pass from `least` to `most` open positions."""
    for start in range(len(ads)):
        for end in range(len(ads)):
            for swaps in (True, False):
                if rearrange(rules, ads, start, end, swaps, least, most, trial):
                    best = _keep_if_better(scorer, rules, trial, ads, best)
    return best


@leaf
def _insert(
    scorer: ListScorer, rules: Rules, ads: np.ndarray, best: float, stand_ins: np.ndarray, trial: np.ndarray
) -> float:
    """A slot's runner-up takes it, and the ad of another slot leaves to make room."""
    for out in range(len(ads)):
        for into, ad in enumerate(stand_ins):
            for swaps in (False, True):
                is_new = abs(into - out) > (1 if swaps else 0)  # A swap of neighbours is a slide.
                if is_new and ad != OPEN and ad != ads[out] and fits(rules, ads, out, ad):
                    copy_list(ads, trial)
                    trial[out] = ad
                    move(rules, trial, out, into, swaps)
                    best = _keep_if_better(scorer, rules, trial, ads, best)
    return best


@leaf
def _keep_if_better(
    scorer: ListScorer, rules: Rules, trial: np.ndarray, ads: np.ndarray, best: float
) -> float:
    tried = worth(scorer, rules, trial)
    if tried > best:
        copy_list(trial, ads)
        return tried
    return best
