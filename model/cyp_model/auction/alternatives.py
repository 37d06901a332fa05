"""The composed list's likeliest successors, should one of its ads bid less or leave."""

from typing import Any

import numpy as np

from cyp_model.auction.price_rules import Choices, turning_points
from cyp_model.composing.best_list import Composition
from cyp_model.composing.climbing import best_stand_in, climb, reach_at, usual_breadth
from cyp_model.composing.list_table import ListTable, add_list, new_table
from cyp_model.composing.moves import SHALLOW, copy_list, fits, last_open, rearrange, slide
from cyp_model.composing.rules import OPEN, Rules
from cyp_model.composing.screening import BARRED, Screen, new_screen, start_from
from cyp_model.jit import ZERO, kernel
from cyp_model.requests.encoded import EncodedRequest
from cyp_model.scoring.lists import ListScorer, new_scorer

_CAPACITY = 512  # more lists than the moves give at any depth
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
    is_shallow = winner <= SHALLOW
    for depth in range(rules.min_depth, rules.max_depth + 1):
        ads = by_depth[depth, :depth]
        add_list(scorer, rules, table, ads)
        if is_shallow and abs(depth - winner) == 1:
            screen = new_screen(scorer, rules, depth)
            _add_departures(scorer, rules, screen, table, ads, for_vcg and depth < winner)

    screen = new_screen(scorer, rules, winner)
    stand_ins = _add_departures(scorer, rules, screen, table, best, for_vcg and is_shallow)
    if not for_vcg:
        _add_shifts(scorer, rules, table, best, stand_ins)
        if is_shallow:
            _add_best_under_prices(scorer, rules, screen, table, best)
    count = table.length[0]
    return table.ads[:count], table.rates[:count]


@kernel
def _add_departures(
    scorer: ListScorer, rules: Rules, screen: Screen, table: ListTable, ads: np.ndarray, climbs: bool
) -> np.ndarray:
    """For each ad, some lists without it, of which `climbs` improves one. Returns each slot's runner-up."""
    depth = len(ads)
    breadth = usual_breadth(depth)
    last = last_open(rules, depth)
    list_worth = start_from(scorer, rules, screen, ads)
    stand_ins = np.full(depth, OPEN)
    for slot in range(depth):
        if rules.pinned[slot] == OPEN:
            stand_ins[slot] = best_stand_in(scorer, rules, screen, ads, slot, list_worth, -np.inf, breadth)[0]

    trial = np.empty(depth, np.int64)
    for slot, ad in enumerate(ads):
        if rules.pinned[slot] != OPEN:
            continue
        if stand_ins[slot] != OPEN:
            copy_list(ads, trial)
            trial[slot] = stand_ins[slot]
            if climbs:
                screen.bars[ad] = BARRED
                climb(scorer, rules, screen, trial, breadth, 0.0)
                screen.bars[ad] = 0
            add_list(scorer, rules, table, trial)
        copy_list(ads, trial)
        slide(rules, trial, slot, last)
        if depth > rules.min_depth:  # Then the last slot is open.
            add_list(scorer, rules, table, trial[:-1])
        if slot != last and stand_ins[last] != OPEN and fits(rules, trial, last, stand_ins[last]):
            trial[last] = stand_ins[last]
            add_list(scorer, rules, table, trial)
    return stand_ins


@kernel
def _add_shifts(
    scorer: ListScorer, rules: Rules, table: ListTable, ads: np.ndarray, stand_ins: np.ndarray
) -> None:
    """The lists in which an ad has another slot: by moving, or since the slot's runner-up pushes it down."""
    depth = len(ads)
    last = last_open(rules, depth)
    trial = np.empty(depth, np.int64)
    for slot in range(depth):
        for end in range(depth):
            for swaps in (True, False):
                if rearrange(rules, ads, slot, end, swaps, 1, reach_at(depth), trial):
                    add_list(scorer, rules, table, trial)
        if stand_ins[slot] != OPEN and fits(rules, ads, last, stand_ins[slot]):
            copy_list(ads, trial)
            trial[last] = stand_ins[slot]
            slide(rules, trial, last, slot)
            add_list(scorer, rules, table, trial)


@kernel
def _add_best_under_prices(
    scorer: ListScorer, rules: Rules, screen: Screen, table: ListTable, ads: np.ndarray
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
        climb(scorer, rules, screen, trial, usual_breadth(len(ads)), 0.0)
        rules.click_values[ad] = value
        add_list(scorer, rules, table, trial)
