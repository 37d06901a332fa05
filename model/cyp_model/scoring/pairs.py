"""What two ads in one list do to each other's score."""

from typing import Any

import numpy as np

from cyp_model.features.records import MAX_WORDS
from cyp_model.features.terms import (
    ADJACENT,
    ADJACENT_COUNT,
    IS_BRAND,
    LABEL_COUNT,
    PAIR,
    PAIR_COUNT,
    SHARED,
    TEXT_MATCH,
)
from cyp_model.jit import exact_leaf
from cyp_model.kernels.intrinsics import count_shared

_ADJACENT_LABELS = ADJACENT + ADJACENT_COUNT - LABEL_COUNT


@exact_leaf
def _same(one: Any, other: Any) -> float:
    return np.float64((one != 0) & (one == other))


@exact_leaf
def word_likeness(one: Any, other: Any) -> float:
    """Of two records: the share of all their words that both have."""
    shared = count_shared(one.words, other.words, 0)
    if other.word_count > MAX_WORDS // 2:
        shared += count_shared(one.words, other.words, 1)
    return shared / max(1.0, float(one.word_count) + float(other.word_count) - shared)


@exact_leaf
def resemblance(one: Any, other: Any) -> tuple[float, ...]:
    """Of two records: the measures of `Pair` that are the same both ways."""
    likeness = word_likeness(one, other)
    topics = 0.0
    for n in range(one.topic_count):
        for k in range(other.topic_count):
            topics += np.float32(one.topics[n] == other.topics[k]) * one.codes[n] * other.codes[k]
    return likeness, likeness**2, topics, _same(one.domain, other.domain), _same(one.account, other.account)


@exact_leaf
def same_labels(one: np.ndarray, other: np.ndarray) -> tuple[float, ...]:
    """From two records' labels."""
    return _same(one[0], other[0]), _same(one[1], other[1]), _same(one[2], other[2])


@exact_leaf
def pair_measures(alike: tuple[float, ...], other_is_brand: float, other_match: float) -> tuple[float, ...]:
    """All of `Pair`, in order."""
    return (*alike, np.float64(other_is_brand), np.float64(other_match))


@exact_leaf
def adjacent_measures(alike: tuple[float, ...], labels: tuple[float, ...]) -> tuple[float, ...]:
    likeness, _, _, same_domain, same_account = alike
    return (likeness, same_domain, same_account, *labels)


@exact_leaf
def pair_terms(terms: np.ndarray, records: np.ndarray, upper: int, lower: int) -> tuple[float, ...]:
    """What the pair adds to the upper ad's score and to the lower's, then what more if they are adjacent."""
    alike = resemblance(records[np.uint64(upper)], records[np.uint64(lower)])
    labels = same_labels(records[np.uint64(upper)].labels, records[np.uint64(lower)].labels)
    of_upper = terms[np.uint64(upper)]
    of_lower = terms[np.uint64(lower)]
    from_below = pair_measures(alike, of_lower[IS_BRAND], of_lower[TEXT_MATCH])
    from_above = pair_measures(alike, of_upper[IS_BRAND], of_upper[TEXT_MATCH])
    on_upper = on_lower = 0.0
    for k in range(PAIR_COUNT):
        on_upper += of_upper[PAIR + PAIR_COUNT + k] * from_below[k]
        on_lower += of_lower[PAIR + k] * from_above[k]
    measures = adjacent_measures(alike, labels)
    more_on_upper = more_on_lower = 0.0
    for k in range(ADJACENT_COUNT - LABEL_COUNT):
        more_on_upper += of_upper[ADJACENT + ADJACENT_COUNT + k] * measures[k]
        more_on_lower += of_lower[ADJACENT + k] * measures[k]
    if labels[0] + labels[1] + labels[2]:  # Many models compare no labels.
        for k in range(LABEL_COUNT):
            on_upper += of_upper[SHARED + k] * labels[k]
            on_lower += of_lower[SHARED + k] * labels[k]
            more_on_upper += of_upper[_ADJACENT_LABELS + ADJACENT_COUNT + k] * labels[k]
            more_on_lower += of_lower[_ADJACENT_LABELS + k] * labels[k]
    return on_upper, on_lower, more_on_upper, more_on_lower
