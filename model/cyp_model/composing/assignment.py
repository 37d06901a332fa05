"""The best list of one depth if ads did nothing to each other. In an additive model they do not."""

import numpy as np

from cyp_model.composing.hungarian import BARRED, assign
from cyp_model.composing.rules import OPEN, Rules
from cyp_model.features.terms import PAIR, RIVALRY
from cyp_model.jit import kernel, leaf
from cyp_model.kernels.logistic import logistic
from cyp_model.scoring.lists import ListScorer, own_score


@leaf
def is_additive(scorer: ListScorer) -> bool:
    for ad in range(len(scorer.records)):
        for k in range(PAIR, RIVALRY + 2):
            if scorer.terms[ad, k] != 0:
                return False
    return True


@leaf
def _gain_of(scorer: ListScorer, rules: Rules, ad: int, score: float) -> float:
    """What the ad adds to a list's worth, in a slot where it has this score."""
    if not scorer.link.logistic:
        return score
    rate = logistic(score)
    # Gains are at most 1, so a slot under the minimum rate costs more than all the others can bring.
    return rules.click_values[ad] * rate if rate >= rules.min_click_rate else rate - len(scorer.page) - 1


@kernel
def fill_by_assignment(scorer: ListScorer, rules: Rules, ads: np.ndarray, handicaps: np.ndarray) -> None:
    """`handicaps` has what the neighbours are expected to add to the score at each position."""
    depth = len(ads)
    positions = np.zeros(depth, np.int64)
    rows = 0
    for position in range(depth):
        ads[position] = rules.pinned[position]
        if ads[position] == OPEN:
            positions[rows] = position
            rows += 1
    column_of_group = np.full(len(rules.groups), OPEN)
    columns = 0
    for ad in rules.free:
        if column_of_group[rules.groups[ad]] == OPEN:
            column_of_group[rules.groups[ad]] = columns
            columns += 1

    gains = np.full((rows, columns), BARRED)
    champions = np.zeros((rows, columns), np.int64)
    for row in range(rows):
        position = positions[row]
        for ad in rules.free:
            gain = _gain_of(scorer, rules, ad, own_score(scorer, ad, position, depth) + handicaps[position])
            column = column_of_group[rules.groups[ad]]
            if gain > gains[row, column]:
                gains[row, column] = gain
                champions[row, column] = ad
    for row, column in enumerate(assign(gains)):
        ads[positions[row]] = champions[row, column]
