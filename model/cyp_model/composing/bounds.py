"""The most that a slot can be worth while the other ads in its list are not all known.

These follow `score_list` with a range in place of each unknown. They prune, and are never reported.
"""

import numpy as np

from cyp_model.composing.rules import Rules
from cyp_model.features.terms import (
    ADJACENT,
    ADJACENT_COUNT,
    CONTRAST,
    LABEL_COUNT,
    PAIR,
    PAIR_COUNT,
    RIVALRY,
    SHARED,
)
from cyp_model.jit import kernel, leaf
from cyp_model.kernels.logistic import logistic
from cyp_model.scoring.lists import ListScorer, own_score, remembered_pair_terms

ABOVE, BELOW, JUST_ABOVE, JUST_BELOW, GAP = range(5)
LOW, HIGH = range(2)
HOPELESS = -1e9  # the ceiling of a slot that cannot reach the minimum click rate
MEASURED_POOL = 128  # Past this many ads, measuring every pair takes too long.
_ROUNDING = 1 + 1e-9


@kernel
def pair_ranges(scorer: ListScorer) -> np.ndarray:
    """For each ad, the least and the most that one ad above it, or below it, can add to its score.

    JUST_ABOVE and JUST_BELOW have what an adjacent ad adds besides, and GAP its contrast with any other ad.
    """
    count = len(scorer.records)
    ranges = np.zeros((count, 5, 2))
    lowest = highest = scorer.terms[0, CONTRAST]
    for ad in range(count):
        lowest = min(lowest, scorer.terms[ad, CONTRAST])
        highest = max(highest, scorer.terms[ad, CONTRAST])
    for ad in range(count):
        ranges[ad, GAP, LOW] = np.float64(scorer.terms[ad, CONTRAST]) - highest
        ranges[ad, GAP, HIGH] = np.float64(scorer.terms[ad, CONTRAST]) - lowest
        for k in range(2 * ADJACENT_COUNT):
            weight = scorer.terms[ad, ADJACENT + k]
            ranges[ad, JUST_ABOVE + k // ADJACENT_COUNT, HIGH if weight > 0 else LOW] += weight
    if count > MEASURED_POOL:
        _ranges_from_weights(scorer, ranges)
        return ranges
    for ad in range(count):
        for side in range(2):
            ranges[ad, side, LOW] = -HOPELESS
            ranges[ad, side, HIGH] = HOPELESS
    for upper in range(count):
        for lower in range(count):
            if upper != lower:
                on_upper, on_lower = remembered_pair_terms(scorer, upper, lower, False)
                ranges[upper, BELOW, LOW] = min(ranges[upper, BELOW, LOW], on_upper)
                ranges[upper, BELOW, HIGH] = max(ranges[upper, BELOW, HIGH], on_upper)
                ranges[lower, ABOVE, LOW] = min(ranges[lower, ABOVE, LOW], on_lower)
                ranges[lower, ABOVE, HIGH] = max(ranges[lower, ABOVE, HIGH], on_lower)
    return ranges


@leaf
def _ranges_from_weights(scorer: ListScorer, ranges: np.ndarray) -> None:
    """A pair's measures are from 0 to 1, but for the product of two topic codes."""
    largest = 1.0
    for ad in range(len(scorer.records)):
        record = scorer.records[ad]
        square = 0.0
        for n in range(record.topic_count):
            square += record.codes[n] ** 2
        largest = max(largest, square)
    for ad in range(len(scorer.records)):
        for k in range(2 * PAIR_COUNT):
            weight = scorer.terms[ad, PAIR + k]
            ranges[ad, k // PAIR_COUNT, HIGH if weight > 0 else LOW] += weight * largest
        for k in range(2 * LABEL_COUNT):
            weight = scorer.terms[ad, SHARED + k % LABEL_COUNT]
            ranges[ad, k // LABEL_COUNT, HIGH if weight > 0 else LOW] += weight


@leaf
def score_range(
    scorer: ListScorer, ranges: np.ndarray, known: np.ndarray, ad: int, position: int, depth: int
) -> tuple[float, float]:
    """Of the slot before rivalry, when `known` holds the first few of the ads above it."""
    score = own_score(scorer, ad, position, depth)
    above = position - len(known)
    below = depth - 1 - position
    for rank, upper in enumerate(known):
        score += remembered_pair_terms(scorer, upper, ad, rank + 1 == position)[1]
    low = high = score
    counts = (float(above), float(below), min(above, 1.0), min(below, 1.0), (depth - 1) / depth)
    for side, count in enumerate(counts):
        low += count * ranges[ad, side, LOW]
        high += count * ranges[ad, side, HIGH]
    return low, high


@leaf
def ceiling(scorer: ListScorer, rules: Rules, ad: int, high_score: float, rivals: np.ndarray) -> float:
    """`rivals` has the range of the summed click rates above the slot, and below it."""
    if not scorer.link.logistic:
        return np.inf
    for side in range(2):
        weight = scorer.terms[ad, RIVALRY + side]
        high_score += weight * rivals[side, HIGH if weight > 0 else LOW]
    rate = logistic(high_score) * _ROUNDING
    return rules.click_values[ad] * rate if rate >= rules.min_click_rate else HOPELESS


@kernel
def ceilings_at(
    scorer: ListScorer, rules: Rules, ranges: np.ndarray, depth: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each ad's ceiling at each position with no other ad known, and each position's `rivals`."""
    ceilings = np.zeros((depth, len(ranges)))
    rivals = np.zeros((depth, 2, 2))
    for position in range(depth):
        lowest = np.inf
        highest = -np.inf
        for ad in range(len(ranges)):
            low, high = score_range(scorer, ranges, rules.free[:0], ad, position, depth)
            ceilings[position, ad] = high
            lowest = min(lowest, low)
            highest = max(highest, high)
        for other in range(depth):
            if other != position:
                side = ABOVE if position < other else BELOW
                rivals[other, side, LOW] += logistic(lowest)
                rivals[other, side, HIGH] += logistic(highest)
    for position in range(depth):
        for ad in range(len(ranges)):
            ceilings[position, ad] = ceiling(scorer, rules, ad, ceilings[position, ad], rivals[position])
    return ceilings, rivals
