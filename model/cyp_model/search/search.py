"""The search: an assignment for each depth, then local moves, then a proof if one is within reach."""

import numpy as np

from cyp_model.jit import ZERO, kernel
from cyp_model.limits import MAX_DEPTH
from cyp_model.scoring.reducer import Board, own_score
from cyp_model.search.bounds import pair_ranges
from cyp_model.search.moves import climb, copy_list, worth
from cyp_model.search.proof import exhaust
from cyp_model.search.rules import Rules
from cyp_model.search.start import fill_by_assignment, is_additive, most_promising

SHORTLIST = 8  # This many ads more than the depth are tried at every position, in place of any ad,
LONGLIST = 48  # and this many in the position of the ad that they replace,
CONTENDING = 0.95  # at the depths whose list has this share of the best worth.
SMALL_POOL = 16  # A proof is tried for this many candidates.
PROOF_STEPS = 400_000  # enough for 12 candidates at depth 4, even if nothing is pruned
RESCUE_STEPS = 3_000_000  # for any pool, before saying that no list meets the minimum click rate
_NONE = -1e-300  # Any list that meets the constraints is worth more, and no other list is.


@kernel
def _start_and_climb(board: Board, rules: Rules, ads: np.ndarray, handicaps: np.ndarray, top: float) -> float:
    options = most_promising(rules.free, fill_by_assignment(board, rules, ads, handicaps), LONGLIST + ZERO)
    short = options[: len(ads) + SHORTLIST]
    reached = climb(board, rules, ads, short, len(short))
    if len(short) < len(options) and not 0 <= reached < CONTENDING * top:
        reached = climb(board, rules, ads, options[len(short) :], ZERO)
    return reached


@kernel
def _search_depth(board: Board, rules: Rules, ads: np.ndarray, top: float) -> float:
    """Fills in a good list, and returns its worth. `top` is the best worth at other depths."""
    depth, handicaps = len(ads), np.zeros(MAX_DEPTH)
    reached = _start_and_climb(board, rules, ads, handicaps, top)
    if rules.min_click_rate > 0:
        # Which ads clear the minimum depends on their neighbours, so start again with this list's.
        worth(board, rules, ads)
        for i in range(depth):
            handicaps[i] = board.scores[i] - own_score(board.profiles, ads[i], i, depth)
        second = np.zeros(depth, np.int64)
        again = _start_and_climb(board, rules, second, handicaps, top)
        if again > reached:
            reached = again
            copy_list(second, ads)
    return reached


@kernel
def search(board: Board, rules: Rules) -> tuple[np.ndarray, int, bool]:
    """A list for each depth, the best depth (-1 if no list meets the rules), and whether that is certain."""
    best, worths = np.zeros((MAX_DEPTH + 1, MAX_DEPTH), np.int64), np.zeros(MAX_DEPTH + 1)
    additive, top, shallowest = is_additive(board), _NONE, rules.min_depth
    for depth in range(rules.max_depth, shallowest - 1, -1):
        ads = best[depth, :depth]
        if additive or depth < 2:
            fill_by_assignment(board, rules, ads, np.zeros(MAX_DEPTH))
            worths[depth] = worth(board, rules, ads)
        else:
            worths[depth] = _search_depth(board, rules, ads, top)
        top = max(top, worths[depth])

    exact = additive or rules.max_depth < 2
    if not exact and top < 0:
        # A weak ad may be what lets the others reach the minimum, so every ad is tried.
        worths[shallowest] = climb(board, rules, best[shallowest, :shallowest], rules.free, ZERO)
        top = max(top, worths[shallowest])
    if not exact and (top < 0 or len(board.records) <= SMALL_POOL):
        ranges, steps = pair_ranges(board), RESCUE_STEPS if top < 0 else PROOF_STEPS
        for depth in range(max(shallowest, 2), rules.max_depth + 1):
            found, steps = exhaust(board, rules, ranges, best[depth, :depth], top, steps)
            if found > top:
                top = worths[depth] = found
        exact = steps >= 0
    for depth in range(shallowest, rules.max_depth + 1):
        if worths[depth] == top >= 0:
            return best, depth, exact
    return best, -1, exact
