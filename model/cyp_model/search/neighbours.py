"""The lists that exploration draws from: the best of each depth, and those one step away from them."""

import numpy as np

from cyp_model.jit import ZERO, kernel, leaf
from cyp_model.limits import MAX_DEPTH
from cyp_model.scoring.reducer import Board
from cyp_model.search.moves import copy_list, fits, worth
from cyp_model.search.rules import OPEN, Rules
from cyp_model.search.start import fill_by_assignment, most_promising

_STAND_INS = 64  # the most ads that are tried in place of each one


@leaf
def _keep(board: Board, rules: Rules, ads: np.ndarray, lists: np.ndarray, worths: np.ndarray, n: int) -> int:
    """Writes the list to row n if it meets the minimum click rate, and returns the next free row."""
    worths[n] = worth(board, rules, ads)
    for i in range(MAX_DEPTH):
        lists[n, i] = ads[i] if i < len(ads) else OPEN
    return n + 1 if worths[n] >= 0 else n


@kernel
def neighbours(board: Board, rules: Rules, best: np.ndarray, winner: int) -> tuple[np.ndarray, np.ndarray]:
    """Lists, padded with OPEN, and their worths. A step swaps two adjacent ads or replaces one.

    `best` has a list for each depth. The winner's comes first, so that it wins a tie.
    """
    size = 2 + rules.max_depth + (_STAND_INS + 1) * rules.max_depth * (rules.max_depth + 1) // 2
    lists, worths = np.empty((size, MAX_DEPTH), np.int64), np.empty(size)
    count = _keep(board, rules, best[winner, :winner], lists, worths, ZERO)
    for depth in range(rules.min_depth, rules.max_depth + 1):
        ads, trial = best[depth, :depth], np.zeros(depth, np.int64)
        promise = fill_by_assignment(board, rules, trial, np.zeros(MAX_DEPTH))
        options = most_promising(rules.free, promise, _STAND_INS + ZERO)
        count = _keep(board, rules, ads, lists, worths, count)
        for i in range(depth):
            copy_list(ads, trial)
            for ad in options:
                if ad != ads[i] and fits(rules, ads, i, ad):
                    trial[i] = ad
                    count = _keep(board, rules, trial, lists, worths, count)
            if i > 0 and rules.pinned[i - 1] == OPEN and rules.pinned[i] == OPEN:
                trial[i - 1], trial[i] = ads[i], ads[i - 1]
                count = _keep(board, rules, trial, lists, worths, count)
    return lists[:count], worths[:count]
