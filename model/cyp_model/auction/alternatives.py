"""The composed list's likeliest successors, should one of its ads bid less or leave."""

from typing import Any

import numpy as np

from cyp_model.auction.price_rules import Choices, turning_points
from cyp_model.composing.best_list import Composition
from cyp_model.composing.list_table import ListTable, add_list, new_table
from cyp_model.composing.moves import (
    SHALLOW,
    best_replacement,
    climb,
    copy_list,
    fits,
    last_open,
    rank_outsiders,
    rearrange,
    slide,
    usual_breadth,
)
from cyp_model.composing.rules import OPEN, Rules
from cyp_model.composing.shortlist import shortlist
from cyp_model.jit import ZERO, kernel
from cyp_model.requests.encoded import EncodedRequest
from cyp_model.scoring.lists import ListScorer, new_scorer

_CAPACITY = 512  # more lists than the moves give at any depth
_CLIMBED = 8  # outsiders that a climb tries
_JUST_UNDER = 0.99


def alternatives(encoded: EncodedRequest, rules: Rules, found: Composition, for_vcg: bool) -> Choices:
    """The best list, then others that meet the rules."""
    boxed = encoded.snapshot.boxed
    return Choices(*_alternatives(boxed, *encoded.ads, rules, found.by_depth, len(found.best), for_vcg))


@kernel
def _alternatives(
    boxed: Any,
    records: np.ndarray,
    terms: np.ndarray,
    positions: np.ndarray,
    rules: Rules,
    by_depth: np.ndarray,
    winner: int,
    for_vcg: bool,
) -> tuple[np.ndarray, np.ndarray]:
    scorer = new_scorer(boxed.content, records, terms, positions)
    table = new_table(rules, _CAPACITY + ZERO)
    best = by_depth[winner, :winner]
    add_list(scorer, rules, table, best)
    options = shortlist(scorer, rules, np.zeros(winner))
    outsiders = rank_outsiders(scorer, rules, best, options)
    is_shallow = winner <= SHALLOW

    for depth in range(rules.min_depth, rules.max_depth + 1):
        ads = by_depth[depth, :depth]
        add_list(scorer, rules, table, ads)
        if depth == winner:
            _add_departures(scorer, rules, table, ads, outsiders, is_shallow and for_vcg)
        elif is_shallow and abs(depth - winner) == 1:
            others = rank_outsiders(scorer, rules, ads, options)
            _add_departures(scorer, rules, table, ads, others, for_vcg and depth < winner)
    if not for_vcg:
        _add_shifts(scorer, rules, table, best, outsiders)
        if is_shallow:
            _add_best_under_prices(scorer, rules, table, best, outsiders[:_CLIMBED])
    count = table.length[0]
    return table.ads[:count], table.rates[:count]


@kernel
def _add_departures(
    scorer: ListScorer, rules: Rules, table: ListTable, ads: np.ndarray, outsiders: np.ndarray, climbs: bool
) -> None:
    """For each ad, the list with another instead, which `climbs` improves, and the list with none."""
    depth = len(ads)
    breadth = usual_breadth(depth)
    spare = np.empty((2, depth), np.int64)
    trial = spare[0]
    for slot in range(depth):
        if best_replacement(scorer, rules, ads, slot, outsiders, breadth, spare) >= 0:
            if climbs:
                climb(scorer, rules, trial, outsiders[:_CLIMBED], breadth)
            add_list(scorer, rules, table, trial)
        if depth > rules.min_depth and rules.pinned[slot] == OPEN:
            copy_list(ads, trial)
            slide(rules, trial, slot, depth - 1)
            add_list(scorer, rules, table, trial[:-1])


@kernel
def _add_shifts(
    scorer: ListScorer, rules: Rules, table: ListTable, ads: np.ndarray, outsiders: np.ndarray
) -> None:
    """The lists in which an ad has another slot: by moving, or since the best outsider pushes it down."""
    depth = len(ads)
    last = last_open(rules, depth)
    trial = np.empty(depth, np.int64)
    for slot in range(depth):
        for end in range(depth):
            for swaps in (True, False):
                if rearrange(rules, ads, slot, end, swaps, trial):
                    add_list(scorer, rules, table, trial)
        if len(outsiders) and rules.pinned[slot] == OPEN and fits(rules, ads, last, outsiders[0]):
            copy_list(ads, trial)
            trial[last] = outsiders[0]
            slide(rules, trial, last, slot)
            add_list(scorer, rules, table, trial)


@kernel
def _add_best_under_prices(
    scorer: ListScorer, rules: Rules, table: ListTable, ads: np.ndarray, outsiders: np.ndarray
) -> None:
    """For each ad, the list that a climb reaches if it bids just under the second price that the table gives.

    Once the ad moves, others may move too, and that list then overtakes at a higher bid.
    """
    trial = np.empty(len(ads), np.int64)
    for slot, ad in enumerate(ads):
        count = table.length[0]
        known = Choices(table.ads[:count], table.rates[:count])
        value = rules.click_values[ad]
        rules.click_values[ad] = _JUST_UNDER * turning_points(known, rules.click_values, slot, 0.0)[-1]
        copy_list(ads, trial)
        climb(scorer, rules, trial, outsiders, usual_breadth(len(ads)))
        rules.click_values[ad] = value
        add_list(scorer, rules, table, trial)
