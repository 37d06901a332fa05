"""The search: an assignment for each depth, then local moves, then a proof if one is within reach."""

import numpy as np

from cyp_model.composing.moves import climb, worth
from cyp_model.composing.proof import exhaust, pair_ranges
from cyp_model.composing.rules import Rules
from cyp_model.composing.start import fill_by_assignment, is_additive, most_promising
from cyp_model.jit import ZERO, kernel
from cyp_model.limits import MAX_DEPTH
from cyp_model.scoring.reducer import Board

SMALL_POOL = 16  # A proof is tried for this many candidates.
PROOF_STEPS = 400_000
RESCUE_STEPS = 4_000_000  # for any pool, before saying that no list meets the minimum click rate
SHORTLIST = 8  # This many ads more than the depth are tried at every position, in place of any ad,
LONGLIST = 128  # and this many in the position of the ad that they replace,
CONTENDING = 0.95  # at the depths whose list has this share of the best worth.
_NONE = -1e-300  # Any list that meets the constraints is worth more, and no other list is.


@kernel
def search(board: Board, rules: Rules) -> tuple[np.ndarray, int, bool]:
    """A list for each depth, the best depth (-1 if no list meets the rules), and whether that is certain."""
    best, worths = np.zeros((MAX_DEPTH + 1, MAX_DEPTH), np.int64), np.zeros(MAX_DEPTH + 1)
    additive, trial, top = is_additive(board), np.zeros(MAX_DEPTH, np.int64), _NONE
    for depth in range(rules.max_depth, rules.min_depth - 1, -1):
        ads = best[depth, :depth]
        promise = fill_by_assignment(board, rules, ads)
        if additive or depth < 2:
            worths[depth] = worth(board, rules, ads)
        else:
            options = most_promising(rules.free, promise, LONGLIST + ZERO)
            short = options[: depth + SHORTLIST]
            worths[depth] = climb(board, rules, ads, short, len(short), trial[:depth])
            if len(short) < len(options) and not 0 <= worths[depth] < CONTENDING * top:
                worths[depth] = climb(board, rules, ads, options[len(short) :], ZERO, trial[:depth])
        top = max(top, worths[depth])

    exact = additive or rules.max_depth < 2
    if not exact and (top < 0 or len(board.records) <= SMALL_POOL):
        ranges, steps = pair_ranges(board), RESCUE_STEPS if top < 0 else PROOF_STEPS
        for depth in range(max(rules.min_depth, 2), rules.max_depth + 1):
            found, steps = exhaust(board, rules, ranges, best[depth, :depth], top, steps)
            if found > top:
                top = worths[depth] = found
        exact = steps >= 0
    for depth in range(rules.min_depth, rules.max_depth + 1):
        if worths[depth] == top >= 0:
            return best, depth, exact
    return best, -1, exact
