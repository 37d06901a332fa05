"""The best list of one depth if ads did nothing to each other. In an additive model they do not."""

import numpy as np

from cyp_model.features.terms import PAIR, RIVALRY
from cyp_model.jit import kernel, leaf
from cyp_model.scoring.lists import ListScorer, logistic, own_score
from cyp_model.search.hungarian import BARRED, assign
from cyp_model.search.rules import OPEN, Rules


@leaf
def is_additive(scorer: ListScorer) -> bool:
    for ad in range(len(scorer.records)):
        for k in range(PAIR, RIVALRY + 2):
            if scorer.terms[ad, k] != 0:
                return False
    return True


@leaf
def _gain(scorer: ListScorer, rules: Rules, ad: int, score: float) -> float:
    if not scorer.link.logistic:
        return score
    rate = logistic(score)
    # Gains are at most 1, so a slot under the minimum rate costs more than all the others can bring.
    return rules.click_values[ad] * rate if rate >= rules.min_click_rate else rate - len(scorer.page) - 1


@kernel
def fill_by_assignment(
    scorer: ListScorer, rules: Rules, ads: np.ndarray, handicaps: np.ndarray
) -> np.ndarray:
    """Fills in the list, and returns each free ad's gain, summed over the open positions.

    `handicaps` has what the neighbours are expected to add to the score at each position.
    """
    depth = len(ads)
    positions = np.zeros(len(ads), np.int64)
    count = 0
    for position in range(depth):
        ads[position] = rules.pinned[position]
        if ads[position] == OPEN:
            positions[count] = position
            count += 1
    gains = np.zeros((count, len(rules.groups)))
    champions = np.zeros((count, len(rules.groups)), np.int64)
    promise = np.zeros(len(rules.free))
    for row in range(count):
        for group in range(len(rules.groups)):
            gains[row, group] = BARRED
        for n, ad in enumerate(rules.free):
            score = own_score(scorer, ad, positions[row], depth) + handicaps[positions[row]]
            gain = _gain(scorer, rules, ad, score)
            group = rules.groups[ad]
            promise[n] += gain
            if gain > gains[row, group]:
                gains[row, group] = gain
                champions[row, group] = ad
    for row, group in enumerate(assign(gains)):
        ads[positions[row]] = champions[row, group]
    return promise


@kernel
def most_promising(free: np.ndarray, promise: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` of the free ads, the best first."""
    order = np.zeros(min(count, len(free)) + 1, np.int64)
    kept = 0
    for n in range(len(free)):
        at = kept
        while at > 0 and promise[order[at - 1]] < promise[n]:
            order[at] = order[at - 1]
            at -= 1
        order[at] = n
        kept = min(kept + 1, len(order) - 1)
    for at in range(kept):
        order[at] = free[order[at]]
    return order[:kept]
