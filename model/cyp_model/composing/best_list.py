"""Finds the best list: by assignment if ads do nothing to each other, or else by a climb and a proof."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.composing.assignment import fill_by_assignment, is_additive
from cyp_model.composing.bounds import pair_ranges
from cyp_model.composing.climbing import climb
from cyp_model.composing.depths import climb_depths
from cyp_model.composing.moves import worth
from cyp_model.composing.proof import exhaust
from cyp_model.composing.rules import Rules, infeasible
from cyp_model.composing.screening import new_screen
from cyp_model.errors import RequestError
from cyp_model.jit import kernel
from cyp_model.kernels.box import Box
from cyp_model.scoring.ads import ScoredAds
from cyp_model.scoring.lists import ListScorer, ScoredList, new_scorer, scores_of

SMALL_POOL = 16  # A proof is tried for this many candidates.
PROOF_STEPS = 400_000  # enough for 12 candidates at depth 4, even if nothing is pruned
RESCUE_STEPS = 3_000_000  # for any pool, before saying that no list meets the minimum click rate
_NONE = -1e-300  # Any list that meets the constraints is worth more, and no other list is.


class Composition(NamedTuple):
    best: np.ndarray  # the rows of its ads
    scored: ScoredList  # that list
    by_depth: np.ndarray  # Row d starts with the best list of depth d that was found.
    exact: bool  # whether it is proved that no list is better


def find_best_list(boxed: Box, ads: ScoredAds, rules: Rules) -> Composition:
    """Raises RequestError if it finds no list that meets the rules."""
    by_depth, depth, exact, scored = _find_best(boxed, *ads, rules)
    if depth >= 0:
        return Composition(by_depth[depth, :depth], ScoredList(*scored), by_depth, exact)
    lacking = "min_click_rate in every slot; lower it or min_depth, or unpin an ad"
    if exact:
        raise infeasible(f"no list has {lacking}", "min_click_rate")
    message = f"composing reached its limit before it found a list with {lacking}"
    raise RequestError("search_limit", message, "min_click_rate")


@kernel
def _find_best(
    boxed: Any, records: np.ndarray, terms: np.ndarray, positions: np.ndarray, rules: Rules
) -> tuple[np.ndarray, int, bool, tuple]:
    """Each depth's list; the best depth, or -1 if none meets the rules; whether that is sure; its scores."""
    scorer = new_scorer(boxed.content, records, terms, positions[: rules.max_depth])
    by_depth = np.zeros((rules.max_depth + 1, rules.max_depth), np.int64)
    worths = np.full(rules.max_depth + 1, -np.inf)
    exact = rules.max_depth < 2 or is_additive(scorer)
    if exact:
        for depth in range(rules.min_depth, rules.max_depth + 1):
            fill_by_assignment(scorer, rules, by_depth[depth, :depth], np.zeros(depth))
            worths[depth] = worth(scorer, rules, by_depth[depth, :depth])
    else:
        climb_depths(scorer, rules, by_depth, worths)
        exact = _prove(scorer, rules, by_depth, worths)
    winner = int(worths.argmax())
    return (
        by_depth,
        winner if worths[winner] >= 0 else -1,
        exact,
        scores_of(scorer, by_depth[winner, :winner]),
    )


@kernel
def _prove(scorer: ListScorer, rules: Rules, by_depth: np.ndarray, worths: np.ndarray) -> bool:
    """In a small pool, or if no list meets the rules yet, covers every list. Returns whether it finished."""
    shallowest = rules.min_depth
    if worths.max() < 0:
        # A weak ad may be what lets the others reach the minimum, so every ad is tried.
        screen = new_screen(scorer, rules, shallowest)
        ads = by_depth[shallowest, :shallowest]
        worths[shallowest] = climb(scorer, rules, screen, ads, len(rules.free), 0.0)
    top = max(worths.max(), _NONE)
    if top >= 0 and len(scorer.records) > SMALL_POOL:
        return False
    ranges = pair_ranges(scorer)
    steps = RESCUE_STEPS if top < 0 else PROOF_STEPS
    for depth in range(max(shallowest, 2), rules.max_depth + 1):
        found, steps = exhaust(scorer, rules, ranges, by_depth[depth, :depth], top, steps)
        if found > top:
            top = found
            worths[depth] = found
    return steps >= 0
