"""The search: an assignment for each depth, then local moves, then a proof if one is within reach."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.errors import RequestError
from cyp_model.jit import ZERO, kernel
from cyp_model.kernels.box import Box
from cyp_model.scoring.ads import ScoredAds
from cyp_model.scoring.lists import ListScorer, new_scorer, own_score
from cyp_model.search.assignment import fill_by_assignment, is_additive, most_promising
from cyp_model.search.bounds import pair_ranges
from cyp_model.search.moves import climb, copy_list, worth
from cyp_model.search.proof import exhaust
from cyp_model.search.rules import Rules, infeasible

SHORTLIST = 8  # This many ads more than the depth are tried at every position, in place of any ad,
LONGLIST = 48  # and this many in the position of the ad that they replace,
CONTENDING = 0.95  # at the depths whose list has this share of the best worth.
SMALL_POOL = 16  # A proof is tried for this many candidates.
PROOF_STEPS = 400_000  # enough for 12 candidates at depth 4, even if nothing is pruned
RESCUE_STEPS = 3_000_000  # for any pool, before saying that no list meets the minimum click rate
_NONE = -1e-300  # Any list that meets the constraints is worth more, and no other list is.


class SearchResult(NamedTuple):
    best: np.ndarray  # the rows of its ads
    by_depth: np.ndarray  # Row d starts with the best list of depth d that was found.
    exact: bool  # whether the search proved that no list is better


def find_best_list(boxed: Box, ads: ScoredAds, rules: Rules) -> SearchResult:
    """Raises RequestError if it finds no list that meets the rules."""
    by_depth, depth, exact = _search(boxed, *ads, rules)
    if depth >= 0:
        return SearchResult(by_depth[depth, :depth], by_depth, exact)
    lacking = "min_click_rate in every slot; lower it or min_depth, or unpin an ad"
    if exact:
        raise infeasible(f"no list has {lacking}", "min_click_rate")
    message = f"the search reached its limit before it found a list with {lacking}"
    raise RequestError("search_limit", message, "min_click_rate")


@kernel
def _start_and_climb(
    scorer: ListScorer, rules: Rules, ads: np.ndarray, handicaps: np.ndarray, top: float
) -> float:
    options = most_promising(rules.free, fill_by_assignment(scorer, rules, ads, handicaps), LONGLIST + ZERO)
    short = options[: len(ads) + SHORTLIST]
    reached = climb(scorer, rules, ads, short, len(short))
    if len(short) < len(options) and not 0 <= reached < CONTENDING * top:
        reached = climb(scorer, rules, ads, options[len(short) :], ZERO)
    return reached


@kernel
def _search_depth(scorer: ListScorer, rules: Rules, ads: np.ndarray, top: float) -> float:
    """Fills in a good list, and returns its worth. `top` is the best worth at other depths."""
    depth = len(ads)
    handicaps = np.zeros(len(ads))
    reached = _start_and_climb(scorer, rules, ads, handicaps, top)
    if rules.min_click_rate > 0:
        # Which ads clear the minimum depends on their neighbours, so start again with this list's.
        worth(scorer, rules, ads)
        for i in range(depth):
            handicaps[i] = scorer.scores[i] - own_score(scorer, ads[i], i, depth)
        second = np.zeros(depth, np.int64)
        again = _start_and_climb(scorer, rules, second, handicaps, top)
        if again > reached:
            reached = again
            copy_list(second, ads)
    return reached


@kernel
def _search(
    boxed: Any, records: np.ndarray, terms: np.ndarray, positions: np.ndarray, rules: Rules
) -> tuple[np.ndarray, int, bool]:
    """A list for each depth, the best depth (-1 if no list meets the rules), and whether that is certain."""
    scorer = new_scorer(boxed.content, records, terms, positions)
    best = np.zeros((rules.max_depth + 1, rules.max_depth), np.int64)
    worths = np.zeros(rules.max_depth + 1)
    additive = is_additive(scorer)
    top = _NONE
    shallowest = rules.min_depth
    for depth in range(rules.max_depth, shallowest - 1, -1):
        ads = best[depth, :depth]
        if additive or depth < 2:
            fill_by_assignment(scorer, rules, ads, np.zeros(depth))
            worths[depth] = worth(scorer, rules, ads)
        else:
            worths[depth] = _search_depth(scorer, rules, ads, top)
        top = max(top, worths[depth])

    exact = additive or rules.max_depth < 2
    if not exact and top < 0:
        # A weak ad may be what lets the others reach the minimum, so every ad is tried.
        worths[shallowest] = climb(scorer, rules, best[shallowest, :shallowest], rules.free, ZERO)
        top = max(top, worths[shallowest])
    if not exact and (top < 0 or len(scorer.records) <= SMALL_POOL):
        ranges = pair_ranges(scorer)
        steps = RESCUE_STEPS if top < 0 else PROOF_STEPS
        for depth in range(max(shallowest, 2), rules.max_depth + 1):
            found, steps = exhaust(scorer, rules, ranges, best[depth, :depth], top, steps)
            if found > top:
                top = worths[depth] = found
        exact = steps >= 0
    for depth in range(shallowest, rules.max_depth + 1):
        if worths[depth] == top >= 0:
            return best, depth, exact
    return best, -1, exact
