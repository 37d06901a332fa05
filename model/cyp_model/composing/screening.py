"""Estimates what each candidate would bring to a slot, so that few of them need their list scored.

An estimate scores no pair with the candidate, and one loop over columns makes them all. It hopes for the
best: that the candidate resembles its neighbours just as the slot's ad does, or else not at all.
"""

from typing import NamedTuple

import numpy as np

from cyp_model.composing.moves import fits, worth
from cyp_model.composing.rules import OPEN, Rules
from cyp_model.features.terms import CONTRAST, IS_BRAND, PAIR, PAIR_COUNT, RIVALRY, TEXT_MATCH, Pair
from cyp_model.jit import kernel, leaf, subroutine
from cyp_model.kernels.logistic import logistic
from cyp_model.scoring.lists import ListScorer, own_score, remembered_pair_terms

BARRED = -np.inf
_LOWEST = -1e30  # It also replaces NaN, so that a list can be filled whatever the weights are.
_UNDER_MINIMUM = 100.0  # An ad that would miss the minimum click rate comes after all that would not.
_BY_BRAND = PAIR + Pair.OTHER_IS_BRAND
_BY_MATCH = PAIR + Pair.OTHER_TEXT_MATCH


class Screen(NamedTuple):
    """For lists of one depth. The first six arrays have a column for each ad."""

    own_scores: np.ndarray  # (depth, ads): in each slot, among ads of the pool's mean contrast
    contrast: np.ndarray  # These three are the terms by which an ad affects others that are unlike it.
    is_brand: np.ndarray
    text_match: np.ndarray
    bars: np.ndarray  # 0 for an ad that may be tried, or else BARRED
    estimates: np.ndarray  # the latest
    scores: np.ndarray  # These two are of the slots of the list that was last given to `start_from`.
    rates: np.ndarray
    shortfall: np.ndarray  # one number: the most by which an estimate has proved too low


class _Spillover(NamedTuple):
    """What the rest of a list gains by an ad: a constant, and so much for each unit of the ad's terms."""

    constant: float
    by_rate: float
    by_contrast: float
    by_brand: float
    by_match: float


@kernel
def new_screen(scorer: ListScorer, rules: Rules, depth: int) -> Screen:
    count = len(rules.groups)
    rows = np.empty((5 + depth, count))
    by_slot = np.empty((2, depth))
    screen = Screen(
        own_scores=rows[5:],
        contrast=rows[0],
        is_brand=rows[1],
        text_match=rows[2],
        bars=rows[3],
        estimates=rows[4],
        scores=by_slot[0],
        rates=by_slot[1],
        shortfall=np.zeros(1),
    )
    _fill_columns(scorer, rules, screen)
    return screen


@leaf
def _fill_columns(scorer: ListScorer, rules: Rules, screen: Screen) -> None:
    depth, count = screen.own_scores.shape
    mean_contrast = 0.0
    for ad in range(count):
        screen.contrast[ad] = scorer.terms[ad, CONTRAST]
        screen.is_brand[ad] = scorer.terms[ad, IS_BRAND]
        screen.text_match[ad] = scorer.terms[ad, TEXT_MATCH]
        screen.bars[ad] = BARRED
        mean_contrast += screen.contrast[ad] / count
    for ad in rules.free:
        screen.bars[np.uint64(ad)] = 0
    for slot in range(depth):
        for ad in range(count):
            gap = (screen.contrast[ad] - mean_contrast) * (1 - 1 / depth)
            screen.own_scores[slot, ad] = own_score(scorer, ad, slot, depth) + gap


@leaf
def fill_greedily(rules: Rules, screen: Screen, ads: np.ndarray, first: int) -> None:
    """Gives each slot from `first` on its pin, or else the ad that would gain most there by itself."""
    for slot in range(first, len(ads)):
        ads[slot] = rules.pinned[slot]
        if ads[slot] == OPEN:
            _estimate(rules, screen, ads[:slot], slot, 0.0, _Spillover(0.0, 0.0, 0.0, 0.0, 0.0))
            ads[slot] = next_stand_in(rules, screen, ads[:slot], slot)[0]


@leaf
def start_from(scorer: ListScorer, rules: Rules, screen: Screen, ads: np.ndarray) -> float:
    """Makes this the list whose stand-ins are estimated. Returns its worth."""
    list_worth = worth(scorer, rules, ads)
    for slot in range(len(ads)):
        screen.scores[slot] = scorer.scores[slot]
        screen.rates[slot] = scorer.rates[slot]
    return list_worth


