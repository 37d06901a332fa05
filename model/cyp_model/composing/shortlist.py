"""Cuts a pool down to the ads that are worth trying, before any pair of them is scored."""

import numpy as np

from cyp_model.composing.assignment import gain_of
from cyp_model.composing.rules import OPEN, Rules
from cyp_model.jit import ZERO, kernel
from cyp_model.scoring.lists import ListScorer, own_score

_GROUPS = 20  # on a shortlist,
_GROUPS_PER_SLOT = 6  # and this many more for each slot, since a deep list gains from variety
_SIBLINGS = 12  # ads on it that are not the best of their group
_SAMPLED = 4  # positions that an ad is judged at


@kernel
def shortlist(scorer: ListScorer, rules: Rules, handicaps: np.ndarray) -> np.ndarray:
    """Free ads for a list as deep as `handicaps`: the best ad of each of the best groups, then some others.

    `handicaps` has what the neighbours are expected to add to the score at each position.
    """
    depth = len(handicaps)
    promise = np.zeros(len(rules.groups))
    samples = min(depth, _SAMPLED)
    for sample in range(samples):
        position = sample * (depth - 1) // max(samples - 1, 1)
        for ad in rules.free:
            score = own_score(scorer, ad, position, depth) + handicaps[position]
            promise[ad] += gain_of(scorer, rules, ad, score)

    champions = np.full(len(rules.groups), OPEN)
    for ad in rules.free:
        champion = champions[rules.groups[ad]]
        if champion == OPEN or promise[ad] > promise[champion]:
            champions[rules.groups[ad]] = ad
    as_champion = np.full(len(rules.free), np.nan)
    as_sibling = np.full(len(rules.free), np.nan)
    for n, ad in enumerate(rules.free):
        side = as_champion if champions[rules.groups[ad]] == ad else as_sibling
        side[n] = promise[ad]
    leaders = highest(rules.free, as_champion, _GROUPS + _GROUPS_PER_SLOT * depth)
    return np.concatenate((leaders, highest(rules.free, as_sibling, _SIBLINGS + ZERO)))


@kernel
def highest(items: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` of the items whose value is not NaN, the highest first. Ties keep their order."""
    order = np.zeros(min(count, len(items)) + 1, np.int64)
    kept = 0
    for n in range(len(items)):
        if np.isnan(values[n]):
            continue
        at = kept
        while at > 0 and values[order[at - 1]] < values[n]:
            order[at] = order[at - 1]
            at -= 1
        order[at] = n
        kept = min(kept + 1, len(order) - 1)
    for at in range(kept):
        order[at] = items[order[at]]
    return order[:kept]
