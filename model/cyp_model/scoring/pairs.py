"""What two ads in one list do to each other's score."""

from typing import Any

import numpy as np

from cyp_model.features.records import MAX_WORDS
from cyp_model.features.terms import IS_BRAND, PAIR, PAIR_COUNT, TEXT_MATCH
from cyp_model.jit import exact_leaf
from cyp_model.kernels.intrinsics import count_shared


@exact_leaf
def _same(one: np.uint64, other: np.uint64) -> float:
    return np.float64((one != 0) & (one == other))


@exact_leaf
def resemblance(one: Any, other: Any) -> tuple[float, ...]:
    """Of two records: the measures of `Pair` that are the same both ways."""
    shared = count_shared(one.words, other.words, 0)
    if other.word_count > MAX_WORDS // 2:
        shared += count_shared(one.words, other.words, 1)
    likeness = shared / max(1.0, float(one.word_count) + float(other.word_count) - shared)
    topics = 0.0
    for n in range(one.topic_count):
        for k in range(other.topic_count):
            topics += np.float32(one.topics[n] == other.topics[k]) * one.codes[n] * other.codes[k]
    return likeness, likeness**2, topics, _same(one.domain, other.domain), _same(one.account, other.account)


@exact_leaf
def pair_measures(alike: tuple[float, ...], other_is_brand: float, other_match: float) -> tuple[float, ...]:
    """All of `Pair`, in order."""
    return (*alike, np.float64(other_is_brand), np.float64(other_match))


@exact_leaf
def pair_terms(terms: np.ndarray, records: np.ndarray, upper: int, lower: int) -> tuple[float, float]:
    """What the pair adds to the score of the upper ad, and of the lower."""
    alike = resemblance(records[np.uint64(upper)], records[np.uint64(lower)])
    of_upper = terms[np.uint64(upper)]
    of_lower = terms[np.uint64(lower)]
    from_below = pair_measures(alike, of_lower[IS_BRAND], of_lower[TEXT_MATCH])
    from_above = pair_measures(alike, of_upper[IS_BRAND], of_upper[TEXT_MATCH])
    on_upper = on_lower = 0.0
    for k in range(PAIR_COUNT):
        on_upper += of_upper[PAIR + PAIR_COUNT + k] * from_below[k]
        on_lower += of_lower[PAIR + k] * from_above[k]
    return on_upper, on_lower