@leaf
def estimate_stand_ins(scorer: ListScorer, rules: Rules, screen: Screen, ads: np.ndarray, slot: int) -> None:
    """Estimates what the list would gain by each ad in the slot. The others change to the first order."""
    shown = ads[slot]
    by_contrast = by_brand = by_match = by_rate = 0.0
    own_loss = others_loss = 0.0  # by the shown ad's resemblance to the others
    for rank, other in enumerate(ads):
        if rank == slot:
            continue
        slope = rules.click_values[other] * screen.rates[rank] * (1 - screen.rates[rank])
        is_below = int(slot > rank)
        by_contrast -= slope / len(ads)
        by_brand += slope * scorer.terms[other, _BY_BRAND + is_below * PAIR_COUNT]
        by_match += slope * scorer.terms[other, _BY_MATCH + is_below * PAIR_COUNT]
        by_rate += slope * scorer.terms[other, RIVALRY + is_below]
        on_upper, on_lower = _by_resemblance(scorer, ads, min(rank, slot), max(rank, slot))
        own_loss -= on_lower if is_below else on_upper
        others_loss -= slope * (on_upper if is_below else on_lower)

    given_up = (rules.click_values[shown] + by_rate) * screen.rates[slot] - max(others_loss, 0.0)
    given_up += by_contrast * screen.contrast[shown]
    given_up += by_brand * screen.is_brand[shown] + by_match * screen.text_match[shown]
    shift = screen.scores[slot] - screen.own_scores[slot, shown] + max(own_loss, 0.0)
    _estimate(
        rules, screen, ads, slot, shift, _Spillover(-given_up, by_rate, by_contrast, by_brand, by_match)
    )


@subroutine
def _estimate(
    rules: Rules, screen: Screen, shown: np.ndarray, slot: int, shift: float, spillover: _Spillover
) -> None:
    """`shift` is what the list adds to any ad's score. The loop has no branch, so that it uses SIMD."""
    own_scores = screen.own_scores[slot]
    for ad in range(len(own_scores)):
        rate = logistic(own_scores[ad] + shift)
        gain = spillover.constant + (rules.click_values[ad] + spillover.by_rate) * rate
        gain += spillover.by_contrast * screen.contrast[ad]
        gain += spillover.by_brand * screen.is_brand[ad] + spillover.by_match * screen.text_match[ad]
        gain = gain if rate >= rules.min_click_rate else rate - _UNDER_MINIMUM
        screen.estimates[ad] = (gain if gain > _LOWEST else _LOWEST) + screen.bars[ad]
    for ad in shown:
        screen.estimates[ad] = BARRED


@leaf
def next_stand_in(rules: Rules, screen: Screen, ads: np.ndarray, slot: int) -> tuple[int, float]:
    """Takes out the ad with the highest estimate that fits an open slot. Returns it, or OPEN, and that."""
    while True:
        best = OPEN
        highest = BARRED
        for ad in range(len(screen.estimates)):
            if screen.estimates[ad] > highest:
                best = ad
                highest = screen.estimates[ad]
        if best == OPEN:
            return best, highest
        screen.estimates[best] = BARRED
        if fits(rules, ads, slot, best):
            return best, highest
        for ad in range(len(screen.estimates)):  # Or one advertiser's many ads would each take a pass.
            if rules.groups[ad] == rules.groups[best]:
                screen.estimates[ad] = BARRED


@leaf
def _by_resemblance(
    scorer: ListScorer, ads: np.ndarray, upper_rank: int, lower_rank: int
) -> tuple[float, float]:
    """The part of what a pair adds to the upper ad's score, and to the lower's, that unlike ads would not."""
    on_upper, on_lower = remembered_pair_terms(
        scorer, ads[upper_rank], ads[lower_rank], upper_rank + 1 == lower_rank
    )
    upper = scorer.terms[ads[upper_rank]]
    lower = scorer.terms[ads[lower_rank]]
    on_upper -= (
        upper[_BY_BRAND + PAIR_COUNT] * lower[IS_BRAND] + upper[_BY_MATCH + PAIR_COUNT] * lower[TEXT_MATCH]
    )
    on_lower -= lower[_BY_BRAND] * upper[IS_BRAND] + lower[_BY_MATCH] * upper[TEXT_MATCH]
    return on_upper, on_lower
