"""The composed list's likeliest successors, should one of its ads bid less: mostly one move away."""

from typing import Any

import numpy as np

from cyp_model.auction.price_rules import Choices
from cyp_model.jit import kernel
from cyp_model.requests.encoded import EncodedRequest
from cyp_model.scoring.lists import ListScorer, new_scorer
from cyp_model.search.list_table import ListTable, add_list, new_table
from cyp_model.search.moves import (
    REACH,
    best_replacement,
    climb,
    copy_list,
    may_slide,
    rank_outsiders,
    slide,
    usual_breadth,
)
from cyp_model.search.rules import OPEN, Rules
from cyp_model.search.search import SearchResult
from cyp_model.search.shortlist import shortlist

_SHALLOW = 6  # Up to this depth, moves also start from the best lists that are one ad longer and shorter,
_CLIMBED = 8  # and the list without an ad is improved with this many outsiders.


def alternatives(encoded: EncodedRequest, rules: Rules, found: SearchResult) -> Choices:
    """The best list, then others that meet the rules."""
    ads = encoded.ads
    boxed = encoded.snapshot.boxed
    return Choices(*_alternatives(boxed, *ads, rules, found.by_depth, len(found.best)))


@kernel
def _add_moves(
    scorer: ListScorer, rules: Rules, table: ListTable, ads: np.ndarray, options: np.ndarray, climbs: bool
) -> None:
    """For each ad: the list with it elsewhere, with another ad instead, and with none instead."""
    depth = len(ads)
    outsiders = rank_outsiders(scorer, rules, ads, options)
    spare = np.empty((2, depth), np.int64)
    trial = spare[0]
    for slot in range(depth):
        if rules.pinned[slot] != OPEN:
            continue
        for end in range(depth):
            if may_slide(rules, slot, end):
                copy_list(ads, trial)
                slide(rules, trial, slot, end)
                add_list(scorer, rules, table, trial)
        if best_replacement(scorer, rules, ads, slot, outsiders, usual_breadth(depth), spare) >= 0:
            if climbs:
                climb(scorer, rules, trial, outsiders[:_CLIMBED], usual_breadth(depth))
            add_list(scorer, rules, table, trial)
        if depth > rules.min_depth:
            copy_list(ads, trial)
            slide(rules, trial, slot, depth - 1)
            add_list(scorer, rules, table, trial[:-1])


@kernel
def _alternatives(
    boxed: Any,
    records: np.ndarray,
    terms: np.ndarray,
    positions: np.ndarray,
    rules: Rules,
    by_depth: np.ndarray,
    winner: int,
) -> tuple[np.ndarray, np.ndarray]:
    scorer = new_scorer(boxed.content, records, terms, positions)
    table = new_table(rules, 2 + rules.max_depth + 3 * (winner + 1) * (2 * REACH + 2))
    add_list(scorer, rules, table, by_depth[winner, :winner])
    options = shortlist(scorer, rules, np.zeros(winner))
    for depth in range(rules.min_depth, rules.max_depth + 1):
        ads = by_depth[depth, :depth]
        add_list(scorer, rules, table, ads)
        if depth == winner or (abs(depth - winner) == 1 and depth <= _SHALLOW):
            _add_moves(scorer, rules, table, ads, options, depth == winner and depth <= _SHALLOW)
    count = table.length[0]
    return table.ads[:count], table.rates[:count]
